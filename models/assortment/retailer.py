"""A generated retailer with a known truth, whose history covers only what its buyer chose to offer."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from emlopt.models.assortment.knapsack import Knapsack, cut_back
from emlopt.models.assortment.learning import History
from emlopt.solvers.arrays import Bools, Floats

# The logarithm of a typical item's revenue, and the log-odds that it disappoints a customer.
CATEGORIES = {
    "groceries": (1.8, -3.6),
    "books": (1.2, -3.4),
    "beauty": (1.6, -3.3),
    "toys": (1.4, -3.2),
    "phones": (3.0, -2.4),
    "computers": (3.0, -2.2),
    "clothing": (1.6, -1.5),
    "shoes": (1.8, -1.4),
    "furniture": (2.2, -1.0),
    "garden": (0.6, -0.2),
    "spares": (0.2, 0.0),
    "imports": (0.4, 0.3),
}
TRAITS = ("price", "brand", "discount", "size", "fragility", "lead time")
# Standard deviations: of a trait's effect, which each category has its own of, and of what no feature tells.
TRAIT_EFFECT, HIDDEN_EFFECT = 0.35, 0.1
REVENUE_NOISE, RATINGS, LEAST_CHANCE = 0.4, 40, 0.15


@dataclass(frozen=True, eq=False)
class Retailer:
    """The `features` of the new items on offer, their true `revenue` and `satisfaction`, and the `history`."""

    features: Floats
    revenue: Floats
    satisfaction: Floats
    history: History

    def observe(self, chosen: Bools, random: np.random.Generator) -> tuple[Floats, Floats]:
        """The noisy revenue and satisfaction of the chosen items in one round."""
        return _observed(self.revenue[chosen], self.satisfaction[chosen], random)

    def regret(self, chosen: Bools, min_satisfaction: float) -> float:
        """The share of the true optimum's revenue lost, after cutting the offer back to the true threshold."""
        best = Knapsack(self.revenue, self.satisfaction, min_satisfaction).solve().revenue
        return max(1 - float(self.revenue @ cut_back(chosen, self.satisfaction, min_satisfaction)) / best, 0.0)


def generate_retailer(seed: int = 0, items: int = 4000, past_items: int = 20_000) -> Retailer:
    """Of the `past_items`, the buyer offered a little over half, by their category, brand and size."""
    random, count = np.random.default_rng(seed), items + past_items
    effects = random.normal(0, TRAIT_EFFECT, (len(CATEGORIES), 2, len(TRAITS)))
    category, traits = random.integers(len(CATEGORIES), size=count), random.normal(size=(count, len(TRAITS)))
    typical = np.array(list(CATEGORIES.values()))[category]
    worth, risk = (typical + np.matvec(effects[category], traits) + random.normal(0, HIDDEN_EFFECT, (count, 2))).T
    features = np.hstack([traits, np.eye(len(CATEGORIES))[category]])
    revenue, satisfaction = np.exp(worth), expit(-risk)
    liking = -1 - 0.7 * typical[:, 1] + 0.7 * (traits[:, TRAITS.index("brand")] - traits[:, TRAITS.index("size")])
    offered = (random.random(count) < LEAST_CHANCE + (1 - LEAST_CHANCE) * expit(liking)) & (np.arange(count) >= items)
    history = History(features[offered], *_observed(revenue[offered], satisfaction[offered], random))
    return Retailer(features[:items], revenue[:items], satisfaction[:items], history)


def _observed(revenue: Floats, satisfaction: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    noise = random.gamma(REVENUE_NOISE**-2, REVENUE_NOISE**2, len(revenue))
    return revenue * noise, random.binomial(RATINGS, satisfaction) / RATINGS
