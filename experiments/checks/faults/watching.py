"""An `apex train` as a process of its own, with all the processes that it starts."""

import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from apex.runs.folder import RunFolder

APEX = str(Path(sys.executable).with_name("apex"))
_MARK = "FAULT_CHECK_MARK"


class Watched:
    def __init__(
        self, overrides: Sequence[str], out: Path, wrapper: Sequence[str] = (), log: Path | None = None
    ) -> None:
        self.folder, self._log, self._mark = RunFolder(out), log or Path(f"{out}.log"), secrets.token_hex(8)
        with self._log.open("w") as file:
            command = [*wrapper, APEX, "train", *overrides, f"out={out}"]
            variables = os.environ | {_MARK: self._mark, "SPT_NOENV": "1"}  # Ray's process titles would overwrite them.
            self.process = subprocess.Popen(command, stdout=file, stderr=file, env=variables)

    @property
    def log(self) -> str:
        return self._log.read_text()

    def steps(self, stage: str) -> list[int]:
        return [line["step"] for line in self.folder.read_metrics() if line["stage"] == stage]

    def wait_for(self, stage: str, step: int, seconds: float = 600) -> None:
        deadline = time.monotonic() + seconds
        while max(self.steps(stage), default=-1) < step:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{stage} did not reach step {step}:\n{self.log}")
            time.sleep(0.02)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Every step waits for the command's process, so the run stands still."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def finish(self, seconds: float = 900) -> None:
        if self.process.wait(seconds):
            raise RuntimeError(f"the run ended with status {self.process.returncode}:\n{self.log}")

    def family(self) -> list[Any]:
        """Its living processes, orphans too: they are known by a variable that they inherit."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] if process.environ().get(_MARK) == self._mark else []
        return found

    def left_behind(self, seconds: float = 30) -> list[str]:
        deadline = time.monotonic() + seconds
        while self.family() and time.monotonic() < deadline:
            time.sleep(0.2)
        return [process.name() for process in self.family()]

    def __enter__(self) -> "Watched":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()


def untimed(out: Path) -> list[dict[str, Any]]:
    lines = RunFolder(out).read_metrics()
    return [{key: value for key, value in line.items() if key != "seconds" and "time/" not in key} for line in lines]


def ray_workers(title: str) -> list[Any]:
    """Among the processes that this one has started."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if " ".join(process.cmdline()).startswith(f"ray::{title}") else []
    return found
