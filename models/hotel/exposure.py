"""What bookings tell of the guests once nights sell out, since a guest who finds no room leaves no row.

Each kind of request (arrival, nights, rooms) counts only up to the day on which the hotel may have stopped having room
for it. Until then it is seen in full, so counts over exposure estimate the demand, whatever happened later.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import minimize_scalar

from emlopt.models.hotel.bookings import Bookings
from emlopt.solvers.arrays import Bools, Floats, Ints

# The file does not date a cancellation. To be on the safe side, the room is held for this share of the time to arrival.
HELD = 0.75
# Demand is never taken for more than 20 times what was seen of it.
LEAST_SEEN = 0.05
ROUNDS, LEVEL_DAYS, PRICE_BANDS = 60, 15, 8
# Each day ahead is drawn towards an exponential trend as if by so many bookings. That trend is no steeper than this.
TREND_BOOKINGS, STEEPEST_TREND = 2.0, 0.1


@dataclass(frozen=True, eq=False)
class Guests:
    """Shares as in `Market`. For each day of arrival, `count` has the bookings that count, and `seen` their share."""

    advance: Floats
    nights: Floats
    group: Floats
    count: Floats
    seen: Floats
    # Whether sold-out nights hide more than can be inferred.
    lower_bound: bool


def estimate_guests(bookings: Bookings, rooms: int, first: int, price: Floats, rows: Bools) -> Guests:
    """From the `rows` that arrive from the `first` day on. `price` has the mean of each of those days."""
    day, ahead = bookings.arrival[rows] - first, (bookings.arrival - bookings.booked)[rows]
    (stays, stay), (groups, group) = (
        np.unique(own[rows], return_inverse=True) for own in (bookings.nights, bookings.rooms)
    )
    band = np.digitize(price, np.quantile(price, np.arange(1, PRICE_BANDS) / PRICE_BANDS))
    days = len(price)
    horizon, arrivals = int(ahead.max()) + 1, first + np.arange(days)
    # By day, stay and group: a request counts if it came at least `closed`, and fewer than `opened`, days ahead.
    opened = np.minimum(arrivals - bookings.booked.min() + 1, horizon)[:, None, None]
    closed = (arrivals[:, None, None] - _last_open(bookings, rooms, arrivals, stays, groups)).clip(0, opened)
    counts = ahead >= closed[day, stay, group]
    by_day, by_ahead, by_stay, by_group = (
        np.bincount(own, counts, size).astype(float)
        for own, size in zip((day, ahead, stay, group), (days, horizon, len(stays), len(groups)), strict=True)
    )

    # Iterative proportional fitting of a product of the factors: season, price, days ahead, stay and group.
    appeal = np.ones(PRICE_BANDS)
    advance, nights, sizes = (_shares(np.bincount(own)) for own in (ahead, stay, group))
    for _ in range(ROUNDS):
        within = np.cumsum([0, *advance])
        exposed = within[opened] - within[closed]
        # A level for each day alone would read luck that closed it early as demand.
        seen = exposed @ sizes @ nights
        nearby = uniform_filter1d([by_day, seen * appeal[band]], LEVEL_DAYS)
        level = nearby[0] / np.maximum(nearby[1], 1e-9)
        appeal = (np.bincount(band, by_day) + 1) / (np.bincount(band, level * seen) + 1)
        level *= appeal[band]
        nights = _shares((by_stay + nights) / (level @ (exposed @ sizes) + 1))
        sizes = _shares((by_group + sizes) / (level @ (nights @ exposed) + 1))
        weights = level[:, None, None] * np.outer(nights, sizes)
        ends = (
            np.bincount(np.broadcast_to(end, closed.shape).ravel(), weights.ravel(), horizon + 1)
            for end in (closed, opened)
        )
        advance = _advance(by_ahead, np.subtract(*ends).cumsum()[:-1].clip(0))
    within = np.cumsum([0, *advance])
    seen = (within[opened] - within[closed]) @ sizes @ nights + 1e-12
    # The day on which a night fills counts whole, though the guests who came later that day found no room.
    filling = (ahead == closed[day, stay, group]) & (ahead == 0)
    scarce = seen.mean() < LEAST_SEEN
    seen = np.minimum(seen * LEAST_SEEN / seen.mean(), 1.0) if scarce else seen
    nights, sizes = _shares(np.bincount(stays - 1, nights)), _shares(np.bincount(groups - 1, sizes))
    return Guests(advance, nights, sizes, by_day, seen, bool(scarce or filling.mean() > 0.25))


def _last_open(bookings: Bookings, rooms: int, arrivals: Ints, stays: Ints, groups: Ints) -> Ints:
    """By arrival, stay and group: the last day up to which each morning found room for it."""
    start, nights = int(bookings.booked.min()), len(arrivals) + int(stays.max())
    times = int(arrivals[-1]) - start + 2
    first, last = ((bookings.arrival - arrivals[0] + own).clip(0, nights) for own in (0, bookings.nights))
    booked = bookings.booked - start + 1
    freed = booked + np.ceil(HELD * (bookings.arrival - bookings.booked)).astype(np.int64)
    changes = np.zeros((nights + 1, times + 1), dtype=np.int32)
    for time, taken in ((booked, bookings.rooms), (freed, -bookings.rooms * bookings.cancelled)):
        np.add.at(changes, (first, time.clip(max=times)), taken)
        np.add.at(changes, (last, time.clip(max=times)), -taken)
    fullest = np.maximum.accumulate(changes.cumsum(axis=0).cumsum(axis=1), axis=1)
    by_night = start - 1 + np.array([np.searchsorted(own, rooms - groups, "right") for own in fullest])
    during = by_night[np.arange(len(arrivals))[:, None] + np.arange(stays.max())]
    return np.asarray(np.minimum.accumulate(during, axis=1)[:, stays - 1])


def _advance(count: Floats, exposure: Floats) -> Floats:
    """Where no night was still open, the trend of the earlier days is all that there is to go by."""
    ahead = np.arange(len(count))

    def surprise(slope: float) -> float:
        # The 10 keeps the trend level where the bookings say nothing of it.
        return float(slope * (count @ ahead + 10) + count.sum() * np.log(exposure @ np.exp(-slope * ahead) + 1e-100))

    trend = np.exp(-minimize_scalar(surprise, bounds=(0, STEEPEST_TREND)).x * ahead)
    expected = count.sum() * _shares(exposure * trend)
    return _shares(trend * (count + TREND_BOOKINGS) / (expected + TREND_BOOKINGS))


def _shares(weights: Floats | Ints) -> Floats:
    return np.asarray(weights / (weights.sum() or 1.0), dtype=float)
