"""Reads English dates and numbers as the ranges that they may stand for. Any doubt makes the result None.

The libraries are imported on first use, since a process may never compare anything.
"""

import re
from datetime import date, datetime
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

_ROUGHLY = r"(?P<roughly>(?:about|around|approximately|roughly|circa|ca?\.) ?)?"
_DATE = re.compile(rf"(?:(?:on|in) (?:the year )?)?{_ROUGHLY}(?P<date>[\w ,.-]{{3,40}}?)[.,)]{{0,2}}", re.IGNORECASE)
_YEAR = re.compile(r"(?<![\d,.-])[1-9]\d{2,3}(?!\d|[,.]\d)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LAST_YEAR = 2100
_ROUGH_DAYS = 3650
_ROUGH_SHARE = Fraction(1, 10)
_NUMBER = re.compile(
    rf"{_ROUGHLY}(?P<currency>[$€£¥]?)(?P<digits>[-−]?(?:[1-9]\d{{0,2}}(?:,\d{{3}})+|\d+)(?:\.(?P<decimals>\d+))?)"
    r"(?: (?P<scale>hundred|thousand|[a-z]+illion))? ?(?P<unit>[a-zA-Z%][a-zA-Z² ]*|)\.?"
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MOST_CHARACTERS = 60
_HEADS = ("people", "inhabitants", "residents")
_DIMENSIONS = ("[length]", "[area]", "[volume]", "[mass]", "[time]")


class Range(NamedTuple):
    """The least and the most that a value may be. A date is counted in days."""

    low: Fraction | int
    high: Fraction | int

    def is_below(self, other: "Range") -> bool | None:
        """Whether this value is the lower of the two, or None if the ranges overlap."""
        return True if self.high < other.low else False if other.high < self.low else None

    def equals(self, other: "Range") -> bool | None:
        """Whether the two values are equal, or None if the ranges leave that open."""
        if self.is_below(other) is not None:
            return False
        return True if self.low == self.high == other.low == other.high else None


def read_date(text: str) -> Range | None:
    """Return the days that the text may mean, if it is a date of the common era and nothing else.

    A date in digits alone is read only in ISO's order, since 3/4/1950 is in March or in April.
    """
    from dateutil import parser

    found = _DATE.fullmatch(text.strip())
    if not found or len(years := _YEAR.findall(written := found["date"])) != 1 or int(years[0]) > _LAST_YEAR:
        return None
    words = re.findall(r"\b[^\W\d]+", written)
    has_month = any(map(parser.parserinfo().month, words))
    if not (has_month or written == years[0] or _ISO_DATE.fullmatch(written)):
        return None
    try:  # What the text leaves out is taken from the default, so two defaults give the two ends.
        first, last = (parser.parse(written, default=datetime(1, *end), ignoretz=True) for end in ((1, 1), (12, 31)))
    except (ValueError, OverflowError):
        return None
    doubt = _ROUGH_DAYS if found["roughly"] else 0
    is_read = first.year == last.year == int(years[0])
    return Range(max(first.toordinal() - doubt, 1), last.toordinal() + doubt) if is_read else None


def read_year(text: str) -> Range | None:
    """Return the years in which the date may lie."""
    days = read_date(text)
    return days and Range(*(date.fromordinal(int(day)).year for day in days))


def read_span(start: str, end: str) -> Range | None:
    """Return the number of days between two dates, which may be given in either order."""
    first, second = read_date(start), read_date(end)
    if not first or not second:
        return None
    first, second = sorted((first, second))
    return Range(second.low - first.high, second.high - first.low)


def read_numbers(first: str, second: str) -> tuple[Range, Range] | None:
    """Return two numbers in one unit, if each text is a number and their units are the same or can be converted."""
    ours, theirs = _read_number(first.strip()), _read_number(second.strip())
    if not ours or not theirs or not (factor := _conversion(theirs[1], ours[1])):
        return None
    return ours[0], Range(theirs[0].low * factor, theirs[0].high * factor)


def _read_number(text: str) -> tuple[Range, str] | None:
    """Return a number and its unit. One with a word for its scale, as in "2.8 million", has been rounded."""
    from number_parser import parse_number

    if len(text) > _MOST_CHARACTERS:
        return None
    if not (found := _NUMBER.fullmatch(text)):
        spelled = parse_number(text, "en") if re.fullmatch(r"[a-zA-Z -]+", text) else None
        return None if spelled is None else (Range(spelled, spelled), "")
    scale = parse_number(found["scale"], "en") if found["scale"] else 1
    if not scale or found["unit"] in ("st", "nd", "rd", "th"):
        return None
    if not found["scale"] and _THOUSANDS_OR_DECIMALS.fullmatch(found["digits"]):
        return None
    value = Fraction(found["digits"].replace(",", "").replace("−", "-")) * scale
    doubt = Fraction(scale, 10 ** len(found["decimals"] or "")) * Fraction(49, 100) if found["scale"] else Fraction(0)
    doubt += abs(value) * _ROUGH_SHARE if found["roughly"] else 0
    unit = found["unit"].strip()
    return Range(value - doubt, value + doubt), found["currency"] + ("" if unit in _HEADS else unit)


def _conversion(source: str, target: str) -> Fraction | None:
    """Return how many of the target unit make one of the source. No unit converts to none: "2.8m" may be millions."""
    if source == target or (len(source) > 2 and source.removesuffix("s") == target.removesuffix("s")):
        return Fraction(1) if source in ("", "%") or not re.search(r"\b(?:BCE?|ago|or|and|to)\b", source) else None
    if not all(re.fullmatch(r"(?:(?:square|sq|cubic) )?[a-z]+²?", unit) for unit in (source, target)):
        return None
    from pint import PintError

    try:
        one = _units().Quantity(Fraction(1), source)
        return Fraction(one.to(target).magnitude) if any(map(one.check, _DIMENSIONS)) else None
    except (PintError, ValueError):
        return None


@cache
def _units() -> Any:
    from pint import UnitRegistry

    return UnitRegistry(non_int_type=Fraction)
