"""The knapsack as a layer of a torch network."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

import emlopt
from emlopt.solvers.arrays import Floats
from emlopt.solvers.combinatorial.knapsack import Relaxed, relax_knapsacks

MOST_NEWTON_STEPS = 100


class KnapsackLayer(torch.nn.Module):
    """Solves a batch of relaxed knapsacks: maximise `values @ x` with `weights @ x <= capacity` and x in [0, 1].

    The LP's solution is a step function of the values, so its own gradient cannot train them. The gradient is that of
    the same LP with an entropy term, whose solution is `sigmoid((values - prices @ weights) / smoothing)`.

    Args:
        smoothing: In the units of the values. With 0 the gradient is the LP's own, which reaches the weights and the
            capacity through the fractional items.
        exact: The forward pass is the LP's solution. Otherwise it is the smoothed one.
    """

    def __init__(self, smoothing: float = 0.1, exact: bool = True) -> None:
        super().__init__()
        if not 0 <= smoothing < np.inf:
            raise emlopt.InputError(f"smoothing is {smoothing!r}. Give a number of at least 0.")
        self.smoothing, self.exact = smoothing, exact

    def forward(self, values: Tensor, weights: Tensor, capacity: Tensor | float = 0.0) -> Tensor:
        """The share of each item, in the shape (batch, items) of `values`.

        `weights` is (batch, items) for one constraint, or (batch, constraints, items). `capacity` is a number, or has
        the shape of `weights` without the items. Both may have a batch of 1.
        """
        given = values.dtype
        values, weights, limits = _aligned(values, weights, torch.as_tensor(capacity, dtype=torch.float64))
        arrays = [part.detach().cpu().numpy() for part in (values, weights, limits)]
        if not all(np.isfinite(array).all() for array in arrays):
            raise emlopt.InputError("The knapsack layer is given NaN or infinity. Lower the learning rate.")
        relaxed = relax_knapsacks(*arrays)
        shares = torch.from_numpy(relaxed.shares).to(values.device)
        trained = torch.is_grad_enabled() and any(part.requires_grad for part in (values, weights, limits))
        if self.smoothing and (trained or not self.exact):
            prices = _smoothed_prices(arrays[0], arrays[1], arrays[2], relaxed.prices, self.smoothing)
            smooth = _smoothed(values, weights, limits, values.new_tensor(prices), self.smoothing)
            shares = shares + _change(smooth) if self.exact else smooth
        elif trained:
            shares = shares + _vertex_change(weights, limits, shares, relaxed) + 0 * values
        return shares.to(given)


def _aligned(values: Tensor, weights: Tensor, capacity: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    shapes = [tuple(part.shape) for part in (values, weights, capacity)]
    if weights.ndim < 3:
        weights, capacity = weights.unsqueeze(-2), capacity.unsqueeze(-1)
    try:
        (count, items), rows = values.shape, weights.shape[-2]
        limits = capacity.to(values.device).expand(count, rows)
        return values.double(), weights.double().expand(count, rows, items), limits
    except (RuntimeError, ValueError):
        raise emlopt.InputError(
            f"The knapsack layer's values, weights and capacity have the shapes {shapes}. "
            "Give (batch, items), then that or (batch, constraints, items), then that without the items."
        ) from None


def _change(tensor: Tensor) -> Tensor:
    """Zero, with the tensor's gradient."""
    return tensor - tensor.detach()


def _vertex_change(weights: Tensor, limits: Tensor, shares: Tensor, relaxed: Relaxed) -> Tensor:
    count, rows, items = weights.shape
    columns = torch.cat([weights.detach(), torch.eye(rows).to(weights).expand(count, rows, rows)], dim=2)
    basis = torch.as_tensor(relaxed.basis, device=weights.device)
    room = _change(limits - (weights * shares[:, None]).sum(2))
    moves = torch.linalg.solve(columns.gather(2, basis[:, None].expand(count, rows, rows)), room[..., None])
    return shares.new_zeros(count, items + rows).scatter(1, basis, moves[..., 0])[:, :items]


def _smoothed_prices(values: Floats, weights: Floats, limits: Floats, prices: Floats, smoothing: float) -> Floats:
    """Newton's method on the dual, from the LP's prices."""
    size, identity = np.abs(weights).max(axis=2) + 1e-100, np.eye(weights.shape[1])
    for _ in range(MOST_NEWTON_STEPS):
        shares = expit((values - np.vecmat(prices, weights)) / smoothing)
        excess = np.matvec(weights, shares) - limits
        binding = (prices > 0) | (excess > 0)
        if np.abs(excess * binding / size).max() < 1e-10:
            break
        own = weights * binding[..., None]
        curvature = own * (shares * (1 - shares))[:, None] @ own.mT + 1e-10 * identity * size[..., None] ** 2
        step = smoothing * np.linalg.solve(curvature, (excess * binding)[..., None])[..., 0]
        # A sigmoid's curvature holds only over a short way, which this damping respects.
        reach = np.abs(np.vecmat(step, weights)).max(axis=1, keepdims=True) / smoothing + 1e-100
        prices = np.maximum(prices + step * np.log1p(reach) / reach, 0.0)
    return prices


def _smoothed(values: Tensor, weights: Tensor, limits: Tensor, prices: Tensor, smoothing: float) -> Tensor:
    """One more Newton step at the solution moves nothing, and carries the gradient of the prices."""

    def shares_at(prices: Tensor) -> Tensor:
        return torch.sigmoid((values - (prices[..., None] * weights).sum(1)) / smoothing)

    shares, binding = shares_at(prices), prices > 0
    with torch.no_grad():
        own, size = weights * binding[..., None], weights.abs().amax(2) + 1e-100
        curvature = own * (shares * (1 - shares))[:, None] @ own.mT + torch.diag_embed(1e-10 * size**2)
    excess = _change((weights * shares[:, None]).sum(2) - limits) * binding
    return shares_at(prices + smoothing * torch.linalg.solve(curvature, excess[..., None])[..., 0])
