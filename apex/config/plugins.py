"""Finding the class or function that a `_target_` names, and keeping track of the user's own files behind it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from hydra.utils import get_object

from apex.config.compose import flatten
from apex.core.errors import InputError, require
from apex.core.hashing import digest
from apex.io.storage import file_sha256

_loaded: dict[str, str] = {}
"""The hash that each of the user's files had when this process first resolved a name in it."""


def resolve(name: str) -> Callable[..., Any]:
    """Return the class or function that a dotted name, or `path/to/file.py:name`, stands for."""
    path, colon, attribute = name.rpartition(":")
    first = name.partition(".")[0]
    require(
        colon or first != "__main__" or hasattr(sys.modules[first], "__file__"),
        f"{name} is defined in a notebook or at a prompt, and a run keeps a hash of its code; move it to a file, and "
        "name it as path/to/file.py:name",
    )
    importable = colon or first in sys.modules or importlib.util.find_spec(first) is not None
    if not importable and Path(f"{first}.py").is_file():
        path, attribute = f"{first}.py", name.partition(".")[2]  # The current folder is not on `sys.path`.
    try:
        found = getattr(_load_file(Path(path)), attribute) if path else get_object(name)
    except InputError:
        raise
    except (ImportError, AttributeError, ValueError) as error:
        reason = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"cannot find {name!r} ({reason}); give a dotted name or path/to/file.py:name") from error
    require(callable(found), f"{name!r} is not a class or a function")
    for file, sha in plugin_hashes({"_target_": name} if first != "__main__" else {}).items():
        _loaded.setdefault(str(Path(file).resolve()), sha)
    target: Callable[..., Any] = found
    return target


def forget_edited() -> None:
    """Drop the modules of the user's files that have changed, so that the next run in this process reads them anew."""
    for file, sha in list(_loaded.items()):
        if not Path(file).is_file() or file_sha256(Path(file)) != sha:
            del _loaded[file]
            Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)  # It is dated only to the second.
            for name, module in list(sys.modules.items()):
                own = vars(module).get("__file__") if isinstance(module, ModuleType) else None
                if own and Path(own).name == Path(file).name and Path(own).resolve() == Path(file):
                    del sys.modules[name]


def plugin_hashes(nodes: Any) -> dict[str, str]:
    """Return the hash of each file, other than this package's own, that the nodes' `_target_`s name."""
    paths = [path for key, name in flatten(nodes) if key.endswith("_target_") for path in _source_files(str(name))]
    return {path: file_sha256(Path(path)) for path in paths if Path(path).is_file()}


def _source_files(name: str) -> list[str]:
    """Find the files along a `_target_`'s name. Nothing is imported, as the name may be from someone else's run."""
    first, *rest = name.split(".")
    if ":" not in name and first == "__main__":
        return [getattr(sys.modules[first], "__file__", "")]
    if ":" in name or first in ("apex", "envs", "rewards") or not first.isidentifier():
        return [name.rpartition(":")[0]]
    spec, files = importlib.util.find_spec(first), []
    while spec:
        files.append(spec.origin or "")
        folders = list(spec.submodule_search_locations or ())
        spec = PathFinder.find_spec(rest.pop(0), folders) if rest and folders else None
    return files or [str(Path(f"{first}.py").absolute())]


def _load_file(path: Path) -> ModuleType:
    """Import a file under a name that shadows nothing. It is pickled by value, which gets it to Ray's workers."""
    name = f"apex_plugin_{digest(str(path.resolve()))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path) if path.is_file() else None
        if spec is None or spec.loader is None:
            raise ImportError(f"{path} is not a Python file")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, SyntaxError):
                raise ImportError(f"{path}:{error.lineno}: {error.msg}") from None
            if isinstance(error, ModuleNotFoundError) and path.with_name(f"{error.name}.py").is_file():
                raise InputError(
                    f"{path} imports {error.name}.py beside it, and only the one file goes to the workers; put the "
                    "code in one file, or install it as a package and give a dotted name"
                ) from None
            raise
        cloudpickle.register_pickle_by_value(module)
    return sys.modules[name]
