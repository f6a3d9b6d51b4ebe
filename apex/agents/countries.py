"""Tells whether two English names or nationalities are of one country."""

import re
from collections import defaultdict
from functools import cache

_DEPENDENT = (
    "AI AN AQ AS AW AX BL BM BQ BV CC CK CS CW CX EH FK FO GF GG GI GL GP GS GU HK HM IM IO JE KY MF MO MP MQ MS NC NF "
    "NU PF PM PN PR RE SH SJ SX TC TF TK UM VG VI WF YT"
)
"""ISO's codes of what is no state today. Whether Guam is "the same country" as the US is not for a rule to say."""
_UNSURE = ("Scotland", "Wales", "Georgia")
"""Each is also a part of another country."""
_SHORT_NAMES = ("US", "USA", "UK", "UAE")
"""Any other code may be a state's or a word, as CA and IN are."""
_ALSO = {"america": "US", "argentine": "AR"}
"""Common words that the library lacks."""


def same_country(first: str, second: str) -> bool | None:
    """Whether both texts stand for one country, or None if either is not known to stand for exactly one."""
    ours, theirs = (_codes().get(_key(text)) for text in (first, second))
    return ours == theirs if ours and theirs else None


def is_country(text: str) -> bool:
    """Whether the text is a country's name or nationality."""
    return _key(text) in _codes()


def _key(text: str) -> str:
    return re.sub(r"^the |\.", "", text.strip().casefold())


@cache
def _codes() -> dict[str, str]:
    """Return the ISO code of each name and nationality that only one country has."""
    from countryinfo import all_countries

    codes = defaultdict(set)
    for country in (each.info() for each in all_countries()):
        code = country.get("ISO", {}).get("alpha2", "")
        if code and code not in _DEPENDENT.split() and country["name"] not in _UNSURE:
            spellings = [name for name in country.get("altSpellings", ()) if len(name) > 3 or name in _SHORT_NAMES]
            for name in filter(None, (country["name"], *spellings, *(country.get("demonym") or "").split(","))):
                codes[_key(name)].add(code)
    return {name: found.pop() for name, found in codes.items() if len(found) == 1} | _ALSO
