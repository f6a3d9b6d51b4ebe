"""Amends a model's chat template, and finds out how it ends a turn.

The amendments are made in the template's own text, so they are saved with the model and hold wherever it is run.
"""

import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from apex.core import Chat
from apex.core.chat import CHANNEL, END_THINK, THINK

END_OF_EMPTY_THOUGHT = f"\n{END_THINK}\n\n"
_TODAY = datetime(2024, 7, 26)
"""The date that every template is told. It is the one that Llama 3's use when they have no clock."""
_CLOCK = "{% macro strftime_now(format) %}"
_DATE_FIELD = re.compile(r"%-?[aAbBcdDeFHIjmMpSTxXyYzZ]")
_CLOSING = "{% if add_generation_prompt and not enable_thinking %}{{ " + repr(END_OF_EMPTY_THOUGHT) + " }}{% endif %}"
_REPLY = "\ue000"


def amend_template(tokenizer: Any) -> None:
    """Fix the template's date. If it always opens a thought, make it close that at once unless thinking is on."""
    template = tokenizer.get_chat_template()
    if "strftime_now" in template and _CLOCK not in template:
        fields = sorted(set(_DATE_FIELD.findall(template)))
        filters = "".join(f" | replace('{field}', '{_TODAY.strftime(field)}')" for field in fields)
        template = _CLOCK + "{{ format" + filters + " }}{% endmacro %}\n" + template
        tokenizer.chat_template = template
    if _rendered(tokenizer, [], add_generation_prompt=True).rstrip().endswith(THINK):
        tokenizer.chat_template = template.removesuffix("\n") + _CLOSING  # Jinja ignores a last newline.


def end_of_turn(tokenizer: Any) -> int | None:
    """Return the token with which the template ends a model's reply, if it has one for that.

    With channels, what ends a message also ends the thought, so only the model's own stop tokens end its reply.
    """
    ending = _rendered(tokenizer, [{"role": "assistant", "content": _REPLY}]).partition(_REPLY)[2].lstrip()
    added = tokenizer.get_added_vocab()
    marks = [mark for mark in added if mark.strip() and ending.startswith(mark)]
    return int(added[max(marks, key=len)]) if marks and not has_channels(tokenizer) else None


def has_channels(tokenizer: Any) -> bool:
    """Whether the model writes its thought and its answer in named channels, as gpt-oss does."""
    return CHANNEL in tokenizer.get_added_vocab()


def _rendered(tokenizer: Any, replies: list[dict[str, str]], **options: Any) -> str:
    """Return the text of a short chat, or nothing if the template refuses it. Real prompts report such a refusal."""
    chat = Chat()
    try:
        messages = [*chat.messages("Who?"), *replies]
        return str(tokenizer.apply_chat_template(messages, tokenize=False, **chat.template_arguments, **options))
    except TemplateError:
        return ""
