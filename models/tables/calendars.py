"""Which spelling a whole column of dates has, where single cells leave that open."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from emlopt.models.tables import dates
from emlopt.models.tables.dates import Spelling

SAMPLE = 200
# The longest step of a calendar is at most this many usual steps. In an absurd one it is at least that many.
REGULAR, ABSURD = 3.5, 20
# Digits that nothing else marks as dates must lie in these years.
LIKELY_YEARS = range(1990, 2051)
_DATE_WORD = re.compile(r"(?<!to )\b(date|\w*datum|fecha|datetime|timestamp|yyyymm(dd)?|yyyyww)\b")
_PERIOD_WORDS = (
    "day|week|month|period|time|dt|ds|wk|yearmonth|yearweek|tag|woche|kw|monat|periode|jour|semaine|mois|dia|semana|"
    "mes|periodo|data|giorno|settimana|mese|dag|maand"
)
_QUALIFIERS = "year|start|starting|end|ending|beginning|of|id|key|no|number|fiscal|calendar|iso|order|invoice"
_PERIOD_NAME = re.compile(rf"(({_QUALIFIERS}) )*({_PERIOD_WORDS})( ({_QUALIFIERS}))*")


def spelling_of(distinct: Sequence[str], day_first: bool) -> Spelling:
    """The one that reads most of a column's distinct cells."""
    sample = distinct[:: len(distinct) // SAMPLE + 1]
    days: Spelling = partial(dates.day, day_first=day_first)
    if all(map(days, sample)):
        return days
    spellings = [days, dates.month, dates.week, dates.quarter, dates.serial, dates.year]
    if any(map(dates.numbered_week, sample)) and _are_weeks(distinct):
        spellings.insert(1, dates.numbered_week)
    if any(map(dates.short_month, sample)) and _are_months(distinct):
        spellings.append(lambda text: dates.short_month(text) or dates.month(text))
    return max(spellings, key=lambda spelling: sum(spelling(cell) is not None for cell in sample))


def _are_weeks(distinct: Sequence[str]) -> bool:
    """One number past 12 among years of months is a slip of the finger, and a 13th in each year a fiscal period."""
    weeks = [found.isocalendar() for found in map(dates.numbered_week, distinct) if found]
    late = [week.week for week in weeks if week.week > 12]
    if len(late) > 1:
        return max(late) > 13
    return bool(late) and len({week.year for week in weeks}) == 1 and (late == [13] or len(weeks) == 1)


def _are_months(distinct: Sequence[str]) -> bool:
    """Whether Jan-24 and its like follow each other as months or quarters, which days without a year do not."""
    found = [moment for moment in map(dates.short_month, distinct) if moment]
    years = {moment.year for moment in found}
    # No day is past 31, but neither are "Set 40" and "Set 50" two Septembers.
    if (min(years) < 2000 or max(years) > 2031) and len({moment.month for moment in found}) > 2:
        return True
    if len(years) > 20 or years == {2001} or (len(years) == 1 and re.match(r"\d\d-", distinct[0])):
        return False
    steps = _steps(found, "M")
    return len(steps) > 0 and (len(years) == 1 or max(np.mean(steps == 1), np.mean(steps == 3)) >= 0.6)


def _steps(moments: Iterable[datetime | None], unit: str) -> NDArray[np.int64]:
    return np.diff(np.unique(np.array(list(filter(None, moments)), dtype=f"datetime64[{unit}]"))).astype(np.int64)


def order_shown(cells: Iterable[str]) -> bool | None:
    """Whether the day comes first, by the first cell that can be read only one way."""
    return next((readings.pop() for readings in map(dates.day_first_readings, cells) if len(readings) == 1), None)


def order_of(distinct: Sequence[str], shown_elsewhere: Callable[[], bool | None]) -> bool | None:
    """Whether the day comes first in this column. None if that matters and cannot be told."""
    if not (open_cells := [cell for cell in distinct if dates.has_open_order(cell)]):
        return order_shown(distinct) is not False
    if (shown := order_shown(distinct)) is not None or (shown := shown_elsewhere()) is not None:
        return shown
    # Nobody writes the month first with dots.
    if all(re.match(r"\d\d?\.", cell) for cell in open_cells):
        return True
    days = {cell.split()[0] if ":" in cell else cell for cell in distinct}
    steps = {first: _steps((dates.day(cell, first) for cell in days), "D") for first in (True, False)}
    if min(map(len, steps.values())) < 3:
        return None
    longest = {first: own.max() / np.median(own) for first, own in steps.items()}
    return next((first for first in steps if longest[first] <= REGULAR and longest[not first] >= ABSURD), None)


def digits_are_dates(name: str, distinct: Sequence[str]) -> bool:
    """Ids and sales figures can look like 45444 or 202401 too, so it takes a date's name or a calendar's steps."""
    spelling = spelling_of(distinct, True)
    if spelling is dates.year or not all((found := spelling(cell)) and found.year in LIKELY_YEARS for cell in distinct):
        return False
    words = " ".join(re.findall("[a-z]+", dates.unaccented(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))
    if _DATE_WORD.search(words) or _PERIOD_NAME.fullmatch(words):
        return True
    if len(distinct) < 5 or (spelling is dates.serial and not all(map(str.isdecimal, distinct))):
        return False
    steps = _steps(map(spelling, distinct), "D")
    # Ids count up evenly as numbers. Dates other than serial numbers jump at the end of a month or a year.
    digits = sorted(int(re.sub(r"\D", "", cell)) for cell in distinct)
    if spelling is not dates.serial and np.diff(digits).max() <= 40:
        return False
    usual = [(7, 7), (28, 31), (89, 92), *([] if spelling is dates.serial else [(1, 3)])]
    regular = any(np.mean((steps >= low) & (steps <= high)) >= 0.8 for low, high in usual)
    # Postcodes in steps of 30 would pass for months, but for the months' uneven lengths.
    return regular and (len(set(steps.tolist())) > 1 or bool(steps[0] <= 7))
