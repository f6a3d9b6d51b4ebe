"""Putting the cache of sub-questions in front of a run's environment."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from apex.core import Corpus, Environment
from apex.core.errors import require
from apex.core.hashing import digest, file_sha256
from apex.core.storage import model_folder
from apex.runs.compose import flatten
from apex.runs.parts import Parts
from apex.runs.schema import Config
from apex.runs.targets import factory, plugin_hashes, resolve
from apex.runs.upgrades import as_first_released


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
        match = None
        if semantic := settings.semantic:
            encoder, judge = (
                factory("cache.semantic.encoder", semantic.encoder)(),
                self._parts.decider(self._judge_folder()),
            )
            match = resolve("envs.cache.semantic.SemanticMatch")(encoder, judge, semantic.nearest, semantic.threshold)
        own = self._parts.own
        path, corpus = Path(settings.path) if settings.path else own.cache, Corpus(own.corpus)
        sifting = [self._config.sieves[sieve], _contents(self._parts.models.model(sieve))] if sieve else []
        return resolve("envs.cache.environment.CachedEnvironment")(
            environment,
            path,
            digest([self._executor_key, sifting, plugin_hashes(sifting[:1])], 64),
            lambda passage: passage in corpus.sharing("id", passage),
            match,
            audit and settings.audit,
            f"{own.path}/{writer}" if writer and settings.path else writer,
            settings.rewritten,
        )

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
        return digest(
            [settings, nodes, plugin_hashes(nodes), config.runtime.precision, list(map(_contents, folders))], 64
        )

    def _judge_folder(self) -> Path:
        given = self._config.cache.semantic.decider if self._config.cache and self._config.cache.semantic else None
        return model_folder(given, "decider") if given else self._parts.models.model("decider")


def _contents(folder: Path) -> dict[str, str]:
    """Empty for a name on the hub."""
    return {path.name: file_sha256(path) for path in sorted(folder.glob("*")) if path.is_file()}
