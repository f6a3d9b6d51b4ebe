"""Runs a part in a process of its own, under a time limit, and leaves a result whatever becomes of that process."""

import json
import multiprocessing
import os
import platform
import sys
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import psutil

from apex import __version__
from apex.core import InputError
from apex.io.storage import write_json
from experiments.checks.gpu.options import CheckFailed, Options

PARTS = {"tests": "cuda_tests", "train": "learning", "bench": "step_benchmark", "recipes": "recipes"}
"""The module of each part. It has a function `check(options, record)`, which passes by returning."""
_LIBRARIES = ("torch", "transformers", "peft", "trl", "triton", "hydra-core")
_UNFINISHED = "it has not finished"


def run_part(part: str, options: Options, path: Path) -> dict[str, Any]:
    """Run the part, and return the result that is then in `path`."""
    begun: dict[str, Any] = {"part": part, "size": options.size, "passed": False, "error": _UNFINISHED}
    write_json(path, begun | {"hardware": None, "versions": _versions(), "figures": {}})
    started = time.perf_counter()
    process = _context(options).Process(target=_work, args=(part, options, path))
    process.start()
    try:
        process.join(options.time_limit)
        status = process.exitcode
    finally:
        if process.is_alive():
            _kill_with_children(psutil.Process(process.pid))
        process.join()
    result: dict[str, Any] = json.loads(path.read_bytes()) | {"seconds": time.perf_counter() - started}
    if result["error"] == _UNFINISHED:
        late = f"it was stopped at the time limit of {options.time_limit:g} s"
        result["error"] = late if status is None else f"its process ended with status {status}"
    write_json(path, result)
    return result


def _context(options: Options) -> Any:
    """How a part's process starts. A toy on a CPU does little but import libraries, so that is done once, here."""
    if (options.size, options.device, sys.platform) != ("toy", "cpu", "linux"):
        return multiprocessing.get_context("spawn")
    for name in (
        "experiments.benchmarks.harness.peer",
        *(f"experiments.checks.gpu.{module}" for module in PARTS.values()),
    ):
        with suppress(Exception):  # The part that needs it will say what is wrong.
            import_module(name)
    with suppress(ImportError):
        import_module("experiments.benchmarks.harness.processes").start_by_forking()
    return multiprocessing.get_context("fork")


def _work(part: str, options: Options, path: Path) -> None:
    """The part's own process. Only it touches the GPU, so nothing is left there for the next part."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    result = json.loads(path.read_bytes())

    def record(figures: Mapping[str, Any]) -> None:
        result["figures"] |= figures
        write_json(path, result)

    try:
        from apex.models.loading import pick_device
        from experiments.benchmarks.harness.hardware import identify

        pick_device(options.device)
        result["hardware"] = identify(options.device)
        write_json(path, result)
        import_module(f"experiments.checks.gpu.{PARTS[part]}").check(options, record)
        result |= {"passed": True, "error": None}
    except (CheckFailed, InputError) as error:
        result["error"] = str(error)
    except Exception as error:
        traceback.print_exc()
        result |= {"error": f"{type(error).__name__}: {error}".splitlines()[0], "traceback": traceback.format_exc()}
    write_json(path, result)


def _kill_with_children(process: psutil.Process) -> None:
    for member in [*process.children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def _versions() -> dict[str, str]:
    versions = {"apex-searcher": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
