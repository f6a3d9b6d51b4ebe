"""Writing an export's folder whole, or not at all."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from apex.core.errors import InputError, require
from apex.io.storage import explaining_a_full_disk, replacing


@contextmanager
def new_folder(out: Path) -> Iterator[Callable[[str], Path]]:
    """Yield a function that says where to write each entry of `out`. The entries appear when the block ends."""
    out = out.expanduser().absolute()
    is_empty = out.is_dir() and all(entry.name.startswith(".") for entry in out.iterdir())
    require(is_empty or not out.exists(), f"--out {out}: give an empty or new folder")
    try:
        with explaining_a_full_disk(out), ExitStack() as writing:
            # A folder that is there stays, as it may be a mount point or the current one.
            parent = out if is_empty else writing.enter_context(replacing(out))
            yield lambda name: writing.enter_context(replacing(parent / name))
    except OSError as error:
        raise InputError(f"--out {out}: cannot be written ({error.strerror}); give another folder") from error
