"""Recognising a run's files after they were moved, by their contents or by their place beside the run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Move:
    """Where a run's folder was when it stored its config, and where it is now."""

    old: Path
    new: Path

    def of(self, path: str) -> str:
        """Return where a file is now, if it was moved together with the run."""
        return os.path.realpath(os.path.normpath(self.new / os.path.relpath(path, self.old)))

    def followed(self, node: Any) -> Any:
        """Return config values in which each path that is gone, and is found beside the run, leads there."""
        if isinstance(node, dict):
            return {key: self.followed(inner) for key, inner in node.items()}
        if isinstance(node, list):
            return list(map(self.followed, node))
        if not _is_path(node):
            return node
        path, colon, name = node.rpartition(":") if ".py:" in node else (node, "", "")
        return self.of(path) + colon + name if not os.path.exists(path) and os.path.exists(self.of(path)) else node

    def explains(self, old: Any, new: Any, old_hashes: Mapping[str, str], new_hashes: Mapping[str, str]) -> bool:
        """Whether two values of a config key name the same files. The hashes are those of the inputs, by path.

        For a plug-in the name is enough, since the stages that ran it have the hash of its code.
        """
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return all(a == b or self.explains(a, b, old_hashes, new_hashes) for a, b in zip(old, new, strict=True))
        if not (_is_path(old) and _is_path(new)):
            return False
        if ".py:" in old:
            return Path(old).name == Path(new).name
        contents = _under(old, old_hashes)
        return self.of(old) == os.path.realpath(new) or (bool(contents) and contents == _under(new, new_hashes))


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and os.path.isabs(value) and "\0" not in value


def _under(path: str, hashes: Mapping[str, str]) -> list[str]:
    return [sha for name, sha in hashes.items() if Path(name).is_relative_to(path)]
