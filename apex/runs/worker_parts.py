"""The functions that build an executor and a retriever, in whichever process uses them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from apex.agents import ExecutorSettings, SearchExecutor
from apex.agents.controller import LearnedController
from apex.cluster.engines import EngineMaker
from apex.config.targets import Factory
from apex.core import Retriever, Sieve
from apex.io.corpus import StoredCorpus
from apex.runs.folder import RunFolder


def load_executor(
    engine: EngineMaker,
    folder: str,
    settings: ExecutorSettings,
    controller: LearnedController | None,
    sieves: Callable[[str], Sieve],
) -> SearchExecutor:
    """Build an executor over the model in `folder`."""
    return SearchExecutor(engine(folder), settings, controller, sieves)


def load_sieve(engine: EngineMaker, sieves: Mapping[str, tuple[Factory, str]], name: str) -> Sieve:
    """Build a sieve, with those of `engine` and `folder` that it takes, both of `models/NAME`."""
    node, folder = sieves[name]
    offered: dict[str, Callable[[], object]] = {"engine": partial(engine, folder), "folder": partial(Path, folder)}
    sieve: Sieve = node(**{key: new() for key, new in offered.items() if node.takes(key)})
    return sieve


@dataclass
class Retrieval:
    """A run's retriever, not yet built, with the folder that holds its corpus and its index."""

    new: Factory
    folder: RunFolder

    def __post_init__(self) -> None:
        self.own_passages: bool = getattr(self.new(), "own_passages", False)
        """Whether it searches passages of its own, as a server does, and not the corpus."""

    def open(self) -> Retriever:
        """Build the retriever, and open it."""
        retriever: Retriever = self.new()
        retriever.open(StoredCorpus(self.folder.corpus), self.folder.index)
        return retriever
