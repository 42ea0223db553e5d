"""Rows whose amount is the sum of the rows next to them, and how unlikely that is by chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emlopt.solvers.arrays import Bools, Floats, Ints

LEVELS, LOOK_AHEAD = 5, 50


class Amounts:
    """An additive column. A cell with no number adds nothing."""

    def __init__(self, values: Floats) -> None:
        self.known = np.abs(values) < 1e15
        self.values = np.where(self.known, values, 0.0)
        sample = np.abs(self.values[:: len(values) // 2000 + 1])
        # The step between the numbers as they are written.
        self.step = next(
            (10.0**-digits for digits in range(7) if np.allclose(sample, sample.round(digits), rtol=1e-13, atol=0)),
            1e-7,
        )
        # Small whole numbers are counts, and add up exactly.
        self._rounding = 0.0 if self.step == 1 and np.median(sample) < 1000 else self.step / 2

    def slack(self, parts: Any, total: Any) -> Any:
        """How far the rounding of its parts can put a sum from its total."""
        return self._rounding * (parts > 1) * (1 + parts**0.5) + 1e-9 * abs(total)

    def surprise(self, total: float, parts: Floats) -> float:
        """In bits. Round numbers, such as 100 + 200 = 300, add up by chance far more often than others do."""
        parts = parts[parts != 0]
        if len(parts) < 2 or total == 0:
            return 0.0
        grain = self.step * max(float(np.gcd.reduce(np.rint(parts / self.step).clip(-1e18, 1e18).astype(np.int64))), 1)
        close = max(grain, 2 * abs(total - parts.sum()))
        # One row is seldom as large as many others together.
        size = 1.5 * math.log2(len(parts) / 2) if abs(total) > np.abs(parts).max() else 0.0
        return max(math.log2(abs(total) / close), 0.0) + size


@dataclass(frozen=True, eq=False)
class Chain:
    """Totals with the rows that each sums. It is `complete` if every other row is in one of the sums."""

    totals: list[int]
    parts: list[Ints]
    complete: bool


def chain_of(amounts: Amounts, order: Ints, eligible: Bools, marked: Bools) -> Chain:
    """Walk the rows in this order, and take each that sums the rows since the last total of its level."""
    values, may, sure = (own[order].tolist() for own in (amounts.values, eligible & amounts.known, marked))
    largest = 2 * float(np.abs(amounts.values).max())
    # By level: the running sum and the number of ordinary rows at the last total of that level or a higher one.
    starts, running = [(0.0, 0)] * LEVELS, 0.0
    ordinary: list[int] = []
    found: list[tuple[int, int, int]] = []
    previous = -1
    for place, value in enumerate(values):
        level = previous + 1
        if may[place] and level < LEVELS and (value or sure[place]):
            count = len(ordinary) - starts[level][1]
            if (
                count
                and abs(running - starts[level][0] - value) <= amounts.slack(count, value)
                and (count > 1 or sure[place] or level or not _sum_follows(values, place))
            ):
                found.append((place, starts[level][1], len(ordinary)))
                starts[: level + 1], previous = [(running, len(ordinary))] * (level + 1), level
                continue
        ordinary.append(place)
        running, previous = running + value, -1
        if abs(running - starts[0][0]) > largest:
            break
    rows = order[ordinary]
    return Chain(
        [int(order[place]) for place, _, _ in found],
        [rows[first:last] for _, first, last in found],
        bool(found) and found[-1][0] == len(values) - 1,
    )


def _sum_follows(values: Sequence[float], place: int) -> bool:
    """Whether two equal rows open a larger group, so that the second is no subtotal of the first."""
    running = 2 * values[place]
    for value in values[place + 1 : place + LOOK_AHEAD]:
        if math.isclose(running, value):
            return True
        running += value
    return False


def chains_of(amounts: Amounts, rows: Ints, marked: Bools) -> list[Chain]:
    """Among these rows: totals below or above their groups, with or without a grand total at the other end."""
    chains = []
    for order in (rows, rows[::-1]):
        for eligible in [marked] * bool(marked[rows].any()) + [np.ones_like(marked)]:
            chains.append(chain_of(amounts, order, eligible, marked))
            head = amounts.values[order[0]]
            # A grand total at the other end is no smaller than the rows that it sums, unless many are negative.
            if len(order) > 3 and abs(head) >= np.abs(amounts.values[order]).max() / 2:
                rest = chain_of(amounts, order[1:], eligible, marked)
                parts = np.setdiff1d(order[1:], rest.totals) if rest.complete else order[:0]
                if len(parts) and abs(amounts.values[parts].sum() - head) <= amounts.slack(len(parts), head):
                    chains.append(Chain([*rest.totals, int(order[0])], [*rest.parts, parts], True))
    return [chain for chain in chains if chain.totals]
