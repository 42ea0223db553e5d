"""How sure a mean is."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def interval(values: ArrayLike) -> tuple[float, float]:
    """The 95 % confidence interval of the mean. That of one value is the value."""
    sample = np.asarray(values, dtype=float)
    reach = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / np.sqrt(len(sample)) if len(sample) > 1 else 0.0
    return float(sample.mean() - reach), float(sample.mean() + reach)
