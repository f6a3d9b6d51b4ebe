"""What a run notes about itself for its report: the command that repeats it, and the warnings that it gave."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from apex.config.overrides import choices, key_of, parse
from apex.config.redaction import redacted, redacted_override

_MOST_WARNINGS = 10


def command(name: str, overrides: Sequence[str], config_dir: Path | None = None) -> list[str]:
    """Return the arguments of the `apex` command that does this again, in a folder of its own."""
    kept = [_without_secrets(text) for text in overrides if key_of(text) != "out"]
    return [name, *kept, *(["--config-dir", str(config_dir)] if config_dir else [])]


def _without_secrets(text: str) -> str:
    """Return an override as it is if the stored config hides no part of it, and else with its secrets hidden."""
    key, _, written = text.partition("=")
    if (swept := choices(text)) != [text]:
        return text if all(_without_secrets(choice) == choice for choice in swept) else f"{key}=<hidden>"
    if not written.lstrip().startswith(("{", "[")):
        return redacted_override(text)
    value = parse(text).value()
    return text if redacted(value, tuple(key_of(text).split("."))) == value else f"{key}=<hidden>"


class _Keeping(logging.Handler):
    def __init__(self, kept: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._kept = kept

    def emit(self, record: logging.LogRecord) -> None:
        new = not hasattr(record, "in_metrics") and record.getMessage() not in self._kept
        if new and len(self._kept) < _MOST_WARNINGS:
            self._kept.append(record.getMessage())


@contextmanager
def keeping_warnings(kept: list[str]) -> Iterator[None]:
    """Add the first few warnings of the block to a list, but not those that can be read from the metrics again."""
    logger, handler = logging.getLogger("apex"), _Keeping(kept)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
