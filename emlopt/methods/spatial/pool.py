"""The open regions of a search."""

import numpy as np

from emlopt import tuning
from emlopt.methods.spatial.expand import Regions
from emlopt.solvers.arrays import Ints


def blank_regions(count: int, units: int) -> Regions:
    return Regions(
        np.empty((count, units)),
        np.empty((count, units)),
        np.empty((count, units), dtype=bool),
        np.full(count, np.inf),
        np.zeros(count, dtype=np.int64),
    )


class Pool:
    """A free line has the bound inf."""

    def __init__(self, units: int) -> None:
        self._regions = blank_regions(tuning.POOL_FIRST_CAPACITY, units)
        region_bytes = sum(part[0].nbytes for part in (self._regions.lower, self._regions.upper, self._regions.imposed))
        self._comfortable = tuning.POOL_MOST_BYTES // region_bytes

    @property
    def bound(self) -> float:
        return float(self._regions.bound.min())

    def __len__(self) -> int:
        return int((self._regions.bound < np.inf).sum())

    def add(self, regions: Regions, lines: slice) -> None:
        count = len(regions.bound[lines])
        smaller = self._regions
        while len(free := np.flatnonzero(self._regions.bound == np.inf)) < count:
            self._regions = blank_regions(len(smaller.bound) * 3 // 2 + count, smaller.lower.shape[1])
            for larger, part in zip(self._regions, smaller, strict=True):
                larger[: len(part)] = part
        for part, new in zip(self._regions, regions, strict=True):
            part[free[:count]] = new[lines]

    def close(self, cutoff: float) -> float:
        """Drop the regions that cannot beat `cutoff`, and return their least bound."""
        bound = self._regions.bound
        beaten = bound >= cutoff
        least = float(bound[beaten].min(initial=np.inf))
        bound[beaten] = np.inf
        return least

    def take(self, count: int, hands: int) -> list[Regions]:
        """The most promising regions, dealt out best first."""
        bound = self._regions.bound
        lines = np.flatnonzero(bound < np.inf)
        rank = bound[lines] * (1 if len(lines) < self._comfortable else -1)
        chosen: Ints = np.argpartition(rank, count)[:count] if count < len(lines) else np.arange(len(lines))
        lines = lines[chosen[np.argsort(rank[chosen], kind="stable")]]
        dealt = [Regions._make(part[lines[hand::hands]] for part in self._regions) for hand in range(hands)]
        bound[lines] = np.inf
        return [hand for hand in dealt if len(hand.bound)]
