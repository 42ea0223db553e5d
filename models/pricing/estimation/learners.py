"""The kinds of model that map prices to demand, as a multiple of the level. None lets demand rise with its own price.

A model's inputs are linear in the prices, with coefficients that hold the product's own curve. So one trained model
serves any number of unlike products, as the rows of one `Predictor`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.ensemble import HistGradientBoostingRegressor

import emlopt
from emlopt.models.pricing.estimation.curves import curve_basis
from emlopt.models.pricing.estimation.effects import PIECES, Effects
from emlopt.models.pricing.estimation.observations import Observations
from emlopt.solvers.arrays import Floats

RAMPS, MOST_ROWS = 8, 20_000
# The prior standard deviations of the network's slopes, and of a line's, around those of the curve.
RAMP_SPREAD, LINE_SPREAD = 0.25, 0.05


@dataclass(frozen=True, eq=False)
class Inputs:
    """A line for each row. The model takes `own * price + rivals * rivals_part + constant`."""

    own: Floats
    rivals: Floats
    constant: Floats

    def at(self, price: Floats, rivals_part: Floats) -> Floats:
        return self.own * price[:, None] + self.rivals * rivals_part[:, None] + self.constant


@dataclass(frozen=True, eq=False)
class Learned:
    name: str
    model: Any
    effects: Effects
    _inputs: Callable[[Effects, Observations], Inputs]

    def inputs(self, rows: Observations) -> Inputs:
        return self._inputs(self.effects, rows)

    def response(self, rows: Observations) -> Floats:
        """Demand as a multiple of the level."""
        parts = (rows[own] for own in np.array_split(np.arange(len(rows)), len(rows) // MOST_ROWS + 1))
        return np.concatenate(
            [self.model.predict(self.inputs(part).at(part.price, self.effects.rivals_part(part))) for part in parts]
        )


def _network_of(weights: list[Floats], biases: list[Floats], exponential: bool) -> Any:
    network = emlopt.fit_network(
        np.zeros((2, len(weights[0]))), np.ones(2), (1,) * (len(weights) - 1), counts=exponential
    )
    network.coefs_, network.intercepts_ = weights, biases
    network.hidden_layer_sizes = tuple(map(len, biases[:-1]))
    return network


def _hinges(effects: Effects, rows: Observations) -> Inputs:
    """The curve as the sum of hinges that flatten it, less those that steepen it, plus a line. Last comes the price."""
    knots = effects.knots
    heights = np.einsum("pjk,pk->pj", curve_basis(knots), effects.mean.curve)
    slopes = (np.diff(heights) / np.diff(knots))[rows.product] + effects.tilt(rows)[:, None]
    slopes, inner = np.minimum(slopes, 0), knots[rows.product, 1:-1]
    turns = np.diff(slopes)
    sizes = np.hstack([np.maximum(turns, 0), np.maximum(-turns, 0)])
    at_typical = (turns * np.maximum(-inner, 0)).sum(axis=1)
    own = np.column_stack([sizes, slopes[:, 0], np.ones(len(rows))])
    constant = np.column_stack([-sizes * np.tile(inner, 2), -at_typical, np.zeros(len(rows))])
    return Inputs(own, np.eye(1, own.shape[1], own.shape[1] - 2), constant)


def _hinge_layer() -> tuple[Floats, Floats, Floats]:
    """The weights into ReLUs that take `_hinges`, and those out of them to the logarithm of the curve and the price."""
    hinges = 2 * (PIECES - 1)
    into = np.zeros((hinges + 2, hinges + 4))
    into[:hinges, :hinges], into[hinges:, hinges:] = np.eye(hinges), np.kron(np.eye(2), [1, -1])
    curve = np.concatenate([np.repeat([1.0, -1.0], PIECES - 1), [1, -1, 0, 0]])
    return into, curve, np.concatenate([np.zeros(hinges + 2), [1, -1]])


def _log_linear(effects: Effects, seed: int) -> Learned:
    """The estimated curve itself."""
    into, curve, _ = _hinge_layer()
    network = _network_of([into[:, :-2], curve[:-2, None]], [np.zeros(len(curve) - 2), np.zeros(1)], exponential=True)
    return Learned("log-linear", network, effects, _hinges)


def _linear(effects: Effects, seed: int) -> Learned:
    """For each product a line that stops at zero: one ReLU. It is fitted to the curve where the data is weak."""
    rows, rivals_part = effects.seen, effects.rivals_part(effects.seen)
    tilted = effects.tilt(rows) * rows.price
    own = (curve_basis(rows.price) * effects.mean.curve[rows.product]).sum(axis=1)
    curve = np.exp((own + tilted + rivals_part).clip(-20, 5))
    information = rows.sums(effects.weight * rows.price**2)[rows.product] * LINE_SPREAD**2
    demand = curve + information / (1 + information) * (_multiples(effects, curve) - curve)
    terms = np.column_stack([np.ones(len(rows)), rows.price, tilted, rivals_part])
    # With nothing to go on, the line is the curve's tangent.
    tangent = np.column_stack([np.ones(rows.products), effects.mean.curve[:, 0], np.ones((rows.products, 2))])
    squares = np.array([[rows.sums(a * b) for a in terms.T] for b in terms.T]).T + 1e-6 * np.eye(4)
    moments = np.array([rows.sums(term * demand) for term in terms.T]).T + 1e-6 * tangent
    height, slope, tilt, rivals = np.linalg.solve(squares, moments[..., None])[..., 0].T

    line = _Line(height, slope, tilt, rivals)
    network = _network_of([np.ones((2, 1)), np.ones((1, 1))], [np.zeros(1), np.zeros(1)], exponential=False)
    return Learned("linear", network, effects, line)


@dataclass(frozen=True, eq=False)
class _Line:
    height: Floats
    slope: Floats
    tilt: Floats
    rivals: Floats

    def __call__(self, effects: Effects, rows: Observations) -> Inputs:
        slope = np.minimum(self.slope[rows.product] + self.tilt[rows.product] * effects.tilt(rows), 0)
        own, rivals = np.eye(2)
        return Inputs(*map(np.outer, (slope, self.rivals[rows.product], self.height[rows.product]), (own, rivals, own)))


def _multiples(effects: Effects, expected: Floats) -> Floats:
    """Each row's demand as a multiple of its level. A typing error among the units counts as a mere good period."""
    multiples = effects.wanted / np.exp(effects.log_level.clip(-20, 20))
    return np.asarray(np.minimum(multiples, 10 * expected + 3 / effects.seen.volume))


def _training(effects: Effects, seed: int) -> tuple[Observations, Floats, Floats]:
    """Some rows, their demand as a multiple of the level, and its weight under the Poisson loss."""
    some = np.sort(np.random.default_rng(seed).permutation(len(effects.seen))[:MOST_ROWS])
    expected = np.maximum(_log_linear(effects, seed).response(effects.seen), 0.02)
    return effects.seen[some], _multiples(effects, expected)[some], (effects.weight / expected)[some]


def _network(effects: Effects, seed: int) -> Learned:
    """A second hidden layer corrects the curve: ramps that rise with it, and ramps that fall with the price.

    The weights out of the ramps are at least 0, which makes the network monotone (Archer and Wang 1993).
    """
    rows, multiple, weight = _training(effects, seed)
    into, curve, price = _hinge_layer()
    signals = np.column_stack([curve, -price])
    values = np.maximum(_hinges(effects, rows).at(rows.price, effects.rivals_part(rows)) @ into, 0) @ signals
    corners = np.quantile(values, np.linspace(0, 1, RAMPS + 1)[1:-1], axis=0).T
    # Each signal passes through as two ReLUs, and has one more at each corner. Their differences are the ramps.
    second = np.hstack([np.outer(signal, [1, -1, *np.ones(RAMPS - 1)]) for signal in signals.T])
    bias = np.concatenate([[0, 0, *-own] for own in corners])
    ramps = np.zeros((RAMPS + 1, RAMPS))
    ramps[:2, 0] = 1, -1
    ramps[2:] = np.eye(RAMPS - 1, RAMPS, 1) - np.eye(RAMPS - 1, RAMPS)
    both = np.kron(np.eye(2), ramps)
    hidden = np.maximum(np.hstack([np.outer(own, [1, -1, *np.ones(RAMPS - 1)]) for own in values.T]) + bias, 0)
    design = np.column_stack([hidden @ both, np.ones(len(rows))])
    prior = np.concatenate([np.ones(RAMPS), np.zeros(RAMPS + 1)])

    def loss(weights: Floats) -> tuple[float, Floats]:
        index, away = design @ weights, (weights - prior) / RAMP_SPREAD
        mean = np.exp(np.minimum(index, 20))
        value = weight @ (mean - multiple * index) + away @ away / 2
        return value / weight.sum(), (design.T @ (weight * (mean - multiple)) + away / RAMP_SPREAD) / weight.sum()

    bounds = [(0, None)] * (2 * RAMPS) + [(None, None)]
    fitted = minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-11).x
    weights = [into, second, (both @ fitted[:-1])[:, None]]
    network = _network_of(weights, [np.zeros(into.shape[1]), bias, fitted[-1:]], exponential=True)
    return Learned("network", network, effects, _hinges)


def _index(effects: Effects, rows: Observations) -> Inputs:
    """The curve's tangent, the price, and the curve's slope and bend."""
    slope, bend = effects.mean.curve[rows.product, :2].T
    slope, zero = np.minimum(slope + effects.tilt(rows), 0), np.zeros(len(rows))
    own, constant = np.column_stack([slope, zero + 1, zero, zero]), np.column_stack([zero, zero, slope, bend])
    return Inputs(own, np.eye(1, 4), constant)


def _trees(effects: Effects, seed: int) -> Learned:
    rows, multiple, weight = _training(effects, seed)
    trees = HistGradientBoostingRegressor(
        loss="poisson", max_iter=80, max_leaf_nodes=12, monotonic_cst=[1, -1, 0, 0], early_stopping=False
    )
    trees.set_params(min_samples_leaf=int(np.clip(len(rows) / 12, 2, 20)), random_state=seed)
    features = _index(effects, rows).at(rows.price, effects.rivals_part(rows))
    trees.fit(features, np.maximum(multiple, 1e-9), weight / weight.mean())
    return Learned("trees", trees, effects, _index)


# Each has the kind that users name, and how it is fitted. The first is the one that any other has to beat.
LEARNERS: dict[str, tuple[str, Callable[[Effects, int], Learned]]] = {
    "log-linear": ("linear", _log_linear),
    "linear": ("linear", _linear),
    "network": ("network", _network),
    "trees": ("trees", _trees),
}
KINDS = ("auto", "linear", "network", "trees")
CURVE = next(iter(LEARNERS))


def fit_learner(name: str, effects: Effects, seed: int) -> Learned:
    return LEARNERS[name][1](effects, seed)
