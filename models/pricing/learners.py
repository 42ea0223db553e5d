"""The kinds of demand model, and the choice among them on held-out rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import emlopt
from emlopt.models.pricing.response import Observations, Response, fit_response
from emlopt.solvers.arrays import Floats
from emlopt.solvers.options import require_choice

# Up to this many rows, every row is held out in turn. Past it, one fifth is enough.
MOST_ROWS_TO_ROTATE, FOLDS = 4000, 5
NAIVE = "naive"


def _straight(features: Floats, units: Floats, seed: int) -> Any:
    """The response's own line, which stops at zero: one ReLU."""
    network = emlopt.fit_network(features[:2], units[:2], (1,), seed=seed)
    network.coefs_, network.intercepts_ = [np.eye(features.shape[1], 1), np.ones((1, 1))], [np.zeros(1), np.zeros(1)]
    return network


def _log_linear(features: Floats, units: Floats, seed: int) -> Any:
    square = PolynomialFeatures((2, 2), interaction_only=True, include_bias=False)
    terms = make_column_transformer(("passthrough", [0]), (square, [1, 2]))
    return make_pipeline(terms, PoissonRegressor(alpha=1e-7, tol=1e-7)).fit(features, units)


def _network(features: Floats, units: Floats, seed: int) -> Any:
    return emlopt.fit_network(features, units, (16, 16), counts=True, seed=seed)


def _trees(features: Floats, units: Floats, seed: int) -> Any:
    # Demand rises with the first feature, which is the response's own estimate of it.
    rising = [1] + [0] * (features.shape[1] - 1)
    trees = HistGradientBoostingRegressor(
        loss="poisson", max_iter=80, max_leaf_nodes=12, monotonic_cst=rising, early_stopping=False, random_state=seed
    )
    return trees.fit(features, units)


# From the simplest. Each has the kind that users name, and how it is fitted.
LEARNERS: dict[str, tuple[str, Callable[[Floats, Floats, int], Any]]] = {
    "linear": ("linear", _straight),
    "log-linear": ("linear", _log_linear),
    "network": ("network", _network),
    "trees": ("trees", _trees),
}
KINDS = ("auto", "linear", "network", "trees")


@dataclass(frozen=True, eq=False)
class Learned:
    """`model` maps the response's features to units, as a multiple of the product's mean."""

    name: str
    response: Response
    model: Any

    def units(self, rows: Observations) -> Floats:
        return np.asarray(self.model.predict(self.response.matrix(rows)))


def _fit(names: list[str], rows: Observations, products: int, seed: int) -> list[Learned]:
    responses = {straight: fit_response(rows, products, straight) for straight in {name == "linear" for name in names}}
    with warnings.catch_warnings(action="ignore"):
        return [
            Learned(name, own, LEARNERS[name][1](own.matrix(rows), np.maximum(rows.units, 1e-9), seed))
            for name in names
            for own in [responses[name == "linear"]]
        ]


def choose_and_fit(rows: Observations, products: int, kind: str, seed: int) -> tuple[Learned, dict[str, float]]:
    """The chosen model, fitted on all rows, and the held-out error of each candidate and of the products' means.

    An error is the root mean square, as a share of the product's mean units. The choice is the simplest model that is
    within one standard error of the best, since a solver would exploit whatever a richer one learned from noise.
    """
    require_choice("demand model", kind, KINDS)
    names = [name for name, (own_kind, _) in LEARNERS.items() if kind in ("auto", own_kind)]
    folds, errors = np.array_split(np.random.default_rng(seed).permutation(len(rows)), FOLDS), []
    for fold in folds[: FOLDS if len(rows) <= MOST_ROWS_TO_ROTATE else 1]:
        training, held_out = rows[np.delete(np.arange(len(rows)), fold)], rows[fold]
        counts = np.bincount(training.product, minlength=products)
        means = np.where(counts, np.bincount(training.product, training.units, products) / np.maximum(counts, 1), 1.0)
        predictions = [learned.units(held_out) for learned in _fit(names, training, products, seed)]
        errors.append((np.array([*predictions, means[held_out.product]]) - held_out.units) ** 2)
    squares = np.hstack(errors)
    excess = squares[:-1] - squares[squares[:-1].mean(axis=1).argmin()]
    close = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(excess.shape[1])
    # The two linear forms are equally simple.
    simplest = LEARNERS[names[int(close.argmax())]][0]
    chosen = min(
        (name for name in names if LEARNERS[name][0] == simplest), key=lambda name: excess[names.index(name)].mean()
    )
    scores = dict(zip([*names, NAIVE], np.sqrt(squares.mean(axis=1)).tolist(), strict=True))
    return _fit([chosen], rows, products, seed)[0], scores
