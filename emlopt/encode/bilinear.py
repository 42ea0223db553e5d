"""Piecewise McCormick relaxations of products of columns, for back-ends that take only linear constraints.

The range of one factor is partitioned, binaries choose a piece, and McCormick's four inequalities hold the product on
that piece. Pieces are cut around each solution that violates a product, until none does. A square that is only pushed
down is convex, and gets an outer approximation by tangents with no binaries.

McCormick (1976), "Computability of global solutions to factorable nonconvex programs: Part I". Nagarajan, Lu, Wang,
Bent and Sundar (2019), "An adaptive, multivariate partitioning algorithm for global optimization of nonconvex
programs". For the tangents, Kelley (1960), "The Cutting-Plane Method for Solving Convex Programs".
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from emlopt import tolerances, tuning
from emlopt.encode.relaxation import Relaxation
from emlopt.solvers.arrays import Bools, Floats, Ints, ranks
from emlopt.solvers.numerics.scaling import ranges
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.choice import add_choice, add_share
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.open_bounds import closed_box
from emlopt.solvers.program.program import Program

# Given, line by line, a column, an interval for it and a second column: (lines, 3, 2) lower and upper bounds of the
# second column. The first pair holds throughout; the others are the two ends of bounds that are linear in between.
Probe: TypeAlias = Callable[[Ints, Floats, Floats, Ints], Floats]


def oriented(program: Program, preferred: Bools) -> Program:
    """The program with, in each product, the factor that is better to partition first."""
    factors = program.products[:, 1:]
    width = (program.upper - program.lower)[factors]
    small = np.where(
        program.integer[factors] & (width < tuning.MCCORMICK_SMALL_DOMAIN), tuning.MCCORMICK_SMALL_DOMAIN - width, 0.0
    )
    shared = np.bincount(factors.ravel(), minlength=program.size)[factors]
    merit = (small * 2 + preferred[factors]) * (shared.max(initial=0) + 1) + shared
    products = program.products.copy()
    swap = merit[:, 1] > merit[:, 0]
    products[swap, 1:] = factors[swap, ::-1]
    return replace(program, products=products)


def convex_squares(program: Program) -> Bools:
    """The products that are squares and cannot gain by being too high. Only these need no bounds."""
    product, left, right = program.products.T
    binary = program.integer[left] & (program.upper[left] - program.lower[left] <= 1)
    _, may_gain_by_rising = program.variable_locks()
    convex: Bools = (left == right) & ~may_gain_by_rising[product] & ~binary
    return convex


def product_relaxations(program: Program, probe: Probe) -> list[Relaxation]:
    convex = convex_squares(program)
    relaxations: list[Relaxation] = []
    if convex.any():
        relaxations.append(Tangents(program, program.products[convex]))
    if not convex.all():
        relaxations.append(Partitions(program, program.products[~convex], probe))
    return relaxations


def _violated(products: Ints, x: Floats, width: Floats) -> Bools:
    product, left, right = products.T
    truth = x[left] * x[right]
    size = np.where(np.isfinite(width[product]), width[product], 1.0) + np.abs(truth)
    violated: Bools = np.abs(x[product] - truth) > tolerances.PRODUCT_TOLERANCE * size
    return violated


class Tangents:
    """`w >= 2 p a - p^2` at a growing set of points p, for squares `w = a^2`."""

    exact = False

    def __init__(self, program: Program, squares: Ints) -> None:
        self.squares = squares
        self.width = ranges(program)
        self.lower = program.lower[squares[:, 1]]
        self.upper = program.upper[squares[:, 1]]
        self.reach = tuning.TANGENT_FIRST_REACH
        self.owner: Ints = np.empty(0, dtype=np.int64)
        self.points: Floats = np.empty(0)
        self._spread()

    def _spread(self) -> None:
        low, high = closed_box(self.lower, self.upper, self.reach)
        self._add(np.arange(len(low)), np.linspace(low, high, tuning.TANGENT_FIRST_COUNT, axis=1))

    def _add(self, owners: Ints, points: Floats) -> bool:
        count = len(self.owner)
        added = np.column_stack([np.repeat(owners, points.shape[1]), points.ravel()])
        merged = np.unique(np.vstack([np.column_stack([self.owner, self.points]), added]), axis=0)
        self.owner = merged[:, 0].astype(np.int64)
        self.points = merged[:, 1].astype(np.float64)
        return len(self.owner) > count

    def write(self, builder: Builder) -> None:
        square, root, _ = self.squares[self.owner].T
        builder.add_rows(Linear.of(square) - Linear.of(root) * (2 * self.points), -(self.points**2), np.inf)

    def threshold_bounds(self, x: Floats) -> list[ThresholdBounds]:
        return []

    def refine(self, x: Floats | None, fractional: bool = False) -> bool:
        if x is None:
            self.reach *= tuning.TANGENT_REACH_GROWTH
            self._spread()
            return self.reach <= tuning.TANGENT_MOST_REACH
        square, root, _ = self.squares.T
        owners = np.flatnonzero(_violated(self.squares, x, self.width) & (x[square] < x[root] ** 2))
        at = x[root[owners]]
        nearest = np.full(len(root), np.inf)
        np.minimum.at(nearest, self.owner, np.abs(self.points - x[root[self.owner]]))
        apart = nearest[owners] > tolerances.TANGENT_SPACING_TOLERANCE * (
            np.abs(at) + np.minimum(self.width[root[owners]], 1.0)
        )
        return self._add(owners[apart], (at[:, None] + nearest[owners, None] * [-0.5, 0.0, 0.5])[apart])


class Partitions:
    """Products `w = a b`, with the range of `a` cut into pieces and `b` bounded anew on each piece.

    With `z` choosing the piece `[a0, a1] x [b0, b1]` and fractions `u, v <= z`:

        a = sum a0 z + (a1 - a0) u          b = sum b0 z + (b1 - b0) v
        w = sum a0 b0 z + b0 (a1 - a0) u + a0 (b1 - b0) v + (a1 - a0) (b1 - b0) q
        max(0, u + v - z) <= q <= min(u, v)

    Where `b` has a bound that slopes with `a`, each piece gets that too: its error then falls with the square of its
    length. A piece that is a single point is exact, so binary and small integer factors need no refinement.
    """

    def __init__(self, program: Program, products: Ints, probe: Probe) -> None:
        self.products = products
        self.probe = probe
        self.integer = program.integer
        self.width = ranges(program)
        self.owner = np.unique(products[:, 1])
        self.lower = program.lower[self.owner]
        self.upper = program.upper[self.owner]
        small = self.integer[self.owner] & (self.upper - self.lower < tuning.MCCORMICK_SMALL_DOMAIN)
        self._cut(small, self.lower[small, None] + np.arange(tuning.MCCORMICK_SMALL_DOMAIN))

    @property
    def exact(self) -> bool:
        return bool((self.lower == self.upper).all())

    def _cut(self, chosen: Bools, cuts: Floats) -> None:
        """Replace each chosen piece by its parts between its line of ascending cuts."""
        low = self.lower[chosen, None]
        high = self.upper[chosen, None]
        whole = self.integer[self.owner[chosen], None]
        cuts = np.clip(np.where(whole, np.floor(cuts), cuts), low, high)
        starts = np.hstack([low, cuts + whole])
        ends = np.hstack([cuts, high])
        filled = np.where(whole, starts <= ends, starts < ends)
        owner = np.append(self.owner[~chosen], np.repeat(self.owner[chosen], filled.sum(axis=1)))
        lower = np.append(self.lower[~chosen], starts[filled])
        upper = np.append(self.upper[~chosen], ends[filled])
        order = np.lexsort((lower, owner))
        self.owner = owner[order]
        self.lower = lower[order]
        self.upper = upper[order]

    def write(self, builder: Builder) -> None:
        at = builder.start[self.owner]
        chosen = add_choice(builder, self.owner, np.maximum(self.lower - at, at - self.upper))
        self._chosen = chosen
        wide = np.flatnonzero(self.upper > self.lower)
        along = add_share(builder, chosen[wide]).summed(wide, len(chosen))
        columns, position = np.unique(self.owner, return_inverse=True)
        value = chosen * self.lower + along * (self.upper - self.lower)
        builder.equate(Linear.of(columns), value.summed(position, len(columns)))

        product, left, right = self.products.T
        first = np.searchsorted(self.owner, left)
        count = len(product)
        number = np.repeat(np.arange(count), np.searchsorted(self.owner, left, side="right") - first)
        piece = first[number] + ranks(number)
        low = self.lower[piece]
        rise = (self.upper - self.lower)[piece]
        flat_bounds, at_start, at_end = self.probe(left[number], low, self.upper[piece], right[number]).swapaxes(0, 1)
        other_low, other_high = flat_bounds.T
        other_rise = other_high - other_low
        z = chosen[piece]
        u = along[piece]
        v = add_share(builder, z)
        other = z * other_low + v * other_rise
        builder.equate(Linear.of(right), other.summed(number, count))
        for start, end, sign in zip(at_start.T, at_end.T, (-1.0, 1.0), strict=True):
            sloped = np.flatnonzero(np.abs(end - start) > tolerances.MCCORMICK_SLOPE_TOLERANCE * other_rise)
            excess = (other - z * start - u * (end - start))[sloped]
            builder.add_rows(excess * sign, -np.inf, 0.0)
        bent = np.flatnonzero(rise > 0)
        q = add_share(builder, u[bent])
        builder.at_most(q, v[bent])
        builder.at_most((u + v - z)[bent], q)
        flat = z * (low * other_low) + u * (rise * other_low) + v * (low * other_rise)
        bend = (q * (rise * other_rise)[bent]).summed(number[bent], count)
        builder.equate(Linear.of(product), flat.summed(number, count) + bend)

    def threshold_bounds(self, x: Floats) -> list[ThresholdBounds]:
        return []

    def refine(self, x: Floats | None, fractional: bool = False) -> bool:
        if x is None:
            return False
        at = x[self.owner]
        length = self.upper - self.lower
        blur = tolerances.MCCORMICK_PIECE_TOLERANCE * self.width[self.owner]
        count = len(self.owner)
        if fractional:
            used = (self._chosen.value(x) > tolerances.MCCORMICK_WEIGHT_TOLERANCE) & (
                length > tuning.MCCORMICK_SHORTEST_PIECE * blur
            )
            self._cut(used, self.lower[used, None] + length[used, None] * [0.25, 0.5, 0.75])
            return len(self.owner) > count
        chosen = np.isin(self.owner, self.products[_violated(self.products, x, self.width), 1])
        chosen &= (
            (self.lower - blur <= at) & (at <= self.upper + blur) & (length > tuning.MCCORMICK_SHORTEST_PIECE * blur)
        )
        # A cut at the solution makes it exact there; those beside it close in from both sides.
        cuts = at[chosen, None] + length[chosen, None] * [
            -tuning.MCCORMICK_SIDE_CUT_SHARE,
            0.0,
            tuning.MCCORMICK_SIDE_CUT_SHARE,
        ]
        near_end = (
            np.minimum(at - self.lower, self.upper - at)[chosen] < tuning.MCCORMICK_NEAR_END_SHARE * length[chosen]
        )
        cuts[near_end, 1] = cuts[near_end, 0]
        self._cut(chosen, cuts)
        return len(self.owner) > count
