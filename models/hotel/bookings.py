"""A hotel's own bookings: reading a file of them, and generating one."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

import emlopt
from emlopt.models.hotel.market import require_rooms
from emlopt.models.hotel.policies import Policy
from emlopt.models.hotel.seasons import draw_seasons
from emlopt.models.tables import Dialect, Table, read_table
from emlopt.models.tables.reading import require_mapping_used
from emlopt.solvers.arrays import Bools, Floats, Ints

SPELLINGS = (
    ("booking date", "booked", "booking", "booked on"),
    ("arrival", "arrival date", "check-in", "check in"),
    ("nights",),
    ("rooms",),
    ("price",),
    ("cancelled", "canceled"),
)
FEWEST_BOOKINGS, MOST_NIGHTS, MOST_DAYS_AHEAD, MOST_YEARS = 30, 120, 1100, 15
LONGEST_GAP = 200
YES, NO = {"1", "1.0", "1,0", "yes", "y", "true", "x"}, {"", "0", "0.0", "0,0", "no", "n", "false"}
EPOCH = date(1970, 1, 1).toordinal()


@dataclass(frozen=True, eq=False)
class Bookings:
    """Days are ordinals of dates. A price is that of one room for one night."""

    booked: Ints
    arrival: Ints
    nights: Ints
    rooms: Ints
    price: Floats
    cancelled: Bools

    def occupancy(self) -> Ints:
        """By night from the first arrival, without the cancelled."""
        first, kept = self.arrival - self.arrival.min(), self.rooms * ~self.cancelled
        size = int((first + self.nights).max()) + 1
        return np.cumsum(np.bincount(first, kept, size) - np.bincount(first + self.nights, kept, size)).astype(np.int64)


def read_bookings(source: Any, rooms: int, dialect: Dialect | None = None) -> Bookings:
    """From a CSV or xlsx file, a DataFrame or a dict: booking date, arrival, nights, rooms, price and cancelled."""
    require_rooms(rooms)
    table = read_table(source, [names[0] for names in SPELLINGS if len(names) == 1], dialect)
    require_mapping_used([table], [name for names in SPELLINGS for name in names])
    # A column that the user mapped goes before one that only has a usual name.
    mapped = {table.find(name) for name in table.dialect.columns}
    found = [[table.find(name) for name in names if table.has(name)] or [table.find(names[0])] for names in SPELLINGS]
    columns = [max(names, key=mapped.__contains__) for names in found]
    table.without_totals(columns[2:5], period=columns[0]).require_none_left_out()
    table.require_cells(numbers=columns[2:5], dates=columns[:2])
    booked, arrival = (table.dates(column).astype("datetime64[D]").astype(np.int64) + EPOCH for column in columns[:2])
    nights, wanted, price = map(table.numbers, columns[2:5])
    checks = [
        (columns[1], arrival < booked, "is an arrival before its booking"),
        (columns[1], arrival - booked > MOST_DAYS_AHEAD, f"is over {MOST_DAYS_AHEAD} days after its booking"),
        (
            columns[1],
            arrival < arrival.max(initial=0) - 365 * MOST_YEARS,
            f"is over {MOST_YEARS} years before the last arrival",
        ),
        (columns[0], _is_stray(booked), f"is over {LONGEST_GAP} days after nearly all other bookings"),
        ("nights", nights == 0, "is a stay of zero nights"),
        ("nights", ~np.isin(nights, np.arange(1, MOST_NIGHTS + 1)), f"is no whole number from 1 to {MOST_NIGHTS}"),
        ("rooms", wanted > rooms, f"is more rooms than the hotel's {rooms}"),
        ("rooms", (wanted < 1) | (wanted % 1 != 0), "is no whole number of at least 1"),
        ("price", (price <= 0) | (price > 1e12), "is no positive price"),
    ]
    for column, wrong, cause in checks:
        if wrong.any():
            raise table.error(int(wrong.argmax()), column, cause, "Correct it, or remove the row.")
    bookings = Bookings(
        booked, arrival, nights.astype(np.int64), wanted.astype(np.int64), price, _flags(table, columns[5])
    )
    if len(table):
        _require_room(table, bookings, rooms)
    if (~bookings.cancelled).sum() < FEWEST_BOOKINGS:
        raise emlopt.InputError(
            f"{table.name} has too few bookings that were not cancelled. Give at least {FEWEST_BOOKINGS}."
        )
    return bookings


def _is_stray(booked: Ints) -> Bools:
    """A mistyped year would move the season that is simulated."""
    return np.asarray(booked > np.quantile(booked, 0.98) + LONGEST_GAP if len(booked) else booked > 0)


def _flags(table: Table, column: str) -> Bools:
    cells = [cell.casefold() for cell in table.text(column)]
    for row in (row for row, cell in enumerate(cells) if cell not in YES and cell not in NO):
        raise table.error(row, column, "is neither yes nor no", "Write 1 or 0.")
    return np.isin(cells, list(YES))


def _require_room(table: Table, bookings: Bookings, rooms: int) -> None:
    for night in (bookings.arrival.min() + np.flatnonzero(bookings.occupancy() > rooms)).tolist():
        staying = np.flatnonzero(
            (bookings.arrival <= night) & (night < bookings.arrival + bookings.nights) & ~bookings.cancelled
        )
        staying = staying[np.argsort(bookings.booked[staying], kind="stable")]
        row = int(staying[(bookings.rooms[staying].cumsum() > rooms).argmax()])
        cause = f"makes more rooms sold for the night of {date.fromordinal(night)} than the hotel's {rooms}"
        raise table.error(row, "rooms", cause, "Correct the row, or the number of rooms.")


def generate_bookings(policy: Policy, seed: int = 0, first_day: date = date(2025, 1, 6)) -> dict[str, Any]:
    """The table by column that one simulated season would leave behind."""
    season = draw_seasons(policy.market, 1, np.random.default_rng(seed))
    paid, undone = policy.play(season)[1], np.flatnonzero(season.request_before)
    sold, start = np.flatnonzero(paid), np.datetime64(first_day)
    days = {"booking date": np.floor(season.time[sold]).astype(np.int64), "arrival": season.arrival[sold]}
    return {
        **{name: (start + day).astype(str).tolist() for name, day in days.items()},
        "nights": season.nights[sold].tolist(),
        "rooms": season.rooms[sold].tolist(),
        "price": paid[sold].round(2).tolist(),
        "cancelled": np.isin(sold, undone - season.request_before[undone]).astype(int).tolist(),
    }
