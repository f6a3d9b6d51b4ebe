"""Deciding which routes a folder and its overrides give, and what each override is for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from apex import __version__
from apex.config.overrides import key_of, within
from apex.config.plugins import resolve
from apex.config.scope import acts_in_ask, acts_in_environment, only_scores, refuse_idle
from apex.config.trust import TRUST
from apex.core import Retriever
from apex.io import endpoint
from apex.io.server import Limits, Server
from apex.rl.replies import ReplyEnvironment
from apex.runs.answerer import Answerer
from apex.runs.export_folder import open_folder
from apex.runs.indexing import open_index
from apex.runs.open_environment import load_environment
from apex.serving.routes import add_ask, add_score

_CORPORA = ("data.corpus", "retriever.url", "retriever.first.url")


def open_server(
    name: Path | None, overrides: Sequence[str], config_dir: Path | None, limits: Limits, closing: ExitStack
) -> Server:
    """Return the server of an index, a run or an export or, with no folder, of the reward that the overrides give.

    A route is opened here if an override is meant for it, and else at its first request. So a run whose data is gone
    still answers, and one with a method of its own still searches.
    """
    server = Server(limits, endpoint.secret(endpoint.TOKEN_VARIABLE), __version__)
    add_retrieve: Callable[[Server, Retriever], None] = resolve("envs.retrieval.route.add_retrieve")
    folder = open_folder(name) if name else None
    if folder and not folder.exists:  # It is an index, or is refused.
        add_retrieve(server, open_index(folder.path, overrides, config_dir))
        return server
    asking, scoring, only_scoring = _shares(overrides) if folder else ([], list(overrides), True)

    @cache
    def environment() -> ReplyEnvironment:
        return closing.enter_context(load_environment(folder.path if folder else None, scoring, config_dir))

    thread = ThreadPoolExecutor(1)
    has_corpus = folder and (not folder.is_export or any(within(key_of(text), _CORPORA) for text in asking))
    if folder and (has_corpus or not only_scoring):
        answerer = cache(partial(Answerer, folder.path, asking, config_dir, closing))
        only_searches = not folder.is_export and all(within(key_of(text), ("retriever", TRUST)) for text in asking)
        add_retrieve(server, open_index(folder.path, asking, config_dir) if only_searches else answerer().retriever())
        add_ask(server, answerer, thread)
    if only_scoring:
        refuse_idle(scoring, "environment")
        environment()
    add_score(server, environment, thread)
    return server


def _shares(overrides: Sequence[str]) -> tuple[list[str], list[str], bool]:
    """Return the overrides for asking, those for scoring, and whether any is for scoring alone.

    A corpus is for scoring only together with questions, since the run's own have their evidence in the run's own.
    """
    keys = set(map(key_of, overrides))
    has_corpus = "data.corpus" in keys
    has_questions = bool(keys & {"data.train", "data.val", "data.eval"}) or not has_corpus

    def is_for_asking(key: str) -> bool:
        return has_corpus and acts_in_ask(key) if within(key, ["data"]) else not only_scores(key)

    def is_for_scoring(key: str) -> bool:
        if within(key, ["data"]):
            return has_questions or not acts_in_ask(key)
        return acts_in_environment(key)

    asking = [text for text in overrides if is_for_asking(key_of(text))]
    return asking, [text for text in overrides if is_for_scoring(key_of(text))], len(asking) < len(overrides)
