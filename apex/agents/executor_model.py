"""The executor's model as a reward term sees it."""

from collections.abc import Sequence
from typing import cast

from apex.agents.prompts import render_passages
from apex.agents.search import ExecutorSettings
from apex.core import Completion, Engine, Passage, Prompt, Sampling, ScoringEngine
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
        return [reply.text for (reply,) in self._engine.generate(self.in_chat(prompts), sampling, "executor")]

    def log_likelihoods(self, prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
        return [sum(reply.turn.logprobs) for reply in self.score(prompts, replies)]

    def score(self, prompts: Sequence[str], replies: Sequence[str]) -> list[Completion]:
        """Return each reply with the log-probs that the model gives its tokens."""
        if not prompts:
            return []
        fix = "use engine=torch or vllm, or drop the term or the keep_last that needs them"
        require(hasattr(self._engine, "score"), f"this engine gives no log-probs; {fix}")
        return cast(ScoringEngine, self._engine).score(self.in_chat(prompts), replies)

    def in_chat(self, prompts: Sequence[str]) -> list[Prompt]:
        """Return the prompts with the executor's system prompt and examples."""
        return [Prompt(prompt, self._settings.chat) for prompt in prompts]
