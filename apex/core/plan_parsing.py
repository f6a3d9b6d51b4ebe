"""Reads a plan from a reply, in the forms in which chat models write one."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from apex.core.chat import split_thought
from apex.core.plan import REFERENCE, Plan, references

_FENCE = re.compile(r"```[^\n]*\n(.*?)(?:```|\Z)", re.DOTALL)
_EMPHASIS = re.compile(r"\*\*|^#{1,6} +")
_NUMBERED = re.compile(
    r"(?:[-*•] +)?(?:(?:step|sub-?question|question|q) ?#?(\d\d?)(?: *[:.)–—-]|$)"
    r"|#(\d\d?)(?::|[.)] )|\(?(\d\d?)[.):](?= |$)) *",
    re.IGNORECASE,
)
_BULLET = re.compile(r"[-*•+] +")
_SPELT_REFERENCE = re.compile(
    r"[\[<]?\b(?:the )?(?:answer|result) (?:to|of|from) (?:step|question) #?(\d\d?)\b[\]>]?", re.IGNORECASE
)
_REMARK = re.compile(
    r":$|^(would you|do you want|shall i|let me know if|i hope this|hope this|feel free to)\b", re.IGNORECASE
)
_ASKING = re.compile(r"[?？]|^(who|wh(at|en|ere|ich|ose|y)|how|find|name)\b", re.IGNORECASE)
_STEP_KEYS = ("question", "sub_question", "subquestion", "step", "text")


def parse_plan(reply: str, question: str = "") -> Plan | None:
    """Return the plan in a planner's reply, or None if it holds no valid one.

    The steps may be numbered, bulleted, one to a line, on one line with bars between them, or a JSON list. A thought, a
    code fence and remarks around the steps are left out.
    "The answer to step 1" becomes `#1`. A `#k` must be an earlier step, unless it stands in the
    `question`.
    """
    text = split_thought(reply)[1].strip()
    if fenced := _FENCE.search(text):
        outside = _FENCE.sub("", text)
        text = outside if any(map(_NUMBERED.match, _lines(outside))) else fenced[1]
    steps = _json_steps(text)
    if steps is None:
        steps = _barred_steps(text, question) or _line_steps(_lines(text), question)
    return valid_plan([_SPELT_REFERENCE.sub(r"#\1", step) for step in steps], question)


def valid_plan(steps: Sequence[str], question: str) -> Plan | None:
    """Return the steps as a plan, unless one has no words, or a `#k` that is no earlier step nor in the question."""
    plan = Plan(tuple(step.strip() for step in steps))
    worded = all(any(map(str.isalnum, REFERENCE.sub("", step))) for step in plan.steps)
    return plan if plan and worded and set(plan.loose_references) <= set(references(question)) else None


def _json_steps(text: str) -> list[str] | None:
    """Return the steps of JSON that begins a line: a list, or an object with one. Text that has none gives None."""
    if not (opening := re.search(r'^ *(?=\[\s*["{\]]|\{\s*")', text, re.MULTILINE)):
        return None
    with suppress(ValueError, RecursionError):
        found = json.JSONDecoder().raw_decode(text, opening.end())[0]
        lists = [each for each in (found.values() if isinstance(found, dict) else [found]) if isinstance(each, list)]
        return list(map(_json_step, lists[0])) if len(lists) == 1 else []
    return []


def _json_step(item: object) -> str:
    texts = (item.get(key) for key in _STEP_KEYS) if isinstance(item, dict) else [item]
    text = next((text for text in texts if isinstance(text, str)), "")
    return text[mark.end() :] if (mark := _NUMBERED.match(text)) else text


def _barred_steps(text: str, question: str) -> list[str]:
    """Return the steps of one line with bars between them. A bar that the question has, as in a title, is wording."""
    parts = [part.strip() for part in text.split("|")]
    is_numbered = [bool(_NUMBERED.match(part)) for part in parts]
    is_wording = ("|" in question or is_numbered[0] != is_numbered[-1]) and not references(text)
    if len(parts) < 2 or len(text.strip().splitlines()) > 1 or is_wording:
        return []
    return _numbered(parts) if all(is_numbered) else parts


def _lines(text: str) -> list[str]:
    return [_EMPHASIS.sub("", line.strip()).strip() for line in text.splitlines()]


def _line_steps(lines: Sequence[str], question: str) -> list[str]:
    for marker, read in ((_NUMBERED, _numbered), (_BULLET, _bulleted)):
        others = [line for line in lines if not marker.match(line)]
        # "1. FC Köln plays where?" may open a plan that has no numbers, whose later steps then refer to it.
        is_wording = len(lines) - len(others) == 1 and any(references(line) and line[-1] == "?" for line in others)
        if len(others) < len(lines) and not is_wording:
            return read(list(filter(None, lines)))
    paragraphs = [part.strip().split("\n") for part in re.split(r"\n{2,}", "\n".join(lines))]
    asking = [part for part in paragraphs if any(line.endswith("?") or references(line) for line in part)]
    steps = [line for part in asking or paragraphs for line in part if line and not _REMARK.search(line)]
    return steps if len(steps) != 1 or _asks(steps[0], question) else []


def _asks(line: str, question: str) -> bool:
    """Whether a line that stands alone is a step, and not an answer or a refusal."""
    words, known = (re.findall(r"\w+", text.casefold()) for text in (line, question))
    return bool(_ASKING.search(line)) or 2 * sum(word in known for word in words) > len(words)


def _numbered(lines: Sequence[str]) -> list[str]:
    """Return the first list that counts from 1, or none if a number is skipped: its `#k` would name another step."""
    steps: list[str] = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if mark := _NUMBERED.match(line):
            if (number := int(next(filter(None, mark.groups())))) != len(steps) + 1:
                return steps if number == 1 and len(steps) > 1 else []
            own, below = line[mark.end() :], "" if _NUMBERED.match(following) else following
            is_heading = not own or (
                below.endswith("?") and "?" not in own and (own[-1] == ":" or _BULLET.match(below))
            )
            steps.append(below.lstrip("-*•+ ") if is_heading and below else own)
    return steps


def _bulleted(lines: Sequence[str]) -> list[str]:
    return [line[mark.end() :] for line in lines if (mark := _BULLET.match(line))]
