"""Asking questions of a finished run."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from apex.agents import MethodContext
from apex.agents.sieves import sifted
from apex.analysis.support import with_support
from apex.config.compose import compose
from apex.config.overrides import key_of, reading_files, within
from apex.config.schema import validate
from apex.config.targets import factory
from apex.core import Episode, Retriever
from apex.core.errors import require
from apex.models.entailment import EntailmentModel
from apex.runs.caching import Caching
from apex.runs.corpus_cache import cached_index
from apex.runs.data import check_length, file_reader
from apex.runs.device import batch_questions
from apex.runs.export_folder import open_folder
from apex.runs.folder import RunFolder
from apex.runs.method_context import check_method, method_context
from apex.runs.resources import RunResources
from apex.runs.stored import amended, open_stored
from apex.runs.writable import WritingCheck


class Answerer:
    """A finished run's method with its models, which load at the first question and stay until `closing` ends.

    The folder of an evaluation answers with that evaluation's settings, corpus and models.
    """

    def __init__(self, run: Path, overrides: Sequence[str], config_dir: Path | None, closing: ExitStack) -> None:
        """Check the overrides, and index the corpus that they may name."""
        folder = open_folder(run)
        stored, models = open_stored(folder, overrides, config_dir, "ask")
        of_data = [text for text in overrides if within(key_of(text), ["data"])]
        others = ["runtime=inline", *(text for text in overrides if text not in of_data)]
        values = amended(stored, folder, others, config_dir, ("data", "evaluation", "logging"))
        self._config = config = validate(values)
        self._method = factory("method.agent", config.method.agent)()
        require(not self._method.needs_gold_plans, f"method={config.method.name} needs a gold plan; choose another")
        self._resources = resources = RunResources(config, models.run or folder, folder, closing, models.named)
        check_method(config.method.name, self._method, config.method.sieve, config, resources)
        self._writing = WritingCheck(config, resources)
        if of_data:
            values["data"] = compose(reading_files(of_data), config_dir)["data"]
            corpus = values["data"].get("corpus")
            require(corpus, f"{key_of(of_data[0])} acts on data.corpus; give that too")
            require(not resources.retrieval.own_passages, "data.corpus is not searched by a server; add retriever=bm25")
            found = file_reader(values).read_corpus(corpus)
            resources.retrieval.folder = (
                RunFolder(found.index.parent) if found.index else cached_index(found.passages, found.sha256, values)
            )
        elif folder.is_export:
            fix = "add data.corpus=PATH, a folder of documents or a file of passages"
            require(resources.retrieval.own_passages, f"{run} is an export, which has no corpus; {fix}")
            resources.retrieval.folder = cached_index((), "", values)
        self._caching = Caching(config.cache, config, resources) if config.cache else None
        if self._caching:
            self._caching.check()
        name, runtime = config.support_model, config.runtime
        self._judge = EntailmentModel(name, runtime.device, runtime.precision) if name else None

    @cached_property
    def _context(self) -> MethodContext:
        self._resources.engines.choose_precision()
        environment = sifted(self._resources.environment(), self._config.method.sieve)
        environment = self._caching.around(environment, audit=False) if self._caching else environment
        return method_context(self._resources, environment, self._config.seed)

    def retriever(self) -> Retriever:
        """Open a retriever over the corpus that it answers from."""
        return self._resources.retrieval.open()

    def check(self, questions: Sequence[str]) -> None:
        """Refuse a question that is empty, too long, or in letters that its models lack."""
        check_questions(questions)
        self._writing.questions(_named(questions))

    def __call__(self, questions: Sequence[str]) -> list[Episode]:
        """Answer the questions, a batch at a time."""
        self.check(questions)
        context, size = self._context, batch_questions(self._config)
        episodes: list[Episode] = []
        for start in range(0, len(questions), size):
            episodes += self._method.answer(questions[start : start + size], context)
        return with_support(episodes, self._judge) if self._judge else episodes


def check_questions(questions: Sequence[str]) -> None:
    """Refuse a question that is empty or too long, before any model loads."""
    for name, question in _named(questions):
        require(isinstance(question, str) and question.strip(), f"{name} is empty, or is not text; write one")
        check_length(question, name)


def _named(questions: Sequence[str]) -> list[tuple[str, str]]:
    """Return each question after what a message calls it."""
    return [(f"question {n}" if len(questions) > 1 else "the question", text) for n, text in enumerate(questions, 1)]
