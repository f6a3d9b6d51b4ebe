"""Writing files whole or not at all, and reading back what carries a format version."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from apex.core.errors import DiskFullError, InputError, require

_LARGE = 2**28
_NO_ROOM = re.compile(
    r"No space left|quota exceeded|File too large|disk is full|Not enough free space|\d+ requested and \d+ written"
)
"""What the system, SQLite and NumPy say when a write does not fit. Rust's and Java's libraries quote the system."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if the block succeeds.

    A symbolic link stays, and what it points to is replaced.
    """
    path = Path(os.path.realpath(path))
    temporary = path.with_name(f".{path.name}.apex-partial")
    with explaining_a_full_disk(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(temporary)
        try:
            yield temporary
            if path.is_dir():
                remove(path)
            os.replace(temporary, path)
        finally:
            remove(temporary)


@contextmanager
def explaining_a_full_disk(path: Path | None = None) -> Iterator[None]:
    """Turn a full disk into a `DiskFullError`. Libraries raise their own types, so it is known by its message."""
    try:
        yield
    except Exception as error:
        said = f"{error} {error.__cause__} {error.__context__}"
        if isinstance(error, InputError) or not _NO_ROOM.search(said):
            raise
        raise disk_full(path or getattr(error, "filename", None)) from error


def check_arrays(folder: Path) -> None:
    """Raise `DiskFullError` if a new `.npy` file is cut short. NumPy says nothing when its last write fails."""
    for path in folder.rglob("*.npy"):
        try:
            np.load(path, mmap_mode="r")
        except ValueError as error:
            if "greater than file size" in str(error):
                raise disk_full(path) from error


def disk_full(path: Path | None) -> DiskFullError:
    """Return the error for a write that did not fit, with its path if that is known."""
    where = f"{path}: " if path else ""
    return DiskFullError(f"{where}the disk is full; free some space, and the same command resumes")


def remove(path: Path) -> None:
    """Delete a file, a folder, or a symbolic link without what it points to.

    A folder is renamed first, so that half of one is never found under its name.
    """
    doomed = path.with_name(f".{path.name}.apex-old")
    shutil.rmtree(doomed, ignore_errors=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(doomed))
    else:
        path.unlink(missing_ok=True)


def link(source: Path, target: Path, copy: bool = True) -> None:
    """Copy a file or folder by hard links where they work. That is safe, as files here are replaced and never edited.

    Without `copy`, a large file that cannot be hard-linked gets a symbolic link.
    """

    def link_file(old: str | Path, new: str | Path) -> None:
        try:
            os.link(os.path.realpath(old), new)
        except OSError:
            if os.path.islink(old) or (not copy and os.path.getsize(old) > _LARGE):
                os.symlink(os.path.realpath(old), new)
            else:
                shutil.copy2(old, new)

    if target.is_symlink():  # An earlier call may have made it, and it then points to a user's own file.
        target.unlink()
    with replacing(target) as temporary:
        if source.is_dir():
            shutil.copytree(source, temporary, copy_function=link_file)
        else:
            link_file(source, temporary)


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    """Read the complete lines of a file that this package wrote. A killed process can leave half of one at the end."""
    try:
        lines = path.read_bytes().split(b"\n")[:-1]
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); restore it from a copy") from error
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows.append(dict(json.loads(line)))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}:{number}: is damaged; restore the file from a copy") from error
    return rows


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file atomically."""
    write_files({path: text})


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write files that belong together, with text as UTF-8. They take their names once all of them are on the disk."""
    with ExitStack() as renaming:
        for path, content in reversed(list(contents.items())):
            renaming.enter_context(replacing(path)).write_bytes(
                content.encode() if isinstance(content, str) else content
            )


def json_text(value: object) -> str:
    """Return the value as indented JSON that ends in a newline."""
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def write_json(path: Path, value: object) -> None:
    """Write a JSON file atomically."""
    write_text(path, json_text(value))


def write_jsonl(path: Path, rows: Iterable[object]) -> None:
    """Write a JSON Lines file atomically."""
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def file_sha256(path: Path) -> str:
    """Return the SHA-256 of a file, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_folder(name: str | Path, role: str) -> Path:
    """Return the folder of this role's model if `name` is a run, and else `name` itself as an absolute path."""
    path = Path(name).expanduser().absolute()
    return path / "models" / role if (path / "manifest.json").is_file() else path


def is_record(path: Path, *keys: str) -> bool:
    """Whether a file is a JSON object of ours, with a format and these keys, and not another program's of that name."""
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(found, dict) and found.keys() >= {"format", *keys}


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """Read a JSON object that this package wrote, and refuse a format that it does not know."""
    try:
        value: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        found = value["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: missing or damaged ({error}); restore it from a copy, or make it again") from error
    require(found == version, f"{path}: has format {found}, and this version reads {version}; upgrade apex-searcher")
    return value
