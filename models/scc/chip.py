"""A grid of cores, and the four features by which each is known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import emlopt
from emlopt.solvers.arrays import Floats, Ints

# Cycles per instruction. A low one runs hot. An empty slot counts as a job at the high end.
CPI_RANGE = (0.5, 35.0)
FEATURES = ("mean CPI", "least CPI", "neighbours' mean CPI", "others' mean CPI")
MOST_BINARIES = 250_000


@dataclass(frozen=True)
class Chip:
    """Cores are numbered by row, and each runs `slots` jobs."""

    rows: int = 8
    columns: int = 6
    slots: int = 6

    def __post_init__(self) -> None:
        if not all(isinstance(size, int) and size >= 1 for size in (self.rows, self.columns, self.slots)):
            raise emlopt.InputError(f"{self} has a size that is no whole number of at least 1. Correct it.")

    @property
    def cores(self) -> int:
        return self.rows * self.columns

    @property
    def jobs(self) -> int:
        return self.cores * self.slots

    @cached_property
    def places(self) -> Ints:
        return np.indices((self.rows, self.columns)).reshape(2, -1).T

    @cached_property
    def averages(self) -> tuple[Floats, Floats]:
        """The weights of the mean over each core's up to 8 neighbours, and over the rest. With none, over all cores."""
        distance = np.abs(self.places[:, None] - self.places).max(axis=2)
        near, far = (own | ~own.any(axis=1, keepdims=True) for own in (distance == 1, distance > 1))
        return near / near.sum(axis=1, keepdims=True), far / far.sum(axis=1, keepdims=True)

    def features(self, loads: Floats) -> Floats:
        """(..., cores, 4), from the CPIs (..., cores, slots)."""
        mean = loads.mean(axis=-1)
        return np.stack([mean, loads.min(axis=-1), *(mean @ weights.T for weights in self.averages)], axis=-1)

    def loads(self, cpi: Floats, cores: Ints) -> Floats:
        """The CPIs in each core's slots, if each job is on its core."""
        loads, order = np.full((self.cores, self.slots), CPI_RANGE[1]), np.argsort(cores, kind="stable")
        loads[cores[order], np.arange(len(cpi)) - np.searchsorted(cores[order], cores[order])] = cpi[order]
        return loads
