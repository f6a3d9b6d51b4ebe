"""The functions that build an executor and a retriever, in whichever process uses them."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from apex.agents import ExecutorSettings, SearchExecutor
from apex.agents.controller import LearnedController
from apex.cluster.engines import EngineMaker
from apex.config.targets import Factory
from apex.core import Retriever, Sieve
from apex.io.corpus import StoredCorpus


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


def open_retriever(new: Factory, corpus: Path, index: Path) -> Retriever:
    """Build a retriever, and open it over a stored corpus and its index."""
    retriever: Retriever = new()
    retriever.open(StoredCorpus(corpus), index)
    return retriever
