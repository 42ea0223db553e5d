"""Means with their confidence intervals."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import sem, t


def mean_and_interval(values: ArrayLike, digits: int = 2) -> str:
    """The mean, and half the width of its 95 % interval."""
    sample = np.asarray(values, dtype=float)
    return f"{sample.mean():.{digits}f} ± {t.ppf(0.975, len(sample) - 1) * sem(sample):.{digits}f}"
