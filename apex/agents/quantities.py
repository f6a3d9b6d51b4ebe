"""Reads and orders the dates and numbers in English answers.

An order is -1 if the first is the earlier or smaller, and 1 if the second is. It is 0 for a tie, and wherever the order
cannot be told for sure.
"""

import calendar
import re
from collections.abc import Sequence
from datetime import date

from apex.core.scoring import normalize

_MONTHS = {names[n].lower(): n for names in (calendar.month_name, calendar.month_abbr) for n in range(1, 13)}
_MONTHS["sept"] = 9
_YEAR = re.compile(r"(?<![\d,.])[1-9]\d{2,3}(?!\d|[,.]\d)")
_NO_DATE = re.compile(r"\bB\.? ?C(?:\.?E)?\b|\byears\b")
_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9}
_NUMBER = re.compile(
    r"(?:(?:about|around|approximately|over|nearly|some) )?(?P<currency>[$€£]?)(?P<digits>-?\d[\d,]*(?:\.\d+)?)"
    rf"(?: (?P<scale>{'|'.join(_SCALES)}))? ?(?P<unit>[a-z%²][a-z² ]*|)\.?"
)


def read_date(text: str) -> tuple[int, ...]:
    """Return as much of the year, month and day as the text gives. Years before the common era are not read."""
    if not (year := _YEAR.search(text)) or _NO_DATE.search(text):
        return ()
    if written := re.search(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)", text):
        return tuple(map(int, written.groups()))
    month = [_MONTHS[word] for word in normalize(text).split() if word in _MONTHS][:1]
    day = re.findall(r"(?<!\d)\d{1,2}(?!\d)", text)[:1] if month else []
    return (int(year[0]), *month, *map(int, day))


def order_dates(first: str, second: str) -> int:
    """Order two dates by the parts that both of them give."""
    pairs = zip(read_date(first), read_date(second), strict=False)
    return next((_sign(ours - theirs) for ours, theirs in pairs if ours != theirs), 0)


def order_spans(first: Sequence[str], second: Sequence[str]) -> int:
    """Order two spans of time by their length. Each is given as its two dates."""
    days = [_day(parts) for text in (*first, *second) if (parts := read_date(text))]
    return _sign(abs(days[1] - days[0]) - abs(days[3] - days[2])) if len(days) == 4 else 0


def order_numbers(first: str, second: str) -> int:
    """Order two answers that are each a number and nothing else, but for a unit. They must not have different units."""
    found = [match for text in (first, second) if (match := _NUMBER.fullmatch(text.strip().casefold()))]
    units = {match["currency"] + match["unit"].strip().removesuffix("s") for match in found} - {""}
    values = [float(match["digits"].replace(",", "")) * _SCALES.get(match["scale"], 1) for match in found]
    return _sign(values[0] - values[1]) if len(values) == 2 and len(units) < 2 else 0


def _day(parts: Sequence[int]) -> int:
    """Return a date as a number of days. One without its month or its day stands for the first of those."""
    year, month, day = (*parts, 1, 1)[:3]
    return date(year, month, 1).toordinal() + day


def _sign(gap: float) -> int:
    return (gap > 0) - (gap < 0)
