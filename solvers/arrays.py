"""Names for the array types, and helpers for ragged data."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]


def run_starts(sorted_keys: Ints) -> Bools:
    """True at the first entry of each run of equal keys."""
    return np.diff(sorted_keys, prepend=-1).astype(bool)


def ranks(sorted_keys: Ints) -> Ints:
    """The position of each entry within its run of equal keys."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)


def run_argmin(values: Floats, sorted_keys: Ints) -> Ints:
    """The index of the first smallest value in each run of equal keys."""
    starts = run_starts(sorted_keys)
    smallest = np.minimum.reduceat(values, np.flatnonzero(starts))
    ties = np.flatnonzero(values == smallest[np.cumsum(starts) - 1])
    return ties[run_starts(sorted_keys[ties])]


def times(coefficients: Floats, values: Floats) -> Floats:
    """The product, with zero times infinity equal to zero, as bounds need it."""
    with np.errstate(invalid="ignore"):
        product = coefficients * values
    return np.where(np.isnan(product), 0.0, product)


def chunks(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` items, and at least one each, that cover `count` items."""
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, count, size)]
