"""Numbers and dates as people write them."""

import math
import re
from datetime import datetime

from dateutil import parser

MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_ORNAMENTS = str.maketrans({**dict.fromkeys("$€£¥"), **dict.fromkeys("\u00a0\u202f'\u2019", " "), "\u2212": "-"})
_NUMBERS = {
    mark: re.compile(rf"[+-]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}([ {other}]\d{{3}})+)(\{mark}\d*)?([eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d/.-])")
_DEFAULT = datetime(2000, 1, 1)
_YEAR_FIRST = re.compile(r"\d{4}[/.-]\d\d?([/.-]\d\d?)?($|[ T])")
_MONTH_NAME = re.compile(r"(?=.*\d\d)(?=.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))", re.IGNORECASE)


def number(text: str, mark: str) -> float | None:
    """The value with this decimal mark, or None if it is no finite number that way."""
    text, share = text.translate(_ORNAMENTS).strip(), text.endswith("%")
    if not _NUMBERS[mark].fullmatch(text := text.removesuffix("%").strip()):
        return None
    value = float(re.sub(rf"[^\d\{mark}eE+-]", "", text).replace(",", "."))
    return (value / 100 if share else value) if math.isfinite(value) else None


def day_first_readings(text: str) -> set[bool]:
    """Whether the day can come first, and whether it can come second."""
    parts = _DAY_AND_MONTH.match(text)
    if not parts or max(int(parts[1]), int(parts[3])) <= 12:
        return {True, False}
    return {int(parts[1]) > 12}


def moment(text: str, day_first: bool) -> datetime | None:
    spelled = _YEAR_FIRST.match(text) or _MONTH_NAME.match(text)
    if not (spelled or (_DAY_AND_MONTH.match(text) and day_first in day_first_readings(text))):
        return None
    try:
        found: datetime = parser.parse(text, dayfirst=day_first and not spelled, default=_DEFAULT, ignoretz=True)
    except (ValueError, OverflowError):
        return None
    return found
