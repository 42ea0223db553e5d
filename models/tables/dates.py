"""Days, weeks, months and quarters as people write them. Each spelling gives the period's first moment, or None."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from dateutil import parser

Spelling = Callable[[str], datetime | None]

# In English, German, French, Spanish, Italian, Dutch and Portuguese, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio januari janeiro",
    "february februar fevrier febrero febbraio februari fevereiro",
    "march marz maerz mrz mars marzo maart mrt marco",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre setiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    # Both juin and juillet start so.
    if name[:length] != "jui"
}
_YEAR, _GAP = r"(?P<year>(?:19|20)\d\d)", r"[ ,/._'-]*"
_ANY_YEAR, _NUMBER, _NAME = r"(?P<year>(?:19|20)?\d\d)", r"(?P<part>\d\d?)", r"(?P<part>[a-z]{3,10})"
_WEEK = rf"(?:w|wk|cw|kw|week|woche|s(?=\d\d)|sem|semaine|semana|settimana){_GAP}{_NUMBER}"
_QUARTER = rf"(?:q|t|qtr|quarter|quartal|trimestre){_GAP}(?P<part>[1-4])"
_NUMBERED = (rf"{_YEAR}[/-]{_NUMBER}", rf"{_YEAR}[._ ]?(?P<part>\d\d)", rf"{_NUMBER}[/.-]{_YEAR}")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d/.-])")
_ISO_DAY = re.compile(r"(\d{4}-\d\d-\d\d|(19|20)\d{6})($|[ T])|\d{4}-W\d\d-\d$")
_YEAR_FIRST = re.compile(r"\d{4}([/.-])\d\d?\1\d\d?($|[ T])")
_SERIAL = re.compile(r"[1-7]\d{4}([.,]\d+)?")
_SERIAL_ZERO = datetime(1899, 12, 30)
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


def unaccented(text: str) -> str:
    text = text.casefold()
    return text if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


def _periods(start: Callable[[int, int], datetime], *patterns: str) -> Spelling:
    """The spelling of a year and a part of it, which is a number or a month's name."""
    compiled = [re.compile(pattern) for pattern in patterns]

    def read(text: str) -> datetime | None:
        text = unaccented(text).replace(" de ", " ")
        for found in filter(None, (pattern.fullmatch(text) for pattern in compiled)):
            year, part = int(found["year"]), found["part"]
            year += 0 if year > 99 else 2000 if year < 69 else 1900
            with suppress(ValueError):
                return start(year, _MONTHS.get(part) or int(part))
        return None

    return read


def _month_start(year: int, month: int) -> datetime:
    return datetime(year, month, 1)


def _week_start(year: int, week: int) -> datetime:
    return datetime.fromisocalendar(year, week, 1)


_month = _periods(
    _month_start,
    *_NUMBERED,
    rf"{_YEAR}{_GAP}m{_NUMBER}",
    rf"m{_NUMBER}[ /-]{_YEAR}",
    rf"{_NAME}{_GAP}{_YEAR}",
    rf"{_YEAR}{_GAP}{_NAME}\.?",
    rf"{_NAME} ?['\u2019](?P<year>\d\d)",
)
# A year of two digits needs more than a W, since 10W40 is an oil and W32/34 a pair of jeans.
week = _periods(
    _week_start, rf"{_YEAR}{_GAP}{_WEEK}", rf"{_WEEK}[ ,/._'-]+{_YEAR}", rf"(?=[a-z]{{2}}){_WEEK}[ ,/._'-]+{_ANY_YEAR}"
)
quarter = _periods(
    lambda year, part: datetime(year, 3 * part - 2, 1),
    rf"{_ANY_YEAR}{_GAP}{_QUARTER}",
    rf"{_QUARTER}[ ,/._'-]+{_ANY_YEAR}",
    rf"(?P<part>[1-4])q{_GAP}{_ANY_YEAR}",
)
# These two can be mistaken for others: 2024-05 for a month, and Jan-24 for a day with no year.
numbered_week = _periods(_week_start, *_NUMBERED)
short_month = _periods(
    _month_start, rf"{_NAME}{_GAP}(?P<year>\d\d)", rf"(?P<year>\d\d)-{_NAME}", r"(?P<part>\d\d)/(?P<year>\d\d)"
)


def month(text: str) -> datetime | None:
    """A spreadsheet turns some months of a column into their first days, so those count too."""
    if _ISO_DAY.match(text) and (first := day(text, True)) and first.day == 1:
        return first
    return _month(text)


def year(text: str) -> datetime | None:
    return datetime(int(text), 1, 1) if re.fullmatch(_YEAR, text) else None


def serial(text: str) -> datetime | None:
    """A spreadsheet's count of days, from 1927 to 2119."""
    if not _SERIAL.fullmatch(text):
        return None
    return _SERIAL_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))


def day_first_readings(text: str) -> set[bool]:
    """Whether the day can come first, and whether it can come second."""
    parts = _DAY_AND_MONTH.match(text)
    if not parts or (int(parts[1]) > 12) == (int(parts[3]) > 12):
        return {True, False}
    return {int(parts[1]) > 12}


def has_open_order(text: str) -> bool:
    """Whether it is one day if the day comes first, and another if the month does."""
    parts = _DAY_AND_MONTH.match(text)
    return bool(parts and int(parts[1]) != int(parts[3]) and max(int(parts[1]), int(parts[3])) <= 12)


def day(text: str, day_first: bool) -> datetime | None:
    """A day with its month and year, and maybe a time."""
    if _ISO_DAY.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=None)
    with suppress(ValueError, OverflowError):
        if _YEAR_FIRST.match(text):
            # The parser would take 2024-13-01 for the 13th of January.
            found = _parsed(text, False)
            return found if found.month == int(re.split("[/.-]", text)[1]) else None
        if _DAY_AND_MONTH.match(text):
            return _parsed(text, day_first) if day_first in day_first_readings(text) else None
        if english := _in_english(text):
            # What the text lacks is taken from the default, and so differs between the two.
            one, other = (_parsed(english, True, default) for default in _DEFAULTS)
            return one if one == other else None
    return None


def _parsed(text: str, day_first: bool, default: datetime = _DEFAULTS[0]) -> datetime:
    found: datetime = parser.parse(text, dayfirst=day_first, default=default, ignoretz=True)
    return found


def _in_english(text: str) -> str:
    """The text with its month's name in English, or nothing if it names no month."""
    text = unaccented(text).replace(" de ", " ")
    names = [word for word in re.finditer(r"([a-z]{3,})\.?", text) if word[1] in _MONTHS]
    if len(names) != 1 or not re.search(r"\d\d", text):
        return ""
    before = re.sub(r"(?<=\d)(\.|er) ?$", " ", text[: names[0].start()])
    return before + _MONTH_NAMES[_MONTHS[names[0][1]] - 1][:3] + text[names[0].end() :]
