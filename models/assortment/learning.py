"""Learning revenue and satisfaction from features, apart from the decision."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import emlopt
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.options import require_count, require_seed

NEIGHBOURS, MOST_NEURONS = 5, 1024


@dataclass(frozen=True, eq=False)
class History:
    """A line for each time that an item was offered. `item` numbers the items, if some have several lines."""

    features: Floats
    revenue: Floats
    satisfaction: Floats
    item: Ints | None = None

    def __len__(self) -> int:
        return len(self.revenue)

    def __getitem__(self, rows: Ints | Bools) -> "History":
        return History(self.features[rows], self.revenue[rows], self.satisfaction[rows], self.items[rows])

    def __add__(self, other: "History") -> "History":
        parts = zip(
            (self.features, self.revenue, self.satisfaction),
            (other.features, other.revenue, other.satisfaction),
            strict=True,
        )
        features, revenue, satisfaction = map(np.concatenate, parts)
        return History(features, revenue, satisfaction)

    @property
    def items(self) -> Ints:
        return np.arange(len(self)) if self.item is None else self.item

    def split(self, share: float, seed: int) -> tuple["History", "History"]:
        """The rest, and this share of the items."""
        items = np.random.default_rng(seed).permutation(np.unique(self.items))
        held = np.isin(self.items, items[: round(share * len(items))])
        return self[~held], self[held]


@dataclass(frozen=True, eq=False)
class Networks:
    """Two scikit-learn networks on the same features. `Predictor` takes each as it is."""

    revenue: Any
    satisfaction: Any

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        return self.revenue.predict(features), self.satisfaction.predict(features)


@dataclass(frozen=True)
class Training:
    """The settings of the separate fit, from which the other methods start.

    Attributes:
        layers: The hidden layers of each network.
        penalty: On the squared weights.
        starts: So many networks are trained, and the best fit is kept.
        reweighted: Weigh the history to look like the items on offer.
    """

    layers: tuple[int, ...] = (32,)
    penalty: float = 0.3
    starts: int = 2
    reweighted: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        for size in self.layers:
            require_count("The number of neurons", size, 1, MOST_NEURONS)
        require_count("starts", self.starts)
        require_seed(self.seed)


def novelty_model(history: History, features: Floats) -> Any:
    """Its `decision_function` is the log-odds that an item is among these, and not in the history."""
    is_new = np.arange(len(history) + len(features)) >= len(history)
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
    return model.fit(np.vstack([history.features, features]), is_new)


def likeness(history: History, features: Floats) -> Floats:
    """Weights with mean 1 that make the history look like these items. None gets more than about 10."""
    odds = 10 * expit(novelty_model(history, features).decision_function(history.features) - np.log(10))
    return np.asarray(odds / odds.mean())


def fit_separately(history: History, features: Floats, training: Training) -> Networks:
    """Revenue by the Poisson loss, unless some is negative, and satisfaction by least squares."""
    weights = likeness(history, features) if training.reweighted else None
    seeds = np.random.default_rng(training.seed).integers(2**32, size=training.starts).tolist()

    def best_fit(targets: Floats, counts: bool) -> Any:
        options: dict[str, Any] = {"penalty": training.penalty, "counts": counts, "weights": weights}
        fits = [emlopt.fit_network(history.features, targets, training.layers, seed=seed, **options) for seed in seeds]
        return min(fits, key=lambda network: network.loss_)

    return Networks(
        best_fit(history.revenue, bool(history.revenue.min() >= 0 < history.revenue.max())),
        best_fit(history.satisfaction, False),
    )


def synthetic_labels(networks: Networks, history: History, features: Floats) -> tuple[History, Floats]:
    """The predictions, corrected by the errors on the most alike items in the history; and how far those are."""
    scaler = StandardScaler().fit(history.features)
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(history))).fit(scaler.transform(history.features))
    distance, nearest = search.kneighbors(scaler.transform(features))
    (revenue, satisfaction), (past_revenue, past_satisfaction) = map(networks.predict, (features, history.features))
    revenue = np.maximum(revenue + (history.revenue - past_revenue)[nearest].mean(axis=1), history.revenue.min())
    satisfaction = satisfaction + (history.satisfaction - past_satisfaction)[nearest].mean(axis=1)
    return History(features, revenue, satisfaction), distance.mean(axis=1)


def self_train(
    networks: Networks, history: History, features: Floats, training: Training, share: float = 1.0
) -> Networks:
    """Fit again, with synthetic labels for the `share` of unobserved items that lie nearest to the history."""
    labelled, distance = synthetic_labels(networks, history, features)
    return fit_separately(history + labelled[distance <= np.quantile(distance, share)], features, training)
