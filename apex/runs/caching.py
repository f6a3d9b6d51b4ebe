"""Putting the cache of sub-questions in front of a run's environment."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from apex.config.compose import flatten
from apex.config.migrations import released_name, released_node
from apex.config.plugins import plugin_hashes, resolve
from apex.config.schema import CacheConfig, Config
from apex.config.targets import factory
from apex.core import Chat, Environment, StepResult
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.corpus import StoredCorpus
from apex.io.storage import file_sha256, read_versioned
from apex.runs.folder import FORMAT
from apex.runs.model_card import CARD_FILES
from apex.runs.resources import RunResources


class SemanticMatching(Protocol):
    """What `cache.semantic` builds: a way to find that a question was asked before in other words.

    `scope` is a hash of the method and of all that its steps' answers depend on.
    """

    def check(self, resources: RunResources) -> None:
        """Refuse a run that lacks what it needs."""

    def calibrate(self, resources: RunResources, scope: str, run_val: Callable[[], Sequence[StepResult]]) -> None:
        """Choose its settings on the steps that `run_val` gives, and store them with the run."""

    def matcher(self, resources: RunResources, scope: str) -> tuple[Any, dict[str, Any]]:
        """Return the cached environment's `match`, or None for exact hits alone, and what to report of that choice."""


class Caching:
    """The cache that a config asks for, for the config's method."""

    def __init__(self, settings: CacheConfig, config: Config, resources: RunResources) -> None:
        self._settings, self._config, self._resources = settings, config, resources
        self._semantic: SemanticMatching | None = None
        if settings.semantic:
            self._semantic = factory("cache.semantic", settings.semantic)()
        self.report: dict[str, Any] = {}
        """What `around` has learnt of the semantic matching, for the results."""

    def check(self) -> None:
        """Refuse a cache that cannot be checked, made or opened."""
        stored = not self._resources.retrieval.own_passages
        require(stored, "cache cannot see whether a retrieval server's passages change; drop it")
        if self._settings.path and (path := Path(self._settings.path)).exists():
            resolve("envs.cache.store.Store")(path, "")
        elif self._settings.path:
            parent = next(folder for folder in path.parents if folder.exists())
            require(parent.is_dir() and os.access(parent, os.W_OK), f"cache.path={path}: cannot be made; give another")
        if self._semantic:
            self._semantic.check(self._resources)

    def calibrate(self, run_val: Callable[[], Sequence[StepResult]]) -> None:
        """Let the semantic matching choose its settings on val."""
        if self._semantic:
            self._semantic.calibrate(self._resources, self._method_scope, run_val)

    def around(self, environment: Environment, writer: str = "", audit: bool = True) -> Any:
        """Return the environment behind the cache. A named `writer` first drops what it wrote in an earlier try."""
        settings, own, match = self._settings, self._resources.retrieval.folder, None
        if self._semantic:
            match, self.report = self._semantic.matcher(self._resources, self._method_scope)
        corpus = StoredCorpus(own.corpus)
        return resolve("envs.cache.environment.CachedEnvironment")(
            environment,
            Path(settings.path) if settings.path else own.cache,
            self._scope,
            lambda passage: passage in corpus.sharing("id", passage),
            match,
            audit and settings.audit,
            f"{own.path}/{writer}" if writer and settings.path else writer,
            settings.rewritten,
            self._config.executor.question_passages,
        )

    @property
    def _method_scope(self) -> str:
        return digest([self._scope, self._config.method.model_dump()])

    @cached_property
    def _scope(self) -> str:
        """A hash of all that a step's answer depends on, but for the passages. Stored entries are found by it."""
        config, models, sifting = self._config, self._resources.models.folder, []
        if sieve := config.method.sieve:
            node = config.sieves[sieve]
            sifting = [node | {"_target_": released_name(node["_target_"])}, folder_hashes(models.model(sieve))]
        settings = config.model_dump()["executor"]
        idle = {"model", "sft", "check_steps", "composer_questions", "keep_last"}
        idle |= {key for key in ("question_passages", "compare") if not settings[key]}
        idle |= {"chat"} if config.executor.chat == Chat() else set()
        settings = {key: value for key, value in settings.items() if key not in idle}
        del settings["prompts"]["pooled"]
        nodes = [released_node(config.engine), released_node(config.retriever)]
        named = self._resources.models.named.get("executor")
        nodes += [{"hub": named}] if named and not Path(named).is_dir() else []
        folders = [
            Path(named or models.model("executor")),
            *([models.model("controller")] if config.controller else []),
        ]
        folders += [Path(value) for key, value in flatten(nodes) if key.endswith(".model") and isinstance(value, str)]
        headers = (
            read_versioned(path, FORMAT)
            for path in sorted(self._resources.retrieval.folder.index.glob("**/index.json"))
        )
        analyzers = [header["analyzer"] for header in headers if "analyzer" in header]
        contents = list(map(folder_hashes, folders))
        precision = self._resources.engines.precision_setting
        executor = digest([settings, nodes, plugin_hashes(nodes), precision, contents, *analyzers], 64)
        return digest([executor, sifting, plugin_hashes(sifting[:1])], 64)


def folder_hashes(folder: Path) -> dict[str, str]:
    """Return the hash of each file in a model's folder, but for its card. A name on the hub has none."""
    files = (path for path in sorted(folder.glob("*")) if path.is_file() and path.name not in CARD_FILES)
    return {path.name: file_sha256(path) for path in files}
