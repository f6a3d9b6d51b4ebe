"""Picks the command, sets up logging, and turns bad input into a short message."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from apex import __version__

_COMMANDS = ("train", "eval", "ask", "score")
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "false"}


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Standard error is looked up each time, since a live progress bar stands in for it.
        print(
            ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(),
            file=sys.stderr,
            flush=True,
        )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="apex", description="Hierarchical RL for multi-hop question answering.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in _COMMANDS:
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
    if name not in _COMMANDS:
        parser.parse_args([name, *rest] if name else ["--help"])
    options = commands.choices[name].parse_intermixed_args(rest)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A passage may hold what the terminal's encoding lacks.
    for key, value in _QUIET.items():
        os.environ.setdefault(key, value)
    logger = logging.getLogger("apex")
    logger.handlers, logger.propagate = [_Lines()], False
    logger.setLevel(logging.INFO)
    return _run(name, options)


def _run(name: str, options: argparse.Namespace) -> int:
    from apex.core import InputError

    try:
        import_module(f"apex.cli.{name}").run(options)
    except InputError as error:
        print(f"apex {name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            f"apex {name}: interrupted" + ("; the same command resumes" if name in ("train", "eval") else ""),
            file=sys.stderr,
        )
        return 128 + signal.SIGINT
    return 0
