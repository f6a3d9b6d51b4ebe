"""Prompts as chat models take them, and the thoughts in their replies."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from apex.core.errors import require

THINK, END_THINK = "<think>", "</think>"
CHANNEL = "<|channel|>"
FINAL_CHANNEL = f"{CHANNEL}final<|message|>"
"""What gpt-oss writes before its answer. Its other channels hold its thought."""
MARKS = (THINK, END_THINK, CHANNEL, "<|message|>", "<|start|>", "<|end|>")
"""The tokens that set a thought apart from the answer, which a tokenizer may count as special."""
_FINAL = r"<\|channel\|>\s*final[^<]*(?:<\|constrain\|>[^<]*)?<\|message\|>"
_CHANNEL_FRAME = re.compile(r"<\|(?:start|channel|constrain)\|>[^<]*|<\|(?:message|end|return|call)\|>")
_BARE_CHANNELS = re.compile(r"\s*analysis(.*?)assistantfinal(.*)", re.DOTALL)
"""A reply in channels, as it reads once a server or another trainer has dropped its special tokens."""
ANSWER_START = re.compile(f"{END_THINK}|{_FINAL}|assistantfinal")


@dataclass(frozen=True)
class Shot:
    """One few-shot turn: a user's message, and the reply to it."""

    user: str
    assistant: str


@dataclass(frozen=True)
class Chat:
    """What surrounds an agent's prompts. A model with no chat template gets the messages as plain paragraphs."""

    system: str = ""
    examples: tuple[Shot, ...] = ()
    stop: tuple[str, ...] = ()
    """A reply ends at the first of these that stands outside its thought."""
    thinking: bool = False
    """Whether the chat template lets the model think before it replies, if the template has that choice."""
    template: dict[str, Any] = field(default_factory=dict, hash=False)
    """Further arguments of the chat template."""

    def __post_init__(self) -> None:
        require(all(self.stop), "stop must hold no empty text")

    @property
    def template_arguments(self) -> dict[str, Any]:
        """The chat template's arguments. Templates know the choice of thinking under two names."""
        return {"enable_thinking": self.thinking, "thinking": self.thinking} | self.template

    def messages(self, text: str) -> list[dict[str, str]]:
        """Return the conversation that ends in this user's message."""
        shots = [pair for shot in self.examples for pair in (("user", shot.user), ("assistant", shot.assistant))]
        turns = [("system", self.system)] * bool(self.system) + [*shots, ("user", text)]
        return [{"role": role, "content": content} for role, content in turns]


@dataclass(frozen=True)
class Segment:
    """A piece of a reply that the model is to go on with."""

    text: str
    ids: tuple[int, ...] = ()
    """The ids as they were sampled. If there are any, they are used, and the text is not tokenised."""
    inserted: bool = False
    """Whether it comes from outside the model, as a search result does."""


class Prompt(str):
    """A user's message, with the chat around it and the reply so far. Engines take one wherever they take text."""

    chat: Chat
    reply: tuple[Segment, ...]

    def __new__(cls, text: str, chat: Chat = Chat(), reply: Sequence[Segment] = ()) -> "Prompt":
        prompt = super().__new__(cls, text)
        prompt.chat, prompt.reply = chat, tuple(reply)
        return prompt

    @classmethod
    def of(cls, text: str) -> "Prompt":
        """Return the text as a prompt, with the default chat unless it is a prompt already."""
        return text if isinstance(text, Prompt) else cls(text)

    def then(self, *segments: Segment) -> "Prompt":
        """Return the prompt with these segments added to its reply."""
        return Prompt(self, self.chat, (*self.reply, *segments))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str) or not super().__eq__(other):
            return False
        return (self.chat, self.reply) == (Prompt.of(other).chat, Prompt.of(other).reply)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((str(self), self.reply)) if self.reply else super().__hash__()


def without_channels(reply: str) -> str:
    """Return a reply in channels as any other model's: a thought in its tags, if it has one, and the final channel."""
    if bare := _BARE_CHANNELS.fullmatch(reply):
        return f"{THINK}{bare[1]}{END_THINK}{bare[2]}"
    if CHANNEL not in reply:  # It may go on with a reply that is in the final channel already.
        return reply.partition("<|end|>")[0]
    before, *final = re.split(_FINAL, reply, maxsplit=1)
    thought = _CHANNEL_FRAME.sub("", before)
    answer = _CHANNEL_FRAME.split(final[0])[0] if final else ""
    return f"{THINK}{thought}{END_THINK if final else ''}{answer}" if thought.strip() else answer


def split_thought(reply: str, opened: bool = False) -> tuple[str, str]:
    """Return a reply's thought, with its tags, and the rest. `opened` says that the prompt began a thought."""
    reply = without_channels(reply)
    thought, mark, rest = reply.rpartition(END_THINK)
    unclosed = rest.lstrip().startswith(THINK) or (opened and not mark)
    return (reply, "") if unclosed else (thought + mark, rest)


def before_stop(reply: str, stop: Sequence[str], opened: bool = False) -> tuple[str, bool]:
    """Return a reply up to its first stop string, and whether it has one.

    One inside a thought does not count, nor does white space at the start or after a thought.
    """
    if not stop:
        return reply, False
    thought = rf".*?(?:{END_THINK}\s*|\Z)"
    skipped = rf"\A{thought}" if opened else r"\A\s+"
    marks = re.finditer(rf"{skipped}|{THINK}{thought}|({'|'.join(map(re.escape, stop))})", reply, re.DOTALL)
    first = next((mark for mark in marks if mark[1]), None)
    return (reply[: first.start()], True) if first else (reply, False)
