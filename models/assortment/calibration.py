"""Making the threshold hold in truth. An optimiser picks the items whose satisfaction was overestimated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import t as student

import emlopt
from emlopt.models.assortment.knapsack import Knapsack, Offer
from emlopt.models.assortment.learning import History, Networks, novelty_model
from emlopt.models.assortment.shelf import Shelf
from emlopt.models.clock import countdown
from emlopt.solvers.arrays import Bools, Floats, Ints

MATCHES, LEVELS, HALVINGS, MOST_RAISES = 8, 12, 8, 12
# A few errors can be alike by chance, so their variance is blended with that of all, as if from so many more items.
PRIOR_ITEMS = 20

_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Assurance:
    """An offer in truth: its `expected` mean satisfaction, the `least` at the confidence, and its expected revenue."""

    expected: float
    least: float
    revenue: float


def require_confidence(confidence: float) -> None:
    if not 0.5 <= confidence < 1:
        raise emlopt.InputError(f"The confidence is {confidence!r}. Give a share from 0.5 to below 1, such as 0.99.")


class Calibration:
    """Judges an offer by the errors on held-out items that match its own in both predictions and in novelty.

    Attributes:
        errors: Of revenue and of satisfaction, a line each, with a column for each held-out item.
    """

    def __init__(self, networks: Networks, held_out: History, features: Floats, confidence: float = 0.99) -> None:
        require_confidence(confidence)
        self.networks, self.confidence = networks, confidence
        self._novelty = novelty_model(held_out, features)
        # A prediction far past anything seen must not pay for other items.
        self._ceilings = 10 * np.abs(held_out.revenue).max(), held_out.satisfaction.max()
        lines = np.vstack([self._scores(held_out.features), held_out.revenue, held_out.satisfaction])
        # The lines of one item err together, so they count as one.
        item = np.unique(held_out.items, return_inverse=True)[1]
        scores, seen = np.split(np.array([np.bincount(item, line) for line in lines]) / np.bincount(item), [3])
        self.errors, self._sorted = seen - scores[:2], np.sort(scores, axis=1)
        self._tree = KDTree(self._ranks(scores))

    def _scores(self, features: Floats) -> Floats:
        with np.errstate(over="ignore"):
            predicted = map(np.minimum, self.networks.predict(features), self._ceilings)
        return np.array([*predicted, self._novelty.decision_function(features)])

    def _ranks(self, scores: Floats) -> Floats:
        """Ties are spread out, so that items that the networks cannot tell apart do not all get the same matches."""
        low, high = (
            np.transpose([np.searchsorted(*pair, side) for pair in zip(self._sorted, scores, strict=True)])
            for side in _SIDES
        )
        return np.random.default_rng(0).uniform(low, high + 1)

    def matched(self, features: Floats) -> "Matched":
        scores = self._scores(features)
        nearest = self._tree.query(self._ranks(scores), int(np.clip(self.errors.shape[1] // 4, 2, MATCHES)))[1]
        return Matched(self, scores[0], scores[1], nearest)


@dataclass(frozen=True, eq=False)
class Matched:
    """Items with their predictions, and with the held-out items that stand for each."""

    calibration: Calibration
    revenue: Floats
    satisfaction: Floats
    nearest: Ints

    def assurance(self, chosen: Bools) -> Assurance:
        if not chosen.any():
            return Assurance(-np.inf, -np.inf, 0.0)
        revenue_errors, errors = self.calibration.errors
        weights = np.bincount(self.nearest[chosen].ravel(), minlength=len(errors)) / self.nearest[chosen].size
        bias, count = float(weights @ errors), 1 / (weights @ weights)
        squares = (count * (errors - bias) ** 2 + PRIOR_ITEMS * errors.var()) / (count + PRIOR_ITEMS - 1)
        # The held-out items are a sample, and so are the offered ones.
        spread = np.sqrt(squares @ (weights**2 + weights / chosen.sum()))
        expected = float(self.satisfaction[chosen].mean()) + bias
        least = expected - student.ppf(self.calibration.confidence, max(count - 1, 1)) * spread
        return Assurance(expected, float(least), float(self.revenue @ chosen + chosen.sum() * weights @ revenue_errors))

    def working_threshold(self, min_satisfaction: float, shelf: Shelf | None = None) -> float:
        """The lowest threshold on the predictions at which the true one is assured."""

        def least(level: float) -> float:
            return self.assurance(Knapsack(self.revenue, self.satisfaction, level, shelf).rounded().chosen).least

        # The assurance rises with the level, until the offer is too small to be sure of.
        levels, reached = [self.satisfaction.min(), *np.quantile(self.satisfaction, np.linspace(0.2, 1, LEVELS))], []
        for low, high in zip([levels[0], *levels], levels, strict=False):
            reached.append(least(high))
            if reached[-1] >= min_satisfaction:
                for _ in range(HALVINGS if low < high else 0):
                    middle = (low + high) / 2
                    low, high = (low, middle) if least(middle) >= min_satisfaction else (middle, high)
                return float(high)
        raise unassured(min_satisfaction, max(reached), self.calibration.confidence)

    def offer(
        self,
        min_satisfaction: float,
        shelf: Shelf | None = None,
        solver: str = "highs",
        time_limit: float | None = None,
    ) -> Offer:
        """The best offer by the predictions whose true satisfaction is assured."""
        left = countdown(time_limit)

        def attempt(level: float) -> tuple[Offer, Assurance]:
            offer = Knapsack(self.revenue, self.satisfaction, level, shelf).solve(solver, left())
            return offer, self.assurance(offer.chosen)

        return self.raised_until_assured(attempt, min_satisfaction, self.working_threshold(min_satisfaction, shelf))

    def raised_until_assured(
        self, attempt: Callable[[float], tuple[Answer, Assurance]], min_satisfaction: float, level: float
    ) -> Answer:
        reached = -np.inf
        for raises in range(MOST_RAISES):
            answer, assurance = attempt(level)
            if (reached := max(reached, assurance.least)) >= min_satisfaction:
                return answer
            if assurance.least == -np.inf:
                break
            level += min_satisfaction - assurance.least + 2**raises * 1e-3 * self.calibration.errors[1].std()
        raise unassured(min_satisfaction, reached, self.calibration.confidence)


def unassured(min_satisfaction: float, reached: float, confidence: float) -> Exception:
    if not np.isfinite(reached):
        return emlopt.InputError("No item both earns something and fits the limits. Check the revenue and the limits.")
    return emlopt.InputError(
        f"No offer meets the threshold {min_satisfaction:g} with {confidence:.0%} confidence: "
        "the most that the history "
        f"supports is {reached:.4g}. Lower the threshold or the confidence, or give more history."
    )
