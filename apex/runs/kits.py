"""What a run hands an answering method: its models, and an environment with the method's sieve and the cache."""

import logging
import os
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, cast

from apex.agents import Decider, Kit, Method, Planner, Sifted
from apex.core import Corpus, Environment, ScoringEngine
from apex.core.errors import InputError, require
from apex.core.hashing import digest, file_sha256
from apex.runs.compose import flatten
from apex.runs.folder import RunFolder
from apex.runs.parts import Parts
from apex.runs.schema import Config
from apex.runs.targets import factory, plugin_hashes, resolve

log = logging.getLogger(__name__)


class Kits:
    def __init__(self, config: Config, parts: Parts) -> None:
        self._config, self._parts = config, parts
        self._decider = cache(self._load_decider)

    def check(self, name: str, method: Method, sieve: str | None) -> None:
        config, uses = self._config, getattr(method, "uses", ())
        recipe = f"experiment={name}" if name in ("corag", "deft") else "experiment=stepwise"
        require("stepper" not in uses or config.stepwise, f"{name} needs a stepwise planner; train with {recipe}")
        require("decider" not in uses or config.decider, f"{name} needs a decision model; train with experiment=deft")
        require("prm" not in uses or config.prm, f"{name} needs a process reward model; train with experiment=pro_step")
        require(
            "planner" not in uses or not config.stepwise,
            f"{name} needs a planner that writes whole plans, and this one asks step by step; leave method out",
        )
        taught = {*(config.stepwise.lessons if config.stepwise else ()), *(["answer"] if config.chains else ())}
        if untaught := [lesson for lesson in getattr(method, "lessons", ()) if lesson not in taught]:
            raise InputError(f"{name} needs a planner that was taught `{untaught[0]}`; train with {recipe}")
        known = ", ".join(config.sieves) or "none"
        require(sieve is None or sieve in config.sieves, f"{name} needs the sieve {sieve}, and the run has: {known}")

    def check_cache(self, trains_decider: bool) -> None:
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

    def kit(self, environment: Environment, role: str = "planner") -> Kit:
        """`role` is the model that plans."""
        parts = self._parts
        return Kit(
            environment,
            partial(parts.trained_planner, role),
            stepper=partial(parts.trained_stepper, role),
            decider=lambda: self._decider(parts.trained("decider")),
            replanner=partial(self._replanner, role),
            prm=cache(parts.trained_prm),
            seed=self._config.seed,
        )

    def sifted(self, environment: Environment, sieve: str | None) -> Environment:
        return Sifted(environment, sieve) if sieve else environment

    def cached(self, environment: Environment, sieve: str | None, writer: str = "", audit: bool = True) -> Any:
        """The environment behind the cache, if the config has one."""
        if not (settings := self._config.cache):
            return environment
        match = None
        if semantic := settings.semantic:
            encoder, judge = factory("cache.semantic.encoder", semantic.encoder)(), self._decider(self._judge_folder())
            match = resolve("envs.cache.SemanticMatch")(encoder, judge, semantic.nearest, semantic.threshold)
        own = self._parts.own
        path, corpus = Path(settings.path) if settings.path else own.cache, Corpus(own.corpus)
        sifting = [self._config.sieves[sieve], _contents(self._parts.models.model(sieve))] if sieve else []
        return resolve("envs.cache.CachedEnvironment")(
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
        settings = config.model_dump()["executor"]
        settings = {key: v for key, v in settings.items() if key not in ("model", "sft", "check_steps")}
        nodes = [config.engine, config.retriever]
        folders = [models.model("executor"), *([models.model("controller")] if config.controller else [])]
        folders += [Path(value) for key, value in flatten(nodes) if key.endswith(".model") and isinstance(value, str)]
        return digest(
            [settings, nodes, plugin_hashes(nodes), config.runtime.precision, list(map(_contents, folders))], 64
        )

    def _judge_folder(self) -> Path:
        given = self._config.cache.semantic.decider if self._config.cache and self._config.cache.semantic else None
        source = RunFolder(Path(given)) if given else self._parts.models
        return source.path if given and not source.exists else source.model("decider")

    def _load_decider(self, folder: Path) -> Decider:
        return Decider.load(cast(ScoringEngine, self._parts.small_engine(str(folder))), folder)

    def _replanner(self, role: str) -> tuple[Planner, str]:
        return self._parts.trained_planner("replanner" if self._has_replanner else role), self._config.replanner.prompt

    @cached_property
    def _has_replanner(self) -> bool:
        if not (has := self._parts.models.model("replanner").is_dir()):
            log.warning("this run was not trained with method=replan, so its planner rewrites plans untaught")
        return has


def _contents(folder: Path) -> dict[str, str]:
    """Empty for a name on the hub."""
    return {path.name: file_sha256(path) for path in sorted(folder.glob("*")) if path.is_file()}
