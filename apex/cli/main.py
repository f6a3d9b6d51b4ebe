"""The entry point, which picks the command, sets up logging, and turns bad input into a short message."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from apex import __version__

COMMANDS = (
    "train",
    "eval",
    "ask",
    "compare",
    "audit",
    "score",
    "report",
    "check",
    "label",
    "submission",
    "index",
    "serve",
    "export",
    "doctor",
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    parser = argparse.ArgumentParser(prog="apex", description="Hierarchical RL for multi-hop question answering.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"apex.cli.{name}")
        text = module.__doc__ or ""
        module.configure(
            commands.add_parser(
                name,
                help=text.partition("\n")[0],
                description=text,
                formatter_class=argparse.RawDescriptionHelpFormatter,
            )
        )
    name, *rest = list(sys.argv[1:] if arguments is None else arguments) or [""]
    if name not in COMMANDS:
        parser.parse_args([name, *rest] if name else ["--help"])
    options = commands.choices[name].parse_intermixed_args(rest)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A passage may hold what the terminal's encoding lacks.
    return _run(name, options, arguments is None)


def _run(name: str, options: argparse.Namespace, is_whole_process: bool) -> int:
    from apex.core import InputError
    from apex.core.process import collect_garbage_rarely, set_default_variables
    from apex.core.progress import log_to_stderr
    from apex.core.terminal import printable, printable_stdout
    from apex.core.termination import Terminated, on_sigterm, terminate
    from apex.io.storage import explaining_a_full_disk

    set_default_variables()
    if is_whole_process:
        collect_garbage_rarely()
    log_to_stderr()
    try:
        with on_sigterm(terminate), explaining_a_full_disk(), printable_stdout():
            status = int(import_module(f"apex.cli.{name}").run(options) or 0)
            sys.stdout.flush()
        return status
    except InputError as error:
        print(printable(f"apex {name}: {error}"), file=sys.stderr)
        if is_whole_process:
            _flush_or_drop_output()
        return 2
    except KeyboardInterrupt as stop:
        resumes = name in ("train", "eval", "compare", "label", "index")
        print(f"apex {name}: interrupted" + ("; the same command resumes" if resumes else ""), file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)


def _flush_or_drop_output() -> None:
    """Drop output that does not fit its disk, since Python would try it again at exit and print that error too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
