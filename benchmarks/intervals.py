"""Means with their confidence intervals."""

from numpy.typing import ArrayLike

from emlopt.models.earnings import interval


def mean_and_interval(values: ArrayLike, digits: int = 2) -> str:
    """The mean, and half the width of its 95 % interval."""
    low, high = interval(values)
    return f"{(low + high) / 2:.{digits}f} ± {(high - low) / 2:.{digits}f}"
