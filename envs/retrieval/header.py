"""`index.json`: what an index is, and what it was made from. It is written last."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from apex.core import Corpus, InputError
from apex.core.errors import require
from apex.io.storage import read_versioned, write_json

FORMAT = 1


def write_header(folder: Path, kind: str, corpus: Corpus, settings: Mapping[str, Any], **more: Any) -> None:
    """Write `index.json`, which marks the index as complete."""
    header = {"format": FORMAT, "kind": kind, "corpus": corpus.fingerprint, "settings": settings}
    write_json(folder / "index.json", header | more)


@contextmanager
def opening(folder: Path, kind: str, corpus: Corpus, settings: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the header, once its kind, corpus and settings are checked. A read error in the block means damage."""
    header = read_versioned(folder / "index.json", FORMAT)
    try:
        found = header["kind"]
        require(found == kind, f"{folder}: is a {found} index; use retriever={found}, or build a {kind} one")
        require(header["corpus"] == corpus.fingerprint, f"{folder}: is an index of another corpus; build it again")
        for key, value in settings.items():
            built = header["settings"][key]
            require(built == value, f"{folder}: was built with {key}={built!r}, not {value!r}; use that, or build anew")
        yield header
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, RuntimeError) as error:
        reason = str(error).partition("\n")[0][-120:]
        raise InputError(f"{folder}: is damaged ({reason}); remove it, and build it again") from error
