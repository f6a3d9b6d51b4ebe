"""Indexing a corpus that is given to trained models once, in the user's cache folder."""

import logging
import os
from pathlib import Path

from filelock import FileLock

from apex import __version__
from apex.config.compose import Values
from apex.config.plugins import plugin_hashes
from apex.config.targets import factory
from apex.core import InputError
from apex.core.data import Passages
from apex.core.hashing import digest
from apex.core.protocols import run_check
from apex.io.corpus import StoredCorpus
from apex.runs.folder import RunFolder
from apex.runs.indexing import build_index

log = logging.getLogger(__name__)
READING = ("corpus_fields", "chunk_words", "encoding")
"""The keys of `data` that turn a corpus's files into passages."""


def cached_index(passages: Passages, sha256: str, values: Values) -> RunFolder:
    """Return a folder with `corpus/` and `index/` of the passages, under the config's retriever.

    `sha256` is the hash of the files that they come from.
    """
    node, reading = values["retriever"], [values["data"].get(key) for key in READING]
    key = digest([sha256, reading, node, plugin_hashes(node), __version__])
    folder = RunFolder(Path(os.environ.get("APEX_CACHE") or "~/.cache/apex") / "indexes" / key)
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.path / ".apex-lock"):
            if not folder.index.is_dir():
                run_check(retriever := factory("retriever", node)())
                log.info("indexing %s, once, into %s", values["data"].get("corpus") or "the passages", folder.path)
                build_index(retriever, StoredCorpus.write(passages, folder.corpus), folder.index, key)
    except OSError as error:
        fix = "set APEX_CACHE to another folder, or give the `out` of an `apex index` as data.corpus"
        raise InputError(f"{folder.path}: cannot be written ({error.strerror}); {fix}") from error
    return folder
