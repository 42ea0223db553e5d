"""The terms for all that sets the level of demand: the product, the context, and time."""

import numpy as np
from scipy.sparse import coo_array

from emlopt.models.pricing.estimation.observations import Observations, Timeline
from emlopt.models.pricing.estimation.panel import PERIODS, Term
from emlopt.solvers.arrays import Floats, Ints

YEAR = 365.2425
# Products get their own response to at most so many features of the context.
MOST_OWN_FEATURES = 24
# A drift turns at most once in so many periods, and at most so many times in all.
SHARED_DRIFT, OWN_DRIFT = (8, 12), (26, 5)
FLAT = 2.0
OWN_HOLIDAYS = "own holidays"
# Values recur if those of a product's week of the year go with each other by so many standard errors.
SIGNIFICANCE = 2.5


def level_terms(rows: Observations, seen: Observations, forecast: bool) -> dict[str, Term]:
    """The terms for `rows`, as the `seen` ones can support them. For a `forecast`, only those that carry forward."""
    several = seen.product[0] != seen.product[-1]
    terms = {
        "level": Term("own", np.ones((len(rows), 1)), FLAT, None),
        "context": Term("shared", rows.context, 0.1, 0.0) if forecast else Term("shared", rows.context, 1.0, None),
    }
    if several:
        terms["own context"] = Term("own", rows.context[:, :MOST_OWN_FEATURES], 0.03)
    if rows.timeline is not None:
        periods = np.unique(seen.period)
        shared, own = _patterns(rows.timeline, periods, forecast)
        terms |= {name: Term("time", columns, 0.05) for name, columns in shared.items()}
        if not forecast:
            terms["trend"] = Term("time", shared["trend"], 1.0, None)
        if several:
            terms |= {f"own {name}": Term("own", columns[rows.period], 0.03) for name, columns in own.items()}
        if len(seen) >= 1.5 * len(periods):
            terms[PERIODS] = Term("periods", np.empty((0, 1)), 0.05)
    return {name: term for name, term in terms.items() if term.columns.shape[1]}


def own_holidays(rows: Observations) -> dict[str, Term]:
    """An effect for each product and week of the year. It is a wide term, and is only for values that `recur`."""
    assert rows.timeline is not None
    parts = _part_of_year(rows.timeline.days)
    return {OWN_HOLIDAYS: Term("own", _indicators(parts, np.arange(len(parts)))[rows.period], 0.05)}


def recur(rows: Observations, values: Floats) -> bool:
    """Whether a product's values, which are around zero, come back in the same week or month of other years."""
    if rows.timeline is None or not rows.timeline.dated or len(np.unique(rows.product)) < 2:
        return False
    days, part = rows.timeline.days[rows.period], _part_of_year(rows.timeline.days)[rows.period]
    first, cell = np.unique(rows.product + 1j * part, return_index=True, return_inverse=True)[1:]
    by_year = coo_array((values, (cell, np.round((days - days[first][cell]) / YEAR).astype(np.int64)))).toarray()
    # The sum of the products of all pairs of years, and its variance if years are independent.
    agreement = (by_year.sum(axis=1) ** 2).sum() - (by_year**2).sum()
    variance = 2 * (((by_year**2).sum(axis=1) ** 2).sum() - (by_year**4).sum())
    return bool(agreement > SIGNIFICANCE * np.sqrt(max(variance, 0)) + 1e-9)


def sensitivities(rows: Observations, seen: Observations, most: int = 12) -> Floats:
    """What may make customers more or less sensitive to price: the context, the weekend and the time of year."""
    columns = [rows.context[:, :most].clip(-3, 3)]
    if rows.timeline is not None and rows.timeline.dated:
        days, past = rows.timeline.days[rows.period], rows.timeline.days[np.unique(seen.period)]
        if _is_daily(past):
            columns.append(2 * ((_weekday(days) >= 5)[:, None] - np.mean(_weekday(past) >= 5)))
        if np.ptp(past) > 1.9 * YEAR and np.median(np.diff(past)) < 100:
            columns.append(_harmonics(days, 1))
    return np.hstack(columns)


def _patterns(timeline: Timeline, seen: Ints, forecast: bool) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Columns with a line for each period: those that products share, and those that each has its own way."""
    days, past = timeline.days, timeline.days[seen]
    span = float(np.ptp(past)) or 1.0
    # The trend stops where the data does.
    progress = ((days - past[0]) / span).clip(0, 1)[:, None]
    shared, own = {"trend": 2 * progress - 1}, {"trend": 2 * progress - 1}
    if not forecast:
        for patterns, (length, most) in ((shared, SHARED_DRIFT), (own, OWN_DRIFT)):
            turns = np.arange(2, min(len(seen) // length, most) + 1)
            patterns["drift"] = 2 * np.cos(np.pi * turns * progress) / turns
    if not timeline.dated or len(past) < 2:
        return shared, own
    step = float(np.median(np.diff(past)))
    if step < 100 and span > (1.1 if forecast else 0.4) * YEAR:
        shared["season"] = _harmonics(days, min(len(seen) // 8, 3, int(YEAR / step / 3)))
        own["season"] = shared["season"][:, : 2 * min(len(seen) // 12, 2)]
    if step < 100 and span > 1.4 * YEAR:
        shared["holidays"] = _indicators(_part_of_year(days), seen)
    if _is_daily(past):
        shared["weekday"] = own["weekday"] = _indicators(_weekday(days), seen)
    if step < 0.9:
        shared["hour"] = _indicators(np.floor(days % 1 * 24 + 1e-6), seen)
    return shared, own


def _is_daily(days: Floats) -> bool:
    return bool(np.ptp(days) >= 13 and np.median(np.diff(days)) < 3.5)


def _weekday(days: Floats) -> Floats:
    """Monday is 0."""
    return np.asarray((np.floor(days) + 3) % 7)


def _part_of_year(days: Floats) -> Floats:
    """The week, or for periods of a month or more the month."""
    return _week(days) if np.median(np.diff(days)) < 25 else np.asarray(np.round(days / (YEAR / 12)) % 12)


def _week(days: Floats) -> Floats:
    """The week of the year, which by ISO 8601 is that of its Thursday."""
    thursday = (np.floor(days) - _weekday(days) + 3).astype(np.int64).astype("datetime64[D]")
    return np.asarray((thursday - thursday.astype("datetime64[Y]")).astype(float) // 7)


def _harmonics(days: Floats, count: int) -> Floats:
    waves = [wave(2 * np.pi * turns * days / YEAR) for turns in range(1, count + 1) for wave in (np.sin, np.cos)]
    return np.array(waves).reshape(-1, len(days)).T


def _indicators(values: Floats, seen: Ints) -> Floats:
    return np.asarray(values[:, None] == np.unique(values[seen]), dtype=float)
