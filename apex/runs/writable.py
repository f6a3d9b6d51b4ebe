"""Refusing data that is mostly in letters which a model's tokenizer lacks."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice

from apex.config.schema import Config
from apex.config.targets import factory
from apex.core import InputError, Splits
from apex.models.spelling import Spelling, is_mostly
from apex.models.text import TextCodec
from apex.runs.models import starting_model
from apex.runs.resources import RunResources

_CORPUS_SAMPLE = 200
_PASSAGE_CHARACTERS = 2000


class WritingCheck:
    """A check that a run's planner and executor can write its data. Their tokenizers load only if there is a doubt."""

    def __init__(self, config: Config, resources: RunResources) -> None:
        self._config, self._resources = config, resources

    def questions(self, questions: Iterable[tuple[str, str]]) -> None:
        """Refuse the first of these questions, each given after its place, that a model cannot write."""
        for place, question in questions:
            self._require(question, f"{place}: most of {question[:60]!r} is")

    def data(self, splits: Splits) -> None:
        """Refuse any question that a model cannot write, and a corpus whose first passages are mostly such text."""
        examples = chain(splits.train, splits.val, *splits.evals.values())
        self.questions((e.place or f"the question {e.id[:60]!r}", e.question) for e in examples)
        name = next((source.name for source in splits.sources if source.role == "corpus"), "the data")
        sample = " ".join(passage.text[:_PASSAGE_CHARACTERS] for passage in islice(splits.corpus, _CORPUS_SAMPLE))
        self._require(sample, f"{name}: its passages are mostly")

    def _require(self, text: str, subject: str) -> None:
        if not is_mostly(text, lambda letter: not letter.isascii()):
            return
        for role, model, spelling in self._spellings:
            if is_mostly(text, spelling.lacks):
                raise InputError(
                    f"{subject} in letters that the tokenizer of {model} cannot write; "
                    f"set {role}.model to a model for that language, such as Qwen/Qwen2.5-0.5B-Instruct"
                )

    @cached_property
    def _spellings(self) -> list[tuple[str, str, Spelling]]:
        return [(role, model, TextCodec.load(model).spelling) for role, model in self._models()]

    def _models(self) -> Iterator[tuple[str, str]]:
        """Yield each role with the model that has it now. A server's tokenizer is its own affair."""
        resources, engines = self._resources, {"planner": self._resources.engines.planner}
        if getattr(factory("method.agent", self._config.method.agent)(), "uses_executor", True):
            engines["executor"] = resources.engines.executor
        for role, engine in engines.items():
            if engine.runs_our_weights and (
                role in resources.models.named or resources.models.folder.model(role).is_dir()
            ):
                yield role, str(resources.trained(role))
            elif engine.runs_our_weights:
                yield role, starting_model(getattr(self._config, role).model, role)
