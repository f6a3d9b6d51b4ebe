"""Putting the cache of sub-questions in front of a run's environment."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from apex.core import Corpus, Environment, StepResult
from apex.core.errors import require
from apex.core.hashing import digest, file_sha256
from apex.core.storage import model_folder, read_versioned, write_json
from apex.runs.compose import flatten
from apex.runs.folder import FORMAT
from apex.runs.parts import Parts
from apex.runs.schema import Config, SemanticConfig
from apex.runs.targets import factory, plugin_hashes, resolve
from apex.runs.upgrades import as_first_released

log = logging.getLogger(__name__)


class Caching:
    def __init__(self, config: Config, parts: Parts) -> None:
        self._config, self._parts = config, parts

    def check(self, trains_decider: bool) -> None:
        if not (settings := self._config.cache):
            return
        require(not self._parts.own_passages, "cache cannot see whether a retrieval server's passages change; drop it")
        if settings.path and (path := Path(settings.path)).exists():
            resolve("envs.cache.store.Store")(path, "")
        elif settings.path:
            parent = next(folder for folder in path.parents if folder.exists())
            require(parent.is_dir() and os.access(parent, os.W_OK), f"cache.path={path}: cannot be made; give another")
        if settings.semantic:
            factory("cache.semantic.encoder", settings.semantic.encoder)()
            folder = self._judge_folder()
            require(
                (folder / "decider.json").is_file() or (trains_decider and not settings.semantic.decider),
                f"cache=semantic needs a decision model, and {folder} is none; train with decider=t5, give "
                "cache.semantic.decider=RUN, or use cache=exact",
            )

    def around(self, environment: Environment, sieve: str | None, writer: str = "", audit: bool = True) -> Any:
        """The environment behind the cache, if the config has one."""
        if not (settings := self._config.cache):
            return environment
        threshold = settings.semantic.threshold if settings.semantic else None
        if (calibration := self.calibration(sieve)) and (threshold := calibration["threshold"]) is None:
            log.info("cache: no threshold is shown on val to make semantic hits safe, so only exact ones are served")
        match = None if threshold is None else self._match(threshold)
        own = self._parts.own
        path, corpus = Path(settings.path) if settings.path else own.cache, Corpus(own.corpus)
        return resolve("envs.cache.environment.CachedEnvironment")(
            environment,
            path,
            self._scope(sieve),
            lambda passage: passage in corpus.sharing("id", passage),
            match,
            audit and settings.audit,
            f"{own.path}/{writer}" if writer and settings.path else writer,
            settings.rewritten,
        )

    def calibrate(self, sieve: str | None, run_val: Callable[[], Sequence[StepResult]]) -> None:
        """Choose the semantic cache's threshold on the steps that `run_val` gives, and store it with the run."""
        if (semantic := self._semantic) and semantic.max_wrong is not None and not self._stored(sieve):
            found = self._match(semantic.threshold).calibrate(run_val(), semantic.max_wrong)
            stored = {"format": FORMAT, "key": self._calibration_key(sieve), "calibration": found}
            write_json(self._parts.models.cache_calibration, stored)

    def calibration(self, sieve: str | None) -> dict[str, Any] | None:
        """What val showed of semantic hits, where the config asks for that. Without it, there is no threshold."""
        if not self._semantic or self._semantic.max_wrong is None:
            return None
        return self._stored(sieve) or {"threshold": None, "hits": 0, "wrong": 0}

    @property
    def _semantic(self) -> SemanticConfig | None:
        return self._config.cache.semantic if self._config.cache else None

    def _stored(self, sieve: str | None) -> dict[str, Any] | None:
        path = self._parts.models.cache_calibration
        stored = read_versioned(path, FORMAT) if path.is_file() else None
        return stored["calibration"] if stored and stored["key"] == self._calibration_key(sieve) else None

    def _calibration_key(self, sieve: str | None) -> str:
        """A calibration holds for one method, executor, judge and set of the cache's own settings."""
        assert self._semantic
        settings = [self._semantic.model_dump(exclude={"decider"}), self._config.method.model_dump()]
        return digest([self._scope(sieve), _contents(self._judge_folder()), settings])

    def _match(self, threshold: float) -> Any:
        assert self._semantic
        encoder = factory("cache.semantic.encoder", self._semantic.encoder)()
        judge = self._parts.decider(self._judge_folder())
        return resolve("envs.cache.semantic.SemanticMatch")(encoder, judge, self._semantic.nearest, threshold)

    def _scope(self, sieve: str | None) -> str:
        sifting = [self._config.sieves[sieve], _contents(self._parts.models.model(sieve))] if sieve else []
        return digest([self._executor_key, sifting, plugin_hashes(sifting[:1])], 64)

    @cached_property
    def _executor_key(self) -> str:
        """All that a step's answer depends on, but for the passages and the sieve. Weights count by their bytes."""
        config, models = self._config, self._parts.models
        values = as_first_released(config.model_dump())
        settings = values["executor"]
        settings = {key: v for key, v in settings.items() if key not in ("model", "sft", "check_steps")}
        nodes = [values["engine"], values["retriever"]]
        folders = [models.model("executor"), *([models.model("controller")] if config.controller else [])]
        folders += [Path(value) for key, value in flatten(nodes) if key.endswith(".model") and isinstance(value, str)]
        headers = (read_versioned(path, FORMAT) for path in sorted(self._parts.own.index.glob("**/index.json")))
        analyzers = [header["analyzer"] for header in headers if "analyzer" in header]
        contents = list(map(_contents, folders))
        return digest([settings, nodes, plugin_hashes(nodes), config.runtime.precision, contents, *analyzers], 64)

    def _judge_folder(self) -> Path:
        given = self._semantic.decider if self._semantic else None
        return model_folder(given, "decider") if given else self._parts.models.model("decider")


def _contents(folder: Path) -> dict[str, str]:
    """Empty for a name on the hub."""
    return {path.name: file_sha256(path) for path in sorted(folder.glob("*")) if path.is_file()}
