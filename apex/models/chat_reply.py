"""Reads the reply of an OpenAI-style chat server, and separates the model's answer from its reasoning."""

import json
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from apex.core.chat import ANSWER_START, split_thought

_THINK_LESS = "raise the engine's reasoning_tokens, or turn thinking off"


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
    reasoned: bool


def parse_reply(body: bytes) -> ChatReply:
    """Parse the body of a chat completion. Any other body raises whichever error reading it as one causes."""
    found = json.loads(body)
    choice, usage = found["choices"][0], found.get("usage") or {}
    message = choice["message"]
    if isinstance(parts := message.get("content"), list):  # Mistral's API gives a thought as a part of its own.
        texts = (part["text"] for part in parts if part["type"] == "text")
        message |= {"content": "".join(texts), "reasoning": any(part["type"] == "thinking" for part in parts)}
    thought, text = split_thought(message.get("content") or "")
    counted = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    reasoned = bool(thought or counted or message.get("reasoning_content") or message.get("reasoning"))
    tokens = (choice.get("logprobs") or {}).get("content") or []
    logprobs = tuple(float(token["logprob"]) for token in _after_thought(tokens))
    fault, finished = "" if text.strip() else _fault(choice, reasoned), choice.get("finish_reason") != "length"
    return ChatReply(text.strip(), logprobs, int(usage.get("total_tokens") or 0), finished, fault, reasoned)


def _after_thought(tokens: list[dict[str, Any]]) -> list[dict[str, Any]]:
    pieces = [str(token.get("token", "")) for token in tokens]
    start = max((mark.end() for mark in ANSWER_START.finditer("".join(pieces))), default=-1)
    ends = accumulate(map(len, pieces))
    return [token for token, end in zip(tokens, ends, strict=True) if end > start]


def _fault(choice: dict[str, Any], reasoned: bool) -> str:
    message, reason = choice["message"], choice.get("finish_reason")
    if reason == "length":
        return f"the model ran out of tokens {'while reasoning' if reasoned else 'before it answered'}; {_THINK_LESS}"
    if reason == "content_filter" or message.get("refusal"):
        return "the model or its content filter refused; use another model, or leave that question out"
    if message.get("tool_calls"):
        return "the model called a tool; take tools out of request"
    if reasoned:
        return f"the reply holds only reasoning; check the server's reasoning parser, {_THINK_LESS}"
    if message.get("content") is None or reason not in ("stop", "eos", "eos_token"):
        return f"the reply has no content; check the server's log, {_THINK_LESS}"
    return ""
