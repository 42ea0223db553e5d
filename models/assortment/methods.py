"""The ways to learn from a history, and their comparison on the generated retailer."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

import emlopt
from emlopt.models.assortment.bandit import Bandit
from emlopt.models.assortment.calibration import Calibration, Matched, require_confidence
from emlopt.models.assortment.learning import History, Training, fit_separately, self_train
from emlopt.models.assortment.retailer import Retailer
from emlopt.solvers.arrays import Bools, Floats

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
    for method in set(methods).difference(METHODS):
        raise emlopt.InputError(f"There is no method {method!r}. Choose among {', '.join(METHODS)}.")
    if "joint" in methods and not find_spec("torch"):
        raise emlopt.MissingExtraError("Joint training needs torch. Install emlopt with its `torch` extra.")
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
class Comparison:
    """`methods` have the same data. `bandit` has the separate method's later rounds, each with more."""

    methods: dict[str, Score]
    bandit: list[Score]


def compare(
    retailer: Retailer,
    min_satisfaction: float = 0.9,
    training: Training | None = None,
    confidence: float = 0.99,
    rounds: int = 10,
    solver: str = "highs",
    time_limit: float | None = None,
) -> Comparison:
    training = training or Training(SMALL_NETWORK)
    learned = learn(retailer.history, retailer.features, min_satisfaction, METHODS, training, confidence)
    offers = {name: items.offer(min_satisfaction, None, solver, time_limit).chosen for name, items in learned.items()}
    bandit, random, later = Bandit(learned["separate"], seed=training.seed), np.random.default_rng(training.seed), []
    for _ in range(rounds):
        later.append(score(retailer, chosen := bandit.offer(min_satisfaction), min_satisfaction))
        bandit.observe(chosen, *retailer.observe(chosen, random))
    return Comparison({name: score(retailer, chosen, min_satisfaction) for name, chosen in offers.items()}, later)
