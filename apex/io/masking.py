"""Taking secrets out of text that someone else wrote, such as a server's error, before it is shown."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote, unquote_plus

_SHORT = 8
"""A value with fewer characters is hidden only as a whole word, or the `1` of `v=1` would garble the text."""


def redact(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret with `***`, whether it appears as it is or escaped for a URL, JSON, HTML or Python."""
    forms = sorted({form for value in secrets for form in _escaped_forms(value) if form.strip()}, key=len, reverse=True)
    patterns = [re.escape(form) if len(form) >= _SHORT else rf"(?<!\w){re.escape(form)}(?!\w)" for form in forms]
    return re.sub("|".join(patterns), "***", text) if forms else text


def query_secrets(query: str) -> list[str]:
    """Return a URL's query and each value in it, since any of them may be a key."""
    values = [field.split("=", 1)[-1] for field in query.split("&")]
    return [decode(text) for text in (query, *values) for decode in (str, unquote, unquote_plus)]


def strings_in(value: object) -> Iterator[str]:
    """Yield every string value in JSON data, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _escaped_forms(value: str) -> set[str]:
    in_json = json.dumps(value)[1:-1]
    in_url = {quote(value), quote(value, safe=""), quote_plus(value)}
    return {value, in_json, in_json.replace("/", "\\/"), html.escape(value), repr(value)[1:-1], *in_url}
