"""Air time for new and stale items, by Thompson sampling over repeated rounds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import norm

import emlopt
from emlopt.models.assortment.calibration import MOST_RAISES, Matched
from emlopt.models.assortment.knapsack import Knapsack
from emlopt.models.assortment.shelf import Shelf
from emlopt.solvers.arrays import Bools


class Bandit:
    """A normal belief about each item's revenue and satisfaction, which starts at the calibrated predictions.

    Args:
        items: The items, from `Calibration.matched`.
        noise_share: How much of a prediction's squared error is the noise of one round. The rest is the item's own.
        forgetting: The share of what is known of an item that fades in a round, so that a stale one is tried again.

    Attributes:
        mean: The revenue and the satisfaction, a line each. `variance` has the same shape.
    """

    def __init__(self, items: Matched, noise_share: float = 0.5, forgetting: float = 0.02, seed: int = 0) -> None:
        if not (0 < noise_share < 1 and 0 <= forgetting <= 1):
            raise emlopt.InputError(f"noise_share is {noise_share} and forgetting {forgetting}. Give shares of 1.")
        calibration, self._items, self._forgetting = items.calibration, items, forgetting
        errors = calibration.errors
        own = errors[:, items.nearest]
        spread = (own**2).mean(axis=2) + 1e-3 * errors.var(axis=1, keepdims=True) + 1e-100
        self._prior = np.array([items.revenue, items.satisfaction + own[1].mean(axis=1)]), (1 - noise_share) * spread
        self.mean, self.variance = (part.copy() for part in self._prior)
        self._noise, self._random = noise_share * spread, np.random.default_rng(seed)

    def offer(self, min_satisfaction: float, shelf: Shelf | None = None, explore: bool = True) -> Bools:
        """The items for the next round. A draw from the belief ranks them, and its mean keeps the threshold."""
        greedy = Knapsack(self.mean[0], self.mean[1], min_satisfaction, shelf)
        luck = self._random.normal(0, np.sqrt(self.variance)) * explore
        values, chosen = self.mean[0] + luck[0] + greedy.relax().prices[0] * luck[1], greedy.rounded().chosen
        margin = -np.inf
        for _ in range(MOST_RAISES):
            if (needed := self._margin(chosen)) <= margin:
                return chosen
            margin = 1.05 * needed
            chosen = Knapsack(values, self.mean[1], min_satisfaction + margin, shelf).rounded().chosen
        raise emlopt.InputError(
            f"The belief assures no offer of a satisfaction of {min_satisfaction:g}. Lower the threshold."
        )

    def _margin(self, chosen: Bools) -> float:
        """For the error that the predictions share, as far as the belief still rests on them, and each item's own."""
        if not chosen.any():
            return 0.0
        assurance, variance = self._items.assurance(chosen), self.variance[1, chosen]
        shared = (assurance.expected - assurance.least) * (variance / self._prior[1][1, chosen]).mean()
        return float(shared + norm.ppf(self._items.calibration.confidence) * np.sqrt(variance.sum()) / chosen.sum())

    def observe(self, chosen: Bools, revenue: ArrayLike, satisfaction: ArrayLike) -> None:
        """End a round with what the chosen items earned and scored, in their order."""
        try:
            seen = np.asarray_chkfinite([revenue, satisfaction], dtype=float).reshape(self.mean[:, chosen].shape)
        except (IndexError, ValueError) as error:
            raise emlopt.InputError(f"The round is unusable: {error}. Give two numbers for each chosen item.") from None
        gain = self.variance[:, chosen] / (self.variance + self._noise)[:, chosen]
        self.mean[:, chosen] += gain * (seen - self.mean[:, chosen])
        self.variance[:, chosen] *= 1 - gain
        kept = 1 - self._forgetting
        self.mean = self._prior[0] + np.sqrt(kept) * (self.mean - self._prior[0])
        self.variance = self._prior[1] + kept * (self.variance - self._prior[1])
