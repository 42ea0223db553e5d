"""Feasibility-based bound tightening (FBBT) over the rows and products of a program, for many boxes at once.

A row's side, less the least activity of its other terms, bounds each of its columns (Savelsbergh, 1994, "Preprocessing
and probing techniques for mixed integer programming problems"). Interval arithmetic does the same for products, in both
directions. Sweeps repeat while they gain.

Bounds never cross: an empty box shrinks to a point, and finding it infeasible is left to the solver.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Bools, Floats, Ints, run_argmin, times
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.program.program import Program

# Endless, but it does not make NaN of a row's open side.
_VAST = 1e100


def intersect(
    lower: Floats,
    upper: Floats,
    at: tuple[Any, ...],
    low: Floats,
    high: Floats,
    huge: float = tuning.FBBT_LARGEST_BOUND,
) -> None:
    """Tighten `lower[at]` and `upper[at]` in place. A position may be named several times."""
    ceiling = upper[at]
    np.maximum.at(lower, at, np.where(np.abs(low) < huge, np.minimum(low, ceiling), -np.inf))
    np.minimum.at(upper, at, np.where(np.abs(high) < huge, np.maximum(high, lower[at]), np.inf))


def has_shrunk(lower: Floats, upper: Floats, old_lower: Floats, old_upper: Floats) -> Bools:
    """Where a bound became finite, or the range shrank by enough to matter."""
    with np.errstate(invalid="ignore"):
        narrower = upper - lower < tuning.FBBT_STALLED_SHARE * (old_upper - old_lower)
    closed = (np.isfinite(lower) > np.isfinite(old_lower)) | (np.isfinite(upper) > np.isfinite(old_upper))
    shrunk: Bools = narrower | closed
    return shrunk


def product_range(low_a: Floats, high_a: Floats, low_b: Floats, high_b: Floats) -> tuple[Floats, Floats]:
    corners = np.array([times(a, b) for a in (low_a, high_a) for b in (low_b, high_b)])
    return corners.min(axis=0), corners.max(axis=0)


def propagate(program: Program, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Tighter copies of the boxes, one a line, that keep every feasible point."""
    lower = lower.copy()
    upper = upper.copy()
    whole = np.flatnonzero(program.integer)
    for sweep in range(program.size + tuning.FBBT_MOST_SWEEPS):
        checkpoint()
        old_lower = lower.copy()
        old_upper = upper.copy()
        intersect(lower, upper, (slice(None), program.matrix.indices), *implied_by_rows(program, lower, upper))
        _sweep_products(program.products, lower, upper)
        low = np.ceil(lower[:, whole] - tolerances.FBBT_INTEGRALITY_TOLERANCE)
        high = np.floor(upper[:, whole] + tolerances.FBBT_INTEGRALITY_TOLERANCE)
        lower[:, whole] = np.minimum(low, high)
        upper[:, whole] = high
        # A finite bound travels one row a sweep, however long the chain of rows is.
        spreading = np.isinf(lower).sum() + np.isinf(upper).sum() < np.isinf([old_lower, old_upper]).sum()
        if not spreading and (
            sweep >= tuning.FBBT_MOST_SWEEPS or not has_shrunk(lower, upper, old_lower, old_upper).any()
        ):
            break
    return lower, upper


def demands(program: Program) -> tuple[Floats, Floats]:
    """How low, and how high, the rows can ever force each column. Beyond that, none of them gains."""
    first = np.full(program.size, np.inf)
    last = np.full(program.size, -np.inf)
    floor, cap = implied_by_rows(program, program.upper[None], program.lower[None], worst=True)
    np.maximum.at(last, program.matrix.indices, floor[0])
    np.minimum.at(first, program.matrix.indices, cap[0])
    return first, last


def with_singleton_bounds(program: Program) -> Program:
    """The program with the bounds from rows whose other columns are all fixed, with no allowance for rounding."""
    lower = program.lower.copy()
    upper = program.upper.copy()
    while True:
        fixed = lower == upper
        free = csr_array(program.matrix.multiply(~fixed))
        free.eliminate_zeros()
        rows = np.flatnonzero(np.diff(free.indptr) == 1)
        column = free.indices[free.indptr[rows]]
        factor = free.data[free.indptr[rows]]
        rest = program.matrix[rows] @ np.where(fixed, lower, 0.0)
        ends = np.sort([(side[rows] - rest) / factor for side in (program.row_lower, program.row_upper)], axis=0)
        real = ~program.integer[column]
        intersect(lower, upper, (column[real],), *ends[:, real])
        if (lower == upper).sum() <= fixed.sum():
            return replace(program, lower=lower, upper=upper)


def propagate_lines(program: Program, lower: Floats, upper: Floats) -> None:
    """Improve in place bounds (2, boxes, columns) that are straight lines, given by their two ends.

    Both ends of a line must come from the same row, so the row that is best on average gives both.
    """
    column = program.matrix.indices
    order = np.argsort(column, kind="stable")
    boxes, size = lower.shape[1:]
    keys = (np.arange(boxes)[:, None] * size + column[order]).ravel()
    for _ in range(tuning.FBBT_LINE_SWEEPS if len(keys) else 0):
        low, high = implied_by_rows(program, lower.reshape(-1, size), upper.reshape(-1, size))
        for known, implied, sign in ((lower.reshape(2, -1), low, -1), (upper.reshape(2, -1), high, 1)):
            candidates = implied[:, order].reshape(2, -1)
            best = run_argmin(sign * candidates.sum(axis=0), keys)
            best = best[sign * candidates[:, best].sum(axis=0) < sign * known[:, keys[best]].sum(axis=0)]
            known[:, keys[best]] = candidates[:, best]


def implied_by_rows(program: Program, lower: Floats, upper: Floats, worst: bool = False) -> tuple[Floats, Floats]:
    """For each box and each entry of the matrix, the bounds that its row puts on its column.

    With `worst`, the box is given inside out, and an endless term demands everything, not nothing.
    """
    matrix = program.matrix
    column = matrix.indices.astype(np.int64)
    coefficient = matrix.data
    row = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    row_sums = csr_array((np.ones(len(row)), np.arange(len(row)), matrix.indptr), (matrix.shape[0], len(row)))
    sides = np.nan_to_num(np.abs([program.row_lower, program.row_upper]), posinf=0.0).max(axis=0)[row]
    positive = coefficient > 0
    least = coefficient * np.where(positive, lower[:, column], upper[:, column])
    most = coefficient * np.where(positive, upper[:, column], lower[:, column])

    def least_of_others(terms: Floats) -> Floats:
        infinite = np.isinf(terms)
        finite = np.where(infinite, 0.0, terms)
        total, size, unbounded = ((row_sums @ part.T).T[:, row] for part in (finite, abs(finite), infinite * 1.0))
        rounding = tolerances.FBBT_ROUNDING_SLACK * (size + sides * (size > 0)) * (np.diff(matrix.indptr) > 1)[row]
        return np.where(
            unbounded > infinite, _VAST if worst else -np.inf, total - finite - (-rounding if worst else rounding)
        )

    cap = (program.row_upper[row] - least_of_others(least)) / coefficient
    floor = (program.row_lower[row] + least_of_others(-most)) / coefficient
    return np.where(positive, floor, cap), np.where(positive, cap, floor)


def _sweep_products(products: Ints, lower: Floats, upper: Floats) -> None:
    product, left, right = products.T
    square = left == right
    low, high = product_range(lower[:, left], upper[:, left], lower[:, right], upper[:, right])
    low = np.where(square, np.maximum(low, 0.0), low)
    intersect(lower, upper, (slice(None), product), low, high, tuning.FBBT_LARGEST_PRODUCT_BOUND)
    root = np.sqrt(np.maximum(upper[:, product[square]], 0.0))
    intersect(lower, upper, (slice(None), left[square]), -root, root)
    for factor, other in ((left, right), (right, left)):
        signed = (lower[:, other] > 0) | (upper[:, other] < 0)
        inverse = [1 / np.where(signed, end[:, other], 1.0) for end in (upper, lower)]
        low, high = product_range(lower[:, product], upper[:, product], *inverse)
        intersect(
            lower,
            upper,
            (slice(None), factor),
            np.where(signed, low, -np.inf),
            np.where(signed, high, np.inf),
        )


def propagated(program: Program) -> Program:
    """The program with the bounds that its own rows imply."""
    lower, upper = propagate(program, program.lower[None], program.upper[None])
    return replace(program, lower=lower[0], upper=upper[0])
