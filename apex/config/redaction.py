"""Keeping keys and tokens out of stored configs, printed configs and error messages."""

import re
from typing import Any

from apex.core.hashing import digest

HIDDEN = re.compile(r"<hidden [0-9a-f]{8}>")
"""What stands in a secret's place. Its digits come from a hash, so that a changed value is still noticed."""
_SECRET_KEY = re.compile(r"(?i)token|authorization|.*(api.?key|(hf|api|access|auth).?token|secret|password)")
_PLAIN_FIELDS = frozenset({"stop", "reasoning_effort", "response_format", "chat_template_kwargs", "service_tier"})
"""The fields of a request that are known to hold no key. A server may take its key in any other."""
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
