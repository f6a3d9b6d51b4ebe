"""The executor's model as a reward term sees it."""

from collections.abc import Sequence
from typing import cast

from apex.agents.prompts import render_passages
from apex.agents.search import ExecutorSettings
from apex.core import Engine, Passage, Prompt, Sampling, ScoringEngine
from apex.core.errors import require


class PromptedModel:
    """An `ExecutorModel`: an engine under the executor's prompts and limits."""

    def __init__(self, engine: Engine, settings: ExecutorSettings) -> None:
        self._engine = engine
        self._settings = settings

    def reading_prompts(self, questions: Sequence[str], passages: Sequence[Sequence[Passage]]) -> list[str]:
        prompts = self._settings.prompts
        shown = render_passages(passages, self._engine, self._settings.max_passage_tokens, questions)
        return [
            (prompts.answer if texts else prompts.closed_book).format(step=question, passages="\n".join(texts))
            for question, (texts, _) in zip(questions, shown, strict=True)
        ]

    def generate(self, prompts: Sequence[str]) -> list[str]:
        sampling = Sampling(self._settings.max_new_tokens, stop=self._settings.chat.stop)
        return [reply.text for (reply,) in self._engine.generate(self._in_chat(prompts), sampling, "executor")]

    def log_likelihoods(self, prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
        fix = "use engine=torch or engine=vllm, or drop that term"
        require(hasattr(self._engine, "score"), f"a reward term needs log-probs, and this engine gives none; {fix}")
        scored = cast(ScoringEngine, self._engine).score(self._in_chat(prompts), replies)
        return [sum(reply.turn.logprobs) for reply in scored]

    def _in_chat(self, prompts: Sequence[str]) -> list[Prompt]:
        return [Prompt(prompt, self._settings.chat) for prompt in prompts]
