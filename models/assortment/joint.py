"""Training both networks for the offer that they lead to, through the knapsack layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emlopt.models.assortment.knapsack import Knapsack
from emlopt.models.assortment.layer import KnapsackLayer
from emlopt.models.assortment.learning import History, Networks, likeness, synthetic_labels
from emlopt.solvers.arrays import Floats

CATALOGUES, CATALOGUE_ITEMS = 2, 512
MOST_RESOLVES, STEPS_PER_LABELLING = 2, 100


@dataclass(frozen=True)
class JointTraining:
    """The settings of joint training.

    Attributes:
        smoothing: That of the layer, as a share of the mean revenue.
        anchor: The weight of the prediction error, which keeps the outputs meaning what they say.
        margin_share: The share of the unobserved items, nearest to the optimiser's margin, that get synthetic labels.
    """

    steps: int = 600
    learning_rate: float = 0.02
    smoothing: float = 0.1
    anchor: float = 0.1
    margin_share: float = 0.1


class _Head(torch.nn.Module):
    """A scikit-learn network, trained in standard units so that one learning rate suits all its weights."""

    def __init__(self, network: Any, features: Floats, targets: Floats) -> None:
        super().__init__()
        self.network, self.mean = network, features.mean(axis=0)
        self.spread = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), np.inf)
        self.exponential = network.out_activation_ == "exp"
        self.unit = 1.0 if self.exponential else float(targets.std()) or 1.0
        self.first = [torch.tensor(part) for part in (*network.coefs_, *network.intercepts_)]
        self.moves = torch.nn.ParameterList(torch.zeros_like(part) for part in self.first)

    def layers(self) -> tuple[list[Tensor], list[Tensor]]:
        moves, count = list(self.moves), len(self.first) // 2
        moves[0] = moves[0] / torch.from_numpy(self.spread[:, None])
        moves[count] = moves[count] - torch.from_numpy(self.mean) @ moves[0]
        moves[count - 1], moves[-1] = moves[count - 1] * self.unit, moves[-1] * self.unit
        parts = [first + move for first, move in zip(self.first, moves, strict=True)]
        return parts[:count], parts[count:]

    def forward(self, features: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(*self.layers(), strict=True)):
            features = (features.relu() if depth else features) @ weight + bias
        return features[..., 0].exp() if self.exponential else features[..., 0]

    def error(self, predicted: Tensor, observed: Tensor) -> Tensor:
        """The loss of the separate fit."""
        if self.exponential:
            return (predicted - torch.xlogy(observed, predicted + 1e-100)).mean() / (observed.mean() + 1e-100)
        return ((predicted - observed) / self.unit).square().mean() / 2

    def trained(self) -> Any:
        network = deepcopy(self.network)
        network.coefs_, network.intercepts_ = ([part.detach().numpy() for part in parts] for parts in self.layers())
        return network


class _DecisionLoss:
    """Less the realised revenue, with the realised distance to the threshold at its price in revenue."""

    def __init__(self, history: History, min_satisfaction: float, smoothing: float) -> None:
        self.layer, self.threshold = KnapsackLayer(smoothing), min_satisfaction
        self.unit = float(np.abs(history.revenue).mean()) or 1.0
        # What the predicted satisfaction of an offer must have to spare, for its true one to meet the threshold.
        self.margin = 0.0
        self.price = float(Knapsack(history.revenue, history.satisfaction, min_satisfaction).relax().prices[0])
        self._marginal = np.zeros(2)

    def __call__(
        self, revenue: Tensor, satisfaction: Tensor, true_revenue: Tensor, true_satisfaction: Tensor
    ) -> Tensor:
        values, shortfall = revenue / (revenue.abs().mean() + 1e-100), self.threshold - true_satisfaction
        with torch.no_grad():
            offered = self._solved(values, satisfaction, shortfall)
            # The items that a little more slack would bring in tell what it is worth.
            weights = self.threshold + self.margin - satisfaction
            extra = self.layer(values, weights - 0.02 * weights.std()) - self.layer(
                values, weights + 0.02 * weights.std()
            )
            self._marginal = 0.98 * self._marginal + [float((extra * own).sum()) for own in (true_revenue, shortfall)]
            if self._marginal.min() > 0:
                self.price += 0.05 * (min(self._marginal[0] / self._marginal[1], 2 * self.price + 1e-9) - self.price)
        # The margin would undo any shift of all predictions, so the gradient must not ask for one.
        level = (offered * satisfaction).sum() / offered.sum().clamp(min=1)
        shares: Tensor = self.layer(values, self.threshold + self.margin - satisfaction + level - level.detach())
        return (shares * (self.price * shortfall - true_revenue)).mean() / self.unit

    def _solved(self, values: Tensor, satisfaction: Tensor, shortfall: Tensor) -> Tensor:
        """Solve, and solve again with a larger margin while the true threshold is missed."""
        # The margin always leaves some items to offer, and does not go on falling once all of them are.
        least, most = (float(own) - self.threshold for own in (satisfaction.mean(), satisfaction.quantile(0.95)))
        for _ in range(1 + MOST_RESOLVES):
            offered: Tensor = self.layer(values, self.threshold + self.margin - satisfaction)
            missed = float((offered * shortfall).sum() / offered.sum().clamp(min=1))
            self.margin = min(max(self.margin + missed / 4, min(least, 0.0)), most)
            if missed <= 0:
                break
        return offered


@contextmanager
def _one_thread() -> Iterator[None]:
    """The tensors are too small for more. On a busy machine, threads that wait for each other cost many times over."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def fit_jointly(
    networks: Networks, history: History, features: Floats, min_satisfaction: float, settings: JointTraining, seed: int
) -> Networks:
    """Go on from `networks`, on catalogues that are drawn from the history to look like the items on offer."""
    heads = (
        _Head(networks.revenue, history.features, history.revenue),
        _Head(networks.satisfaction, history.features, history.satisfaction),
    )
    optimiser = torch.optim.Adam(
        [parameter for head in heads for parameter in head.parameters()], settings.learning_rate
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
    loss_of, random = _DecisionLoss(history, min_satisfaction, settings.smoothing), np.random.default_rng(seed)
    weights, labelled = likeness(history, features), synthetic_labels(networks, history, features)[0]
    for step in range(settings.steps):
        if step % STEPS_PER_LABELLING == 0:
            near = _near_margin(
                Networks(*(head.trained() for head in heads)), features, min_satisfaction + loss_of.margin
            )
            pool = history + labelled[near[: round(settings.margin_share * min(len(near), len(history)))]]
            chances = np.append(weights, np.ones(len(pool) - len(history)))
            draws = random.choice(
                len(pool), (STEPS_PER_LABELLING, CATALOGUES, CATALOGUE_ITEMS), p=chances / chances.sum()
            )
        batch = pool[draws[step % STEPS_PER_LABELLING]]
        observed = torch.from_numpy(batch.revenue), torch.from_numpy(batch.satisfaction)
        predicted = [head(torch.from_numpy(batch.features)) for head in heads]
        errors = sum(head.error(*pair) for head, *pair in zip(heads, predicted, observed, strict=True))
        optimiser.zero_grad()
        torch.autograd.backward(loss_of(predicted[0], predicted[1], *observed) + settings.anchor * errors)
        optimiser.step()
        schedule.step()
    return Networks(*(head.trained() for head in heads))


def _near_margin(networks: Networks, features: Floats, threshold: float) -> Any:
    """The items in the order of how little it would take to change the LP's mind about them."""
    knapsack = Knapsack(*networks.predict(features), threshold)
    return np.abs(knapsack.revenue - knapsack.relax().prices @ knapsack.weights).argsort()
