"""What a spreadsheet shows for a number: decimals, thousands, percent, fractions, and the signs and units around it."""

import re
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction

from apex.io.reading.record import Formatted

_LITERAL = r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].'
_FORMAT = re.compile(
    rf"(?P<before>(?>{_LITERAL}|[^0#?])*)(?P<whole>[0#?,]+)(?:\.(?P<decimals>[0#?]*))?(?P<power>E\+00)?"
    rf"(?: ?(?:\\ )?\?*/(?P<under>\?+))?(?P<after>(?>{_LITERAL}|[^0#?/])*)"
)


def formatted(value: float, code: str) -> Formatted | float:
    """Return the number as `code` shows it, or as it is stored if the code is General or is not understood."""
    sections = code.split(";")
    signed = value < 0 and len(sections) > 1
    if not (parts := _FORMAT.fullmatch(sections[signed])) or parts["whole"].endswith(","):
        return value
    percent = "%" in re.sub(_LITERAL, "", parts[0])
    number, decimals = Decimal(f"{abs(value):.15g}") * (100 if percent else 1), parts["decimals"] or ""
    if parts["under"]:
        fraction = Fraction(number).limit_denominator(10 ** len(parts["under"]) - 1)
        digits = " ".join(map(str, filter(None, divmod(fraction, 1)))) or "0"
    elif parts["power"]:
        digits = f"{float(number):.{len(decimals)}E}"
    else:
        with localcontext(rounding=ROUND_HALF_UP):
            whole, _, rest = f"{number:{',' * (',' in parts['whole'])}.{len(decimals)}f}".partition(".")
        digits = f"{whole.zfill(parts['whole'].count('0'))}.{rest.rstrip('0').ljust(decimals.count('0'), '0')}"
    before, after = (re.sub(_LITERAL, r"\1\2\3", parts[side]) for side in ("before", "after"))
    shown = f"{'-' * (value < 0 and not signed)}{before}{digits.rstrip('.')}{after}".strip()
    stored = f"{value * 100:.12g}%" if percent else shown if re.fullmatch("00+", code) else f"{value:.15g}"
    return Formatted(shown, stored)
