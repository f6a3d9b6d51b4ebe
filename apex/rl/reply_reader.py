"""The planner's prompts and parser, for replies that another trainer has sampled."""

from collections.abc import Sequence

from apex.agents import PlannerSettings
from apex.agents.plan_format import PlanFormat, PlanParser
from apex.core import Episode, Turn
from apex.core.chat import before_stop, split_thought
from apex.core.errors import require
from apex.models.text import TextCodec

_MOST_PLAN_TOKENS = 1024


class ReplyReader:
    """A planner without its weights. It renders prompts, and reads replies as `Planner` reads its own."""

    def __init__(self, model: str, settings: PlannerSettings, parser: PlanParser | None = None) -> None:
        self.model = model
        self.settings = settings
        self._codec = TextCodec.load(model)
        self._format = PlanFormat.for_vocabulary(self._codec, settings.max_steps, parser)

    def prompt(self, question: str) -> str | list[dict[str, str]]:
        """Return a question's prompt: messages for a chat model, and else text."""
        return self._codec.as_trainer_prompt(self.settings.render(question))

    def prompt_tokens(self, questions: Sequence[str]) -> int:
        """Return the tokens of the longest of these questions' prompts."""
        return max(map(len, self._codec.prompts(list(map(self.settings.render, questions)))), default=0)

    def episode(self, question: str, reply: str, cut_off: bool) -> Episode:
        """Return the episode of a reply. One that was cut off, or is too long to run, is no plan."""
        require(isinstance(reply, str), f"a reply must be text, and not a {type(reply).__name__}")
        reply, stopped = before_stop(reply, self.settings.chat.stop)
        thought, text = split_thought(reply)
        is_whole = (stopped or not cut_off) and self._tokens(text) <= max(
            _MOST_PLAN_TOKENS, self.settings.max_new_tokens
        )
        return Episode(
            question, self._format.parse(text.strip(), question) if is_whole else None, thought + text.strip()
        )

    def is_cut_off(self, reply: str, token_ids: Sequence[int]) -> bool:
        """Whether a reply's ids lack a stop token. Ids of another tokenizer than the planner's tell nothing."""
        if not token_ids or max(token_ids) >= len(self._codec.tokenizer):
            return False
        ours = self._codec.completion(Turn("", (), tuple(token_ids)))
        return not ours.finished and ours.text == split_thought(reply)[1].strip()

    def fills_limit(self, reply: str) -> bool:
        """Whether a reply has so many tokens that `max_new_tokens` leaves no room for its stop token."""
        return self._tokens(reply) > self.settings.max_new_tokens

    def _tokens(self, text: str) -> int:
        """Count a reply's tokens with its stop token, as far as is needed to see that they are too many."""
        return len(self._codec.targets([text[: 100 * max(_MOST_PLAN_TOKENS, self.settings.max_new_tokens)]])[0])
