"""Reads the reply of an OpenAI-style chat server, and separates the model's answer from its reasoning."""

import json
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

_THINK, _END_THINK = "<think>", "</think>"
_THINK_LESS = "raise request.max_tokens, as in +engine.request.max_tokens=2048, or turn thinking off"


@dataclass(frozen=True)
class ChatReply:
    """The answer in one chat completion, without the model's reasoning."""

    text: str
    logprobs: tuple[float, ...]
    tokens: int
    """The number of tokens in the prompt and the reply together, reasoning included."""
    finished: bool
    fault: str
    """Why there is no answer, and the fix. It is empty for an answer, and for a model that chose to say nothing."""


def parse_reply(body: bytes) -> ChatReply:
    """Parse the body of a chat completion. Any other body raises whichever error reading it as one causes."""
    found = json.loads(body)
    choice, usage = found["choices"][0], found.get("usage") or {}
    content = choice["message"].get("content")
    text = (content or "").strip()
    tokens = (choice.get("logprobs") or {}).get("content") or []
    if _END_THINK in text:  # A chat template may have opened the thought, so that the reply only closes it.
        text = text.rpartition(_END_THINK)[2].strip()
    if text.startswith(_THINK):
        text = ""
    logprobs = tuple(float(token["logprob"]) for token in _after_thought(tokens))
    fault = "" if text else _fault(choice, usage)
    return ChatReply(
        text, logprobs, int(usage.get("total_tokens") or 0), choice.get("finish_reason") != "length", fault
    )


def _after_thought(tokens: list[dict[str, Any]]) -> list[dict[str, Any]]:
    pieces = [str(token.get("token", "")) for token in tokens]
    before, mark, _ = "".join(pieces).rpartition(_END_THINK)
    ends = accumulate(map(len, pieces))
    return [token for token, end in zip(tokens, ends, strict=True) if not mark or end > len(before + mark)]


def _fault(choice: dict[str, Any], usage: dict[str, Any]) -> str:
    message, reason = choice["message"], choice.get("finish_reason")
    content = message.get("content")
    counted = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    thoughts = (content, message.get("reasoning_content"), message.get("reasoning"))
    reasoned = counted or any(str(thought or "").strip() for thought in thoughts)
    if reason == "length":
        return f"the model ran out of tokens {'while reasoning' if reasoned else 'before it answered'}; {_THINK_LESS}"
    if reason == "content_filter" or message.get("refusal"):
        return "the model or its content filter refused; use another model, or leave that question out"
    if message.get("tool_calls"):
        return "the model called a tool; take tools out of request"
    if reasoned:
        return f"the reply holds only reasoning; check the server's reasoning parser, {_THINK_LESS}"
    if content is None or reason not in ("stop", "eos", "eos_token"):
        return f"the reply has no content; check the server's log, {_THINK_LESS}"
    return ""
