"""Answers a step or a question that compares two answers, where that can be proved. Small models do it at chance.

The whole step must fit one of the English forms below, and both values must be read in full. Any other step is left to
the model. Two different names prove nothing, since Bombay is Mumbai.
"""

import re
from collections.abc import Sequence

from apex.agents.countries import is_country, same_country
from apex.agents.quantities import Range, read_date, read_numbers, read_span, read_year
from apex.core import Passage
from apex.core.evidence import is_yes_or_no, mentions

Values = tuple[str, ...]
"""What a step tells of one of the two things: one answer, or the two dates of a span."""

SLOT = "\0"
"""What stands for a value in the forms."""
_MOST_CHARACTERS = 500
_NAME = r"[^\0]*"
_CHOICES = (
    rf"(?P<asked>[^,:?\0]+)[,:?] (?P<first>{_NAME})\0,? or (?P<second>{_NAME})\0",
    rf"(?P<asked>[^,:?\0]+),? (?:out of|between) (?P<first>{_NAME})\0,? and (?P<second>{_NAME})\0",
    rf"(?:out of|between|of) (?P<first>{_NAME})\0,? and (?P<second>{_NAME})\0, (?P<asked>[^\0]+)",
    rf"(?P<asked>[^,:?\0]+? (?:older|younger|first|earlier|later)) (?P<first>{_NAME})\0,? or (?P<second>{_NAME})\0",
    rf"(?P<verb>is|was|were|did|does) (?P<first>{_NAME})\0,? or (?P<second>{_NAME})\0 (?P<asked>[^\0]+)",
)
_SUBJECT = r"(?:who|which|what)(?: [\w']+){0,3}?(?: (?:has|had|whose)(?: the| an?)? \w+(?: who| that)?)?"
_IS = r"(?:is|was|are|were)(?: the)?"
_EVENT = (
    r"(?:(?:was|were|did) )?(?:born|died?|(?:came|come)(?: out)?|released|published|founded|established|formed|created|"
    r"built|made|written|launched|open(?:ed)?|start(?:ed)?|beg[ia]n|happen(?:ed)?|occur(?:red)?|premiered?|aired)"
)
_HAS = r"(?:has|had|(?:does|did) have|sold|won|scored)"
_THINGS = r"(?:people|children|(?!years)\w+s)"
_MEASURE = r"(?:population|area|height|length|elevation|capacity|budget|number of \w+)"
_ORDERS = (
    ("dates", True, rf"{_EVENT} (?:first|earlier|earliest|sooner)|{_IS} (?:earlier|earliest)"),
    ("dates", False, rf"{_EVENT} (?:last|later|latest|(?:more|most) recently)|{_IS} (?:later|latest|more recent)"),
    ("ages", True, rf"{_IS} (?:older|oldest)"),
    ("ages", False, rf"{_IS} (?:younger|youngest|newer|newest)"),
    ("spans", True, r"(?:lived|lasted) (?:shorter|less)|died younger"),
    ("spans", False, r"(?:lived|lasted|did (?:live|last)) (?:longer|longest)|died older"),
    ("numbers", True, rf"{_IS} (?:smaller|smallest|shorter|shortest)|{_HAS} (?:fewer|less|the fewest) {_THINGS}"),
    ("numbers", True, rf"{_HAS} (?:a|the) (?:smaller|smallest|lower|lowest) {_MEASURE}|costs? less"),
    ("numbers", False, rf"{_IS} (?:larg|bigg|great|long|tall)(?:er|est)|{_HAS} (?:more|the most) {_THINGS}"),
    ("numbers", False, rf"{_HAS} (?:a|the) (?:larg|bigg|great|high)(?:er|est) {_MEASURE}|costs? more"),
)
"""How the values are read, whether the lower one is asked for, and the words that ask so."""

_AUXILIARY = r"(?:is|are|was|were|do|does|did|has|have)"
_THE_SAME = r"(?:the same(?: (?P<respect>year|date|day|country|number))?|identical|equal)"
_SAME_VALUES = (rf"{_AUXILIARY} \0 and \0 {_THE_SAME}", rf"{_AUXILIARY} \0 {_THE_SAME} (?:as|to) \0")
_RESPECT = r"the same (?P<respect>country of origin|number of \w+|\w+(?: type)?)"
_SAME_RESPECT = (
    rf"{_AUXILIARY} (?P<first>{_NAME})\0,? and (?P<second>{_NAME})\0{_NAME} {_RESPECT}",
    rf"{_AUXILIARY} (?P<first>{_NAME})\0{_NAME} {_RESPECT} as (?P<second>{_NAME})\0",
)
_OF_NATIONS = ("country", "country of origin", "nation", "nationality", "citizenship")
_DOUBTS = re.compile(r"\b(?:not|never|neither|nor|or|almost|nearly|about|roughly|different|ever)\b|n't (?![A-Z])")
"""These are in lower case, unlike the words of a title."""
_NO_ANSWER = re.compile(r"\W*(?:unanswerable|unknown|unclear|none|n/?a|no answer|not \w+|.*\bknow|)\W*", re.IGNORECASE)
_ASKS_FOR_MORE = re.compile(r"^(?:who|what|which|when|where|how)\b", re.IGNORECASE)
_ASKS_FOR_A_VALUE = re.compile(r"^(?:when|how)\b|\b(?:what|which)\b.*\b(?:year|date|number)s?\b", re.IGNORECASE)


def compare(step: str, answers: Sequence[str]) -> str | None:
    """Return the answer to a step that compares two of the earlier `answers`, or None to leave it to the model.

    The step has the answers themselves, as in "Which is earlier, 1950 or 1961?", or has each in brackets after the name
    that it tells of, as in "Who is older, Ann (1950) or Bo (1961)?". Two dates in one bracket stand for their span.
    """
    usable = set(filter(is_value, answers))
    if not usable or not is_readable(step):
        return None
    known = "|".join(map(re.escape, sorted(usable, key=len, reverse=True)))
    bracket = re.compile(rf" \(({known})(?:, ({known}))?\)(?! \()")
    has_names = bool(bracket.search(step))
    slot = bracket if has_names else re.compile(rf"(?<!\w)({known})(?!\w)")
    values = [tuple(filter(None, found.groups())) for found in slot.finditer(step)]
    form = slot.sub(SLOT, step).strip().rstrip("?. ")
    if len(values) != 2:
        return None
    found = named_form(form) if has_names else _fit(_SAME_VALUES + _CHOICES[:1], form)
    if not found or any(bool(found.groupdict().get(name)) != has_names for name in ("first", "second")):
        return None
    return decide(found, values[0], values[1])


def named_form(text: str) -> re.Match[str] | None:
    """Return the form that a comparison fits, where `SLOT` follows each of its two names, `first` and `second`."""
    return _fit(_SAME_RESPECT + _CHOICES, text)


def decide(form: re.Match[str], first: Values, second: Values) -> str | None:
    """Return a comparison's answer from the values of its two things, or None if they prove none."""
    return _sameness(form, first + second) if "respect" in form.groupdict() else _chosen(form, first, second)


def is_value(answer: str) -> bool:
    """Whether an answer says anything, unlike "unknown"."""
    return not _NO_ANSWER.fullmatch(answer)


def is_readable(text: str) -> bool:
    """Whether the forms can be tried on a text, and quickly."""
    return SLOT not in text and len(text) <= _MOST_CHARACTERS


def answers_the_question(answer: str, question: str) -> bool:
    """Whether a comparison's answer is of the kind that the question asks for.

    It is not if the question asks who is older, and the plan's last step only says which year is earlier.
    """
    if is_yes_or_no(answer):
        return not _ASKS_FOR_MORE.search(question)
    return mentions(Passage("", "", question), answer) or bool(_ASKS_FOR_A_VALUE.search(question))


def _fit(forms: Sequence[str], text: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(form, text, re.IGNORECASE) for form in forms)), None)


def _sameness(form: re.Match[str], values: Values) -> str | None:
    if _DOUBTS.search(form.string) or len(values) != 2:
        return None
    verdict = _are_same(values[0], values[1], (form["respect"] or "").lower())
    return None if verdict is None else "yes" if verdict else "no"


def _chosen(choice: re.Match[str], first: Values, second: Values) -> str | None:
    has_names, verb = bool(choice["first"]), choice.groupdict().get("verb")
    options = (choice["first"], choice["second"]) if has_names else (first[0], second[0])
    asked = f"which {verb} {choice['asked']}" if verb else choice["asked"]
    is_first = _is_first_chosen(asked.lower(), first, second, has_names)
    return None if is_first is None else options[not is_first]


def _are_same(first: str, second: str, respect: str) -> bool | None:
    """Whether two answers are the same in this respect or, with none, in themselves."""
    if respect in _OF_NATIONS:
        return same_country(first, second)
    if respect in ("year", "date", "day"):
        ours, theirs = map(read_year if respect == "year" else read_date, (first, second))
        return ours.equals(theirs) if ours and theirs else None
    is_identical = first.casefold().strip(" .") == second.casefold().strip(" .")
    if respect and not re.fullmatch(rf"number|{_MEASURE}", respect):
        # Two people of one country need not be of the same town, nor two of one year of the same month.
        return True if is_identical and not is_country(first) and not re.search(r"\d", first) else None
    if is_identical and not respect:
        return True
    if numbers := read_numbers(first, second):
        return numbers[0].equals(numbers[1])
    if respect:
        return None
    ours, theirs = read_date(first), read_date(second)
    return ours.equals(theirs) if ours and theirs else same_country(first, second)


def _is_first_chosen(asked: str, first: Values, second: Values, has_names: bool) -> bool | None:
    """Whether the words ask for the first of two values, or None if they ask for no order that the values have."""
    if _DOUBTS.search(asked):
        return None
    for kind, wants_lower, words in _ORDERS:
        if re.fullmatch(rf"{_SUBJECT} (?:{words})(?: one| than the other| of the two)?", asked):
            ours, theirs = _read(kind, first, second, has_names)
            is_lower = ours.is_below(theirs) if ours and theirs else None
            return None if is_lower is None else is_lower == wants_lower
    return None


def _read(kind: str, first: Values, second: Values, has_names: bool) -> tuple[Range | None, Range | None]:
    """Return both values as this kind of quantity. Where digits could as well be another kind, they are not read."""
    texts = first + second
    if kind == "spans":
        return (read_span(*first), read_span(*second)) if len(texts) == 4 else (None, None)
    if len(texts) != 2:
        return None, None
    dates = read_date(texts[0]), read_date(texts[1])
    are_short = all(re.fullmatch(r"\W*\d{3}\W*", text) for text in texts)
    if kind == "numbers":
        may_be_years = has_names and all(dates) and not are_short
        return (not may_be_years and read_numbers(*texts)) or (None, None)
    return (None, None) if kind == "ages" and are_short else dates
