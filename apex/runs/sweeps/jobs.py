"""Training each run in a process of its own, so that one that fails or runs out of memory does not end the others."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path

from apex.config.compose import Values
from apex.core import InputError
from apex.core.errors import DiskFullError
from apex.core.process import collect_garbage_rarely, freeze_imports, set_default_variables
from apex.core.progress import log_to_stderr
from apex.io.storage import disk_full, explaining_a_full_disk, write_text

_POLL_SECONDS = 0.1


def train_all(
    runs: Mapping[str, Values], commands: Mapping[str, list[str]], shared: Path, at_once: int
) -> Iterator[tuple[str, str | None]]:
    """Train the runs, and yield each one's name as it ends, with why it failed or None.

    Runs that go on at once split the cores. A full disk stops them all, since it is the fault of none.
    """
    import torch

    waiting, running = list(runs), dict[str, subprocess.Popen[str]]()
    threads = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // at_once))} if at_once > 1 else {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                name = waiting.pop(0)
                running[name] = _start(name if at_once > 1 else "", runs[name], commands[name], shared, threads)
            time.sleep(_POLL_SECONDS)
            for name in [name for name, process in running.items() if process.poll() is not None]:
                yield name, _failure(running.pop(name), reason_file(runs[name]["out"]))
    finally:
        for process in running.values():
            process.communicate()  # Closing its input interrupts it.


def _start(
    prefix: str, values: Values, recorded: list[str], shared: Path, variables: Mapping[str, str]
) -> subprocess.Popen[str]:
    # -P keeps a rewards.py in the current folder from shadowing our package. Ctrl-C reaches it through us alone.
    command = [sys.executable, "-P", "-m", __name__]
    if (reason := reason_file(values["out"])).exists():
        write_text(reason, "")
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=sys.__stderr__,
        text=True,
        env={**os.environ, **variables},
        start_new_session=True,
    )
    print(json.dumps([prefix, values, recorded, str(shared)]), file=process.stdin, flush=True)
    return process


def reason_file(out: str | Path) -> Path:
    """Return the file that says why the run in this folder failed. It is emptied for a new try, and goes on success."""
    return Path(f"{out}.failed.txt")


def _failure(process: subprocess.Popen[str], reason: Path) -> str | None:
    process.communicate()
    if not process.returncode:
        reason.unlink(missing_ok=True)
        return None
    if process.returncode == errno.ENOSPC:
        raise disk_full(reason.parent)
    if not (reason.exists() and reason.stat().st_size):
        write_text(reason, f"ended with status {process.returncode}" + "; out of memory?" * (process.returncode == -9))
    return reason.read_text(encoding="utf-8").partition("\n")[0]


def _interrupt_when_orphaned() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGINT)


def _main() -> int:
    prefix, values, recorded, shared = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it ignored.
    threading.Thread(target=_interrupt_when_orphaned, daemon=True).start()
    set_default_variables()
    collect_garbage_rarely()
    log_to_stderr(prefix)
    from apex.runs.pipeline import train
    from apex.runs.sharing import SharedStages
    from apex.runs.stages.rl import trim_checkpoints

    freeze_imports()
    try:
        with explaining_a_full_disk():
            trim_checkpoints(train(values, SharedStages(Path(shared)), recorded))
    except DiskFullError:
        raise
    except Exception as error:
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        write_text(reason_file(values["out"]), f"{message}\n\n{traceback.format_exc()}")
        return 1
    return 0


if __name__ == "__main__":
    try:
        sys.exit(_main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except DiskFullError:
        sys.exit(errno.ENOSPC)
