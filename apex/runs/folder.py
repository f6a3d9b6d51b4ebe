"""The run folder: where each thing is kept, who may write there, and what a resume may change."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from apex import __version__
from apex.config.compose import Values, differences, flatten
from apex.config.migrations import migrated
from apex.config.redaction import redacted
from apex.core import InputError, Source
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.storage import is_record, read_jsonl, read_versioned, write_json, write_text
from apex.runs.moving import Move

FORMAT = 1
_FREE_ON_RESUME = ("out", "runtime", "logging", "rl.steps", "support_model")
_BUDGETS = re.compile(
    r"(.*\.)?(micro_batch_tokens|batch_tokens|gpu_memory|concurrency|timeout|retries|backoff)"
    r"|(planner_)?engine\.(max_tokens|reasoning_tokens|options\.(max_num_seqs|max_num_batched_tokens|enforce_eager))"
    r"|environment\.batch_size|evaluation\.batch_questions|retriever\.(.*\.)?batch_size"
)
"""The keys that bound memory or patience, and not a result."""
_ADDRESSES = r".*\.(url|key_variable)"
"""These may change until a run is finished. After that, its scores would pass for those of another server."""
REWARD_PRECISION = re.compile(r"(reward|credit)\..*\.precision")
"""These follow `runtime.precision`, and any value but bfloat16 means the same."""
_LIBRARIES = ("torch", "transformers", "peft", "ray", "bm25s", "hydra-core", "numpy")


class RunFolder:
    """The paths of a run's folder, with the reading and writing of its manifest and its config."""

    is_export = False

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.models = self.path / "models"
        self.corpus = self.path / "corpus"
        self.index = self.path / "index"
        self.metrics = self.path / "metrics.jsonl"
        self.results = self.path / "results.json"
        self.report = self.path / "report.html"
        self.rollouts = self.path / "rollouts"
        self.labelled = self.path / "labelled.jsonl"
        self.cache = self.path / "cache.sqlite"
        self.trained_on = self.path / "trained_on.json"
        self.scratch = self.path / ".apex-scratch"
        """What a run's workers hand each other. It lasts only while the run does."""
        self._config, self._manifest = self.path / "config.yaml", self.path / "manifest.json"

    @property
    def exists(self) -> bool:
        """Whether the folder has a manifest."""
        return self._manifest.is_file()

    @property
    def begun(self) -> bool:
        """Whether it also has its config, which is written after the manifest."""
        return self.exists and self._config.exists()

    def model(self, role: str) -> Path:
        """Return the folder of the model with this role."""
        return self.models / role

    def checkpoints(self, stage: str) -> Path:
        """Return the folder in which a stage keeps what it needs to resume."""
        return self.path / "checkpoints" / stage

    def tensorboard(self, stage: str) -> Path:
        """Return the folder of a stage's TensorBoard events."""
        return self.path / "tensorboard" / stage

    def read_metrics(self) -> list[dict[str, Any]]:
        """Return the lines of `metrics.jsonl` so far."""
        return read_jsonl(self.metrics) if self.metrics.exists() else []

    def predictions(self, eval_set: str, row: str) -> Path:
        """Return the file of one row's predictions on one eval set."""
        return self.path / "predictions" / eval_set / f"{row}.jsonl"

    def manifest(self) -> dict[str, Any]:
        """Read the manifest. A folder that is no run is refused."""
        require(self.exists, f"{self.path}: is not a run folder (no manifest.json); give the `out` of an `apex train`")
        manifest = read_versioned(self._manifest, FORMAT)
        require("stages" in manifest, f"{self._manifest}: is another program's; give the folder of a run, or a new one")
        return manifest

    def config(self) -> Values:
        """Read the stored config, migrated to today's form."""
        self.manifest()
        try:
            return migrated(yaml.load(self._config.read_text(encoding="utf-8"), yaml.CSafeLoader))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
            raise InputError(f"{self._config}: missing or damaged; restore it from a copy") from error

    def inputs(self, role: str) -> list[Source]:
        """Return the inputs with this role that the manifest records."""
        return [Source(**entry) for entry in self.manifest()["inputs"] if entry["role"] == role]

    def move(self) -> Move:
        """Return where the run was when it stored its config, with where it is now."""
        return Move(Path(str(self.config().get("out") or self.path)), self.path)

    def precision(self) -> str | None:
        """Return the precision in which the run began, if it has begun and that is known."""
        stored = self.begun and (self.manifest().get("precision") or self.config()["runtime"]["precision"])
        return stored if stored in ("float32", "bfloat16") else None

    def record_stage(self, name: str, entry: dict[str, Any]) -> None:
        """Write a stage's entry into the manifest."""
        manifest = self.manifest()
        manifest["stages"][name] = entry
        write_json(self._manifest, manifest)

    def locked(self) -> AbstractContextManager[None]:
        """Return a context in which no other process may write to the folder."""
        return claimed(self.path, is_record(self._manifest, "stages", "inputs"), "a run")

    def check_resume(self, values: Values, sources: Sequence[Source]) -> None:
        """Refuse to resume under a config or with inputs that would change the run's results."""
        if not self._config.exists():
            return
        stored = self.config()
        is_finished = self.results.exists() and stored["rl"]["steps"] == values["rl"]["steps"]
        free = re.compile(r"name|rl\.steps" + ("" if is_finished else f"|{_ADDRESSES}"))
        hashes = {entry["name"]: entry["sha256"] for entry in self.manifest()["inputs"]}
        before, after = (
            {k: v for k, v in result_settings(own).items() if not free.fullmatch(k)} for own in (stored, values)
        )
        before = self._as_moved(before, after, hashes, {source.name: source.sha256 for source in sources})
        before["runtime.precision"] = self.precision() or before["runtime.precision"]
        if stored["runtime"]["precision"] == values["runtime"]["precision"]:  # `auto` stays what it was at the start.
            after["runtime.precision"] = before["runtime.precision"]
        if changed := differences(before, after):
            raise InputError(
                f"out={self.path} holds a run with another config: {changed}. Only name, rl.steps, logging.*, memory "
                "budgets, an unfinished run's urls and runtime.* but for its precision may change on resume: undo the "
                "change, or give another out"
            )
        for role in dict.fromkeys(source.role for source in sources):
            in_order = iter(self.inputs(role))  # A file that was moved is known by its place among its role's.
            for source in (source for source in sources if source.role == role):
                recorded = next(in_order, None if source.rows else source)
                require(
                    hashes.get(source.name, recorded and recorded.sha256) == source.sha256,
                    f"{source.name}: has changed since the run in {self.path} began; restore it, or give another out",
                )

    def _as_moved(self, stored: Values, wanted: Values, old: Mapping[str, str], new: Mapping[str, str]) -> Values:
        """Return stored settings with the wanted path for each file that was only moved. `old` and `new` are hashes."""
        move = self.move()
        return {k: wanted[k] if move.explains(value, wanted.get(k), old, new) else value for k, value in stored.items()}

    def check_split(self, counts: dict[str, Any]) -> None:
        """Refuse to go on with a run whose train and val are not those that it began with."""
        require(
            not self._config.exists() or all(counts[n]["questions"] == size for n, size in self.split_sizes().items()),
            f"out={self.path}: this version cuts val from its data otherwise than the version that began it, so val "
            "would hold questions that it was trained on; give another out",
        )
        names = list(self.manifest()["data"]["eval"] if self._config.exists() else counts["eval"])
        fix = "give the files of data.eval their names back, or give another out"
        require(names == list(counts["eval"]), f"out={self.path}: its eval sets are {', '.join(names)}; {fix}")

    def begin(
        self,
        values: Values,
        sources: Sequence[Source],
        counts: dict[str, Any],
        command: Sequence[str] = (),
        warnings: Sequence[str] = (),
        precision: str | None = None,
    ) -> None:
        """Record the config, its inputs, the command that gave it, the warnings about its data, and its precision.

        The version and hardware that the run began with stay, and others that it goes on with are listed under
        `resumed_with`. The manifest is written first, since it marks the folder as a run.
        """
        here = {"version": __version__, "libraries": _versions(), "hardware": _hardware()}
        fresh: dict[str, Any] = {"format": FORMAT, **here, "stages": {}}
        manifest = self.manifest() if self._config.exists() else fresh
        later = manifest.get("resumed_with", [])
        if here != (later[-1] if later else {key: manifest.get(key) for key in here}):
            manifest["resumed_with"] = [*later, here]
        manifest |= {"command": list(command), "warnings": list(warnings), "precision": precision}
        write_json(self._manifest, manifest | {"inputs": list(map(asdict, sources)), "data": counts})
        write_text(self._config, yaml.safe_dump(redacted(values), sort_keys=False, allow_unicode=True))

    def split_sizes(self) -> dict[str, int]:
        """Return how many questions the run's train and val had when it began."""
        return {name: self.manifest()["data"][name]["questions"] for name in ("train", "val")}

    def trained_keys(self) -> frozenset[str]:
        """Return hashes of the questions and steps that the run's models were trained on."""
        return frozenset(read_versioned(self.trained_on, FORMAT)["keys"])


@contextmanager
def claimed(path: Path, ours: bool, kind: str) -> Iterator[None]:
    """Lock a folder that is empty or `ours`. The system drops the lock with its process, so a kill leaves no trace.

    Hidden files, such as `.gitignore`, may be there. They are safe, since our own hidden names have `apex-` in them.
    """
    try:
        path.mkdir(parents=True, exist_ok=True)
        others = [entry.name for entry in path.iterdir() if not entry.name.startswith(".")]
        require(ours or not others, f"out={path}: holds files that are not {kind}; give an empty or new folder")
        lock = FileLock(path / ".apex-lock")
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"out={path}: another process is using it; wait for that one, or give another out") from error
    except OSError as error:
        raise InputError(f"out={path}: cannot be written ({error.strerror}); give another folder") from error
    try:
        yield
    finally:
        lock.release()


def fixed_settings(values: Values) -> Values:
    """Return, by dotted key, the settings that are not null and may not change on resume."""
    settings = ((key, value) for key, value in flatten(values) if value is not None and not _BUDGETS.fullmatch(key))
    return {key: v for key, v in settings if key not in _FREE_ON_RESUME and key.split(".")[0] not in _FREE_ON_RESUME}


def result_settings(values: Values) -> Values:
    """Return all that a result depends on: the fixed settings, RL's length, and the precision really used."""
    fixed = {k: v for k, v in fixed_settings(values).items() if v == "bfloat16" or not REWARD_PRECISION.fullmatch(k)}
    return fixed | {"rl.steps": values["rl"]["steps"], "runtime.precision": precision(values)}


def precision(values: Values) -> str:
    """Return `runtime.precision`, with `auto` resolved for this machine. A stage is never handed `auto`."""
    import torch

    from apex.models.loading import has_bfloat16

    runtime = values["runtime"]
    if runtime["precision"] != "auto":
        return str(runtime["precision"])
    on_gpu = runtime["device"] != "cpu" and torch.cuda.is_available() and has_bfloat16(torch.device("cuda"))
    return "bfloat16" if on_gpu else "float32"


def default_folder(values: Values) -> RunFolder:
    """Return the folder of a run with no `out`. Its name has a hash of all that the result depends on."""
    return RunFolder(Path(f"runs/{values['name']}-{digest(result_settings(values), 8)}"))


@cache
def _versions() -> dict[str, str]:
    installed = {distribution.name: distribution.version for distribution in metadata.distributions()}
    return {"python": platform.python_version()} | {name: installed[name] for name in _LIBRARIES if name in installed}


def _hardware() -> dict[str, Any]:
    import torch

    gpus = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    processor = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
    return {"platform": platform.platform(), "processor": processor, "threads": torch.get_num_threads(), "gpus": gpus}
