"""Writes the requests for an OpenAI-style chat server, in the form that the server turns out to take."""

import logging
import re
from itertools import groupby
from typing import Any

from apex.core import Prompt, Sampling

log = logging.getLogger(__name__)
_OPTIONAL = ("chat_template_kwargs", "temperature", "stop", "seed")
"""The fields that a request can do without. OpenAI's reasoning models refuse the first three."""
_LIMITS = ("max_tokens", "max_completion_tokens")


class ChatRequests:
    """A writer of request bodies, which remembers the fields that the server has refused, and whether it reasons."""

    def __init__(self, model: str, reasoning_tokens: int, fields: dict[str, Any]) -> None:
        """`fields` are added to every request, and those that are None are taken out."""
        self._model, self._reasoning_tokens, self._fields = model, reasoning_tokens, fields
        self._refused: set[str] = set()
        self.reasons = False
        """Whether the model has been seen to reason. It then gets room for that, and no stop strings."""

    def body(self, prompt: Prompt, sampling: Sampling, seed: int) -> dict[str, Any]:
        """Return the body of the request for one sample."""
        reasons, limit = self.reasons or prompt.chat.thinking, _LIMITS["max_tokens" in self._refused]
        body = {
            "model": self._model,
            "messages": _messages(prompt),
            "temperature": sampling.temperature,
            "seed": seed,
            "stop": None if reasons else list(sampling.stop) or None,  # A server would apply them to the thought too.
            "chat_template_kwargs": prompt.chat.template_arguments,
        }
        if all(self._fields.get(name) is None for name in _LIMITS):
            body[limit] = sampling.max_new_tokens + reasons * self._reasoning_tokens
        kept = {name: value for name, value in body.items() if name not in self._refused}
        return {name: value for name, value in (kept | self._fields).items() if value is not None}

    def learn(self, body: dict[str, Any], refusal: str) -> bool:
        """Note the field of ours that a refusal names, and return whether there is one."""
        names = [*_OPTIONAL, *["max_tokens"] * ("max_completion_tokens" in refusal)]
        named = [name for name in names if name in body.keys() - self._fields and re.search(rf"\b{name}\b", refusal)]
        if "temperature" in named[-1:] and "temperature" not in self._refused:
            log.warning("%s takes no temperature, so its replies are sampled and not greedy", self._model)
        self._refused.update(named[-1:])
        return bool(named)


def _messages(prompt: Prompt) -> list[dict[str, str]]:
    """Return the chat with its reply so far. Few servers go on with a reply, so what was inserted is the user's."""
    messages = prompt.chat.messages(prompt)
    for inserted, segments in groupby(prompt.reply, key=lambda segment: segment.inserted):
        role, text = "user" if inserted else "assistant", "".join(segment.text for segment in segments)
        text = messages.pop()["content"] + "\n" + text if messages[-1]["role"] == role else text
        messages.append({"role": role, "content": text.strip()})
    return messages + [{"role": "user", "content": "Go on."}] * (messages[-1]["role"] != "user")
