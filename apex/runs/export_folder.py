"""The folder that `apex export` writes, which stands in for a run, on this machine or on the Hugging Face hub."""

import os
import re
from pathlib import Path

from huggingface_hub import snapshot_download

from apex.config.compose import Values
from apex.config.migrations import migrated
from apex.config.schema import validate
from apex.core.errors import InputError, require
from apex.models.hub import find_file
from apex.runs.folder import RunFolder

AGENT_FILE = "agent.json"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class ExportFolder(RunFolder):
    """A run's models and settings, with no corpus. One file is both its manifest and its config."""

    is_export = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.models = self.path
        self._config = self._manifest = self.path / AGENT_FILE

    def config(self) -> Values:
        """Read the stored config. Its parser's file is named relative to the folder."""
        try:
            values = migrated(self.manifest()["config"])
            if (parser := values["planner"]["parser"]) and ".py:" in parser["_target_"]:
                parser["_target_"] = str(self.model("planner") / parser["_target_"])
            validate(values)
        except (InputError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{self._config}: is damaged; restore it from a copy") from error
        return values


def open_folder(name: str | os.PathLike[str]) -> RunFolder:
    """Return the run or the export that a path or a hub name stands for. One on the hub is downloaded."""
    export = find_export(name)
    is_partial = not export and any(Path(name).expanduser().glob("*/prompts.json"))
    require(not is_partial, f"{name}: holds models but no {AGENT_FILE}; export the run again, with all of its roles")
    return export or RunFolder(Path(name))


def find_export(name: str | os.PathLike[str]) -> ExportFolder | None:
    """Return the export of this path or hub name, or None if it is anything else."""
    path, text = Path(name).expanduser(), Path(name).as_posix()
    if not path.exists() and _HUB_NAME.fullmatch(text) and _is_on_the_hub(text):
        try:
            path = Path(snapshot_download(text))
        except OSError as error:
            raise InputError(f"cannot download {text!r} from the hub ({str(error).splitlines()[0]})") from error
    return ExportFolder(path) if (path / AGENT_FILE).is_file() else None


def _is_on_the_hub(name: str) -> bool:
    """Whether the hub has such an export. It is asked neither about a cached model nor about a mistyped subfolder."""
    if find_file(name, AGENT_FILE, download=False):
        return True
    is_other = Path(name).parent.is_dir() or find_file(name, "config.json")
    return not is_other and find_file(name, AGENT_FILE) is not None
