"""Keeping keys and tokens out of stored configs, printed configs and error messages."""

import re
from typing import Any

from apex.core.hashing import digest

HIDDEN = re.compile(r"<hidden [0-9a-f]{8}>")
"""What stands in a secret's place. Its digits come from a hash, so that a changed value is still noticed."""
_SECRET_KEY = re.compile(r"(?i)token|authorization|.*(api.?key|(hf|api|access|auth).?token|secret|password)")
_PLAIN_FIELDS = frozenset({"stop", "reasoning_effort", "response_format", "chat_template_kwargs", "service_tier"})
"""The fields of a request that are known to hold no key. A server may take its key in any other."""
_PLACE = re.compile(r"^[/~]|://")
_PROMPT_KEYS = frozenset({"prompt", "prompts", "chat"})
"""A prompt is kept whatever it holds, as `/no_think` shows."""
_URL_SECRETS = re.compile(r"(?<=[?#]).+|(?<=://)[^/?#]+(?=@)", re.DOTALL)


def redacted(value: Any, path: tuple[str, ...] = ()) -> Any:
    """Hide the secrets in config values: a URL's query and password, a `request`'s texts, and keys like `api_key`.

    `path` is where `value` stands in the config.
    """
    if isinstance(value, dict):
        return {key: redacted(inner, (*path, str(key))) for key, inner in value.items()}
    if isinstance(value, list):
        return [redacted(inner, path) for inner in value]
    if not path or value is None or isinstance(value, bool):
        return value
    in_request = "request" in path and _PLAIN_FIELDS.isdisjoint(path) and isinstance(value, str)
    if in_request or _SECRET_KEY.fullmatch(path[-1]):
        return hidden(str(value))
    is_url = path[-1].endswith("url") and isinstance(value, str)
    return _URL_SECRETS.sub(lambda found: hidden(found[0]), value) if is_url else value


def portable(values: dict[str, Any]) -> dict[str, Any]:
    """Return config values with each path and address hidden too. A command that needs one asks for it."""

    def without_places(path: tuple[str, ...], value: Any) -> Any:
        if isinstance(value, dict):
            return {key: None if key == "adopt" else without_places((*path, key), v) for key, v in value.items()}
        if isinstance(value, list):
            return [without_places(path, inner) for inner in value]
        is_place = isinstance(value, str) and (path[-1].endswith("url") or _PLACE.search(value))
        return hidden(value) if is_place and _PROMPT_KEYS.isdisjoint(path) else value

    return dict(without_places((), redacted(values)))


def redacted_override(text: str) -> str:
    """Return an override with its secrets hidden."""
    key, equals, value = text.partition("=")
    if not equals or "?" in key:  # It is no override, and may be a bare URL.
        return str(redacted(text, ("url",)))
    if value.startswith(("{", "[{")) and re.search(r"(?i)request|url|key|token|secret|password|authorization", text):
        return f"{key}={hidden(value)}"
    return f"{key}={redacted(value, tuple(key.lstrip('+~').split('.')))}"


def hidden(secret: str) -> str:
    """Return what stands in a secret's place."""
    return secret if HIDDEN.fullmatch(secret) else f"<hidden {digest(secret, 8)}>"
