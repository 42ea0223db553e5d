"""The ways to learn from a history, and their comparison on the generated retailer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import emlopt
from emlopt.models.assortment import report
from emlopt.models.assortment.bandit import Bandit
from emlopt.models.assortment.calibration import Calibration, Matched, require_confidence
from emlopt.models.assortment.learning import History, Training, fit_separately, self_train
from emlopt.models.assortment.retailer import Retailer
from emlopt.models.report import Report
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.options import require_choice, require_extra

if TYPE_CHECKING:
    from emlopt.plots import Picture

METHODS = ("separate", "self-training", "joint")
HELD_OUT = 0.3
# Too few neurons to give each category of the generated retailer its own effects.
SMALL_NETWORK = (4,)


def learn(
    history: History,
    features: Floats,
    min_satisfaction: float,
    methods: Sequence[str] = ("separate",),
    training: Training | None = None,
    confidence: float = 0.99,
) -> dict[str, Matched]:
    """By method: the items with these features, as predicted by networks that share their data and their start."""
    for method in methods:
        require_choice("method", method, METHODS)
    if "joint" in methods:
        require_extra("Joint training", "torch", "torch")
    require_confidence(confidence)
    if not min_satisfaction <= (best := history.satisfaction.max()):
        raise emlopt.InputError(
            f"No item meets the threshold {min_satisfaction:g}: the history's satisfaction is at most {best:g}. "
            "Lower the threshold, or write it on that scale."
        )
    training = training or Training()
    known, held_out = history.split(HELD_OUT, training.seed)
    networks = {"separate": (start := fit_separately(known, features, training))}
    if "self-training" in methods:
        networks["self-training"] = self_train(start, known, features, training)
    if "joint" in methods:
        from emlopt.models.assortment.joint import JointTraining, fit_jointly

        networks["joint"] = fit_jointly(start, known, features, min_satisfaction, JointTraining(), training.seed)
    return {name: Calibration(networks[name], held_out, features, confidence).matched(features) for name in methods}


@dataclass(frozen=True)
class Score:
    """An offer in truth: the share of the best revenue that it loses, its mean satisfaction, revenue and size."""

    regret: float
    satisfaction: float
    revenue: float
    items: int


def score(retailer: Retailer, chosen: Bools, min_satisfaction: float) -> Score:
    satisfaction = float(retailer.satisfaction[chosen].mean()) if chosen.any() else 0.0
    return Score(
        retailer.regret(chosen, min_satisfaction), satisfaction, float(retailer.revenue @ chosen), int(chosen.sum())
    )


@dataclass(frozen=True, eq=False)
class Comparison(Report):
    """`methods` have the same data. `bandit` has the separate method's later rounds, each with more."""

    methods: dict[str, Score]
    bandit: list[Score]
    retailer: Retailer
    min_satisfaction: float
    neurons: int

    def __str__(self) -> str:
        return report.comparison_text(self)

    def to_dict(self) -> dict[str, Any]:
        return report.comparison_data(self)

    def plot(self) -> "Picture":
        """Each method's offer under the true front, and the bandit's regret by round."""
        from emlopt.models.assortment.plot import plot_comparison

        return plot_comparison(self)


def compare_methods(
    retailer: Retailer,
    min_satisfaction: float = 0.9,
    training: Training | None = None,
    confidence: float = 0.99,
    rounds: int = 10,
    solver: str = "highs",
    time_limit: float | None = None,
) -> Comparison:
    """Every method of learning on the same history, and so many `rounds` of the bandit, judged by the truth.

    The networks have 4 neurons unless `training` says otherwise. The other arguments are those of `plan_assortment`.
    """
    training = training or Training(SMALL_NETWORK)
    learned = learn(retailer.history, retailer.features, min_satisfaction, METHODS, training, confidence)
    offers = {name: items.offer(min_satisfaction, None, solver, time_limit).chosen for name, items in learned.items()}
    bandit, random, later = Bandit(learned["separate"], seed=training.seed), np.random.default_rng(training.seed), []
    for _ in range(rounds):
        later.append(score(retailer, chosen := bandit.offer(min_satisfaction), min_satisfaction))
        bandit.observe(chosen, *retailer.observe(chosen, random))
    scores = {name: score(retailer, chosen, min_satisfaction) for name, chosen in offers.items()}
    return Comparison(scores, later, retailer, min_satisfaction, sum(training.layers))
