"""Deciding which routes a folder and its overrides give, and what each override is for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from apex import __version__
from apex.config.overrides import key_of, within
from apex.config.plugins import resolve
from apex.config.scope import acts_in_ask, acts_in_environment, only_scores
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
    if folder and not folder.model("planner").is_dir():
        add_retrieve(server, open_index(folder.path, overrides, config_dir))
        return server

    reads_corpus = {"data"} if "data.corpus" in map(key_of, overrides) else set()  # That option may map its fields.
    scoring = [
        text for text in overrides if not folder or (only_scores(key_of(text)) and key_of(text) not in reads_corpus)
    ]
    asking = [text for text in overrides if text not in scoring]
    shared = [text for text in asking if acts_in_environment(key_of(text)) and acts_in_ask(key_of(text))]

    @cache
    def environment() -> ReplyEnvironment:
        return closing.enter_context(load_environment(folder and folder.path, [*shared, *scoring], config_dir))

    thread = ThreadPoolExecutor(1)
    if folder:
        answerer = cache(partial(Answerer, folder.path, asking, config_dir, closing))
        only_searches = not folder.is_export and all(within(key_of(text), ("retriever", TRUST)) for text in asking)
        add_retrieve(server, open_index(folder.path, asking, config_dir) if only_searches else answerer().retriever())
        add_ask(server, answerer, thread)
    if scoring or not folder:
        environment()
    add_score(server, environment, thread)
    return server
