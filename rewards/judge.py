"""The reward from a language model that judges the final answer."""

from collections.abc import Sequence

from apex.core import Engine, Episode, Example, InputError, Need, Sampling, strict_match
from apex.core.batch_cache import BatchCache
from apex.core.errors import require
from apex.core.scoring import normalize


class Judge:
    """A term that gives 1 if a model takes the final answer to mean the same as the gold answer."""

    needs = frozenset({Need.ANSWER, Need.EXECUTION})

    def __init__(self, engine: Engine, prompt: str, max_new_tokens: int = 4) -> None:
        """`prompt` holds `{answer}` and `{gold}`, and may hold `{question}`. The reply's first word must be yes."""
        try:
            prompt.format(question="", answer="", gold="")
        except (LookupError, ValueError, AttributeError) as error:
            raise InputError("prompt may use only {question}, {answer} and {gold}") from error
        require("{answer}" in prompt and "{gold}" in prompt, "prompt must contain {answer} and {gold}")
        self._engine, self._prompt, self._sampling = engine, prompt, Sampling(max_new_tokens)
        self._verdicts: BatchCache[str, float] = BatchCache(100_000)

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        """Return 1 or 0 for each episode. An exact match and an empty answer are not sent to the model."""
        pairs = list(zip(examples, episodes, strict=True))
        scores = [strict_match(episode.answer, example.answers, example.scoring) for example, episode in pairs]
        asked = {
            i: self._prompt.format(question=example.question, answer=episode.answer, gold=" or ".join(example.answers))
            for i, (example, episode) in enumerate(pairs)
            if episode.answer and not scores[i]
        }
        verdicts = dict(zip(asked, self._verdicts.fetch(list(asked.values()), self._ask), strict=True))
        return [verdicts.get(i, score) for i, score in enumerate(scores)]

    def _ask(self, prompts: list[str]) -> list[float]:
        replies = self._engine.generate(prompts, self._sampling, "judge")
        return [float(normalize(reply.text).split()[:1] == ["yes"]) for (reply,) in replies]
