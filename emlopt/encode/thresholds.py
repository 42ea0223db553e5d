"""A threshold on `offset + factor * column` as one on the column, exact in floating point."""

import numpy as np

from emlopt.graph.trail import ADD, MULTIPLY, last_at_most
from emlopt.solvers.arrays import Bools, Floats


def column_thresholds(offset: Floats, factor: Floats, whole: Bools, thresholds: Floats) -> tuple[Floats, Floats]:
    """The two neighbouring values of the column between which the split changes sides."""
    last = thresholds.copy()
    moved = np.flatnonzero((offset != 0) | (np.abs(factor) != 1))
    steps = np.empty((len(moved), 2, 2))
    steps[:, :, 0] = (MULTIPLY, ADD)
    steps[:, 0, 1] = np.abs(factor[moved])
    steps[:, 1, 1] = offset[moved]
    last[moved] = last_at_most(steps, np.arange(len(moved)), thresholds[moved])
    last = np.where(whole, np.floor(last), last)
    following = np.where(whole, last + 1, np.nextafter(last, np.inf))
    return np.where(factor > 0, last, -following), np.where(factor > 0, following, -last)
