"""Each product's own level, slope and bend of demand, drawn towards those of all products as far as its data is weak.

These few numbers are what lets one learned model serve any number of unlike products.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack
from scipy.sparse.linalg import splu

from emlopt.solvers.arrays import Floats, Ints

ROUNDS = 8
# Prior variances, in the units of `Observations`.
SHARED_VARIANCE, CONTEXT_VARIANCE, LEAST_VARIANCE = 4.0, 1.0, 1e-5


@dataclass(frozen=True, eq=False)
class Observations:
    """`price` is the scaled change from the product's mean price, and `units` a multiple of its mean units."""

    product: Ints
    price: Floats
    # (rows, pairs): the rival's price, for each pair of the row's product and a rival.
    rivals: csr_array
    context: Floats
    units: Floats

    def __len__(self) -> int:
        return len(self.product)

    def __getitem__(self, rows: Ints) -> "Observations":
        return Observations(
            self.product[rows], self.price[rows], self.rivals[rows], self.context[rows], self.units[rows]
        )


@dataclass(frozen=True, eq=False)
class Response:
    """The units, or their logarithm, are `level + slope * price + bend * price^2`, plus rivals and context."""

    level: Floats
    slope: Floats
    bend: Floats
    cross: Floats
    context: Floats

    def features(self, product: Any, price: Any, rivals_part: Any, context: Floats) -> list[Any]:
        """The inputs of the learned model, all linear in the prices: for arrays of rows, or for one row of Vars."""
        level, slope, bend = self.level[product] + context @ self.context, self.slope[product], self.bend[product]
        return [price * slope + level + rivals_part, price, price * bend, bend, *context.T]

    def matrix(self, rows: Observations) -> Floats:
        return np.column_stack(self.features(rows.product, rows.price, rows.rivals @ self.cross, rows.context))


def fit_response(rows: Observations, products: int, straight: bool) -> Response:
    """A straight line by least squares, or else a parabola in the logarithm by Poisson regression."""
    powers = np.column_stack([np.ones(len(rows)), rows.price, rows.price**2 * (not straight)])
    own = [csr_array((power, (np.arange(len(rows)), rows.product)), (len(rows), products)) for power in powers.T]
    blocks = [*own, rows.rivals, csr_array(powers), csr_array(rows.context)]
    design, sizes = csr_array(hstack(blocks, format="csr")), [block.shape[1] for block in blocks]
    block = np.repeat(np.arange(len(blocks)), sizes)
    variances, noise = np.array([1.0, 1.0, 0.1, 0.1, SHARED_VARIANCE, CONTEXT_VARIANCE]), 0.1
    index = rows.units if straight else np.log((rows.units + 1) / 2)
    for _ in range(ROUNDS):
        mean, weight = (index, np.ones(len(rows))) if straight else (np.exp(index), np.exp(index))
        precision = (design.T @ (diags_array(weight / noise) @ design) + diags_array(1 / variances[block])).tocsc()
        # The products' own columns come first, so elimination in this order fills in almost nothing.
        solver = splu(precision, permc_spec="NATURAL", diag_pivot_thresh=0.0)
        fitted = solver.solve(design.T @ (weight * index + rows.units - mean) / noise)
        index = design @ fitted if straight else (design @ fitted).clip(-20, 10)
        mean, weight = (index, weight) if straight else (np.exp(index), np.maximum(np.exp(index), 0.01))
        # How much products differ, and how noisy sales are, is learned from the fit itself.
        doubt = 1 / precision.diagonal()
        spent = min(float((1 - doubt / variances[block]).sum()), len(rows) / 2)
        noise = max(float(((rows.units - mean) ** 2 / weight).sum()) / (len(rows) - spent), 1e-8)
        variances[:4] = np.maximum(
            (np.bincount(block, fitted**2 + doubt) / np.maximum(np.bincount(block), 1))[:4], LEAST_VARIANCE
        )
    level, slope, bend, cross, shared, context = np.split(fitted, np.cumsum(sizes)[:-1])
    return Response(level + shared[0], slope + shared[1], bend + shared[2], cross, context)
