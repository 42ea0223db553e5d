"""Whether rounding can decide on which side of a tree's threshold an input lands that is an expression.

Pyomo evaluates an expression in the order in which it was written, and emlopt as a constant plus terms. The two
differ in the last bits, which matters where the expression cannot move off a threshold: at one of finitely many
values, or at an end of its range.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from pyomo.core.expr import MonomialTermExpression, SumExpression

from emlopt.solvers.arrays import Floats

# As a share of the size of an expression's terms, more than any order of evaluation can change it.
LAST_BITS = 1e-14
# Solvers are unsure of integers that are larger.
_LARGEST_INTEGER = 1e4
# As a share of a sum's size, ten times the solvers' tolerance.
_TOO_CLOSE = 1e-5
_LARGEST_DENOMINATOR, _MOST_POINTS = 10**6, 20_000


@dataclass(frozen=True, eq=False)
class Terms:
    """`constant + coefficients @ x`, for x between `lower` and `upper`."""

    constant: float
    coefficients: list[float]
    lower: list[float]
    upper: list[float]
    integer: list[bool]

    @property
    def is_discrete(self) -> bool:
        return all(whole or low == high for whole, low, high in zip(self.integer, self.lower, self.upper, strict=True))

    @property
    def size(self) -> float:
        """Of the terms, with 1 for the size of a variable that has no bound."""
        reach = (max(abs(low), abs(high)) for low, high in zip(self.lower, self.upper, strict=True))
        pairs = zip(self.coefficients, reach, strict=True)
        return abs(self.constant) + sum(abs(factor) * (far if far < math.inf else 1.0) for factor, far in pairs)

    @property
    def point_count(self) -> float:
        """Of a discrete sum."""
        return math.prod(high - low + 1 for low, high in zip(self.lower, self.upper, strict=True))

    def points(self) -> Floats:
        """All that the variables of a discrete sum can be, one a line."""
        axes = [low + np.arange(high - low + 1) for low, high in zip(self.lower, self.upper, strict=True)]
        return np.array(list(product(*axes)), dtype=float).reshape(-1, len(axes))

    def corner(self, highest: bool) -> list[float]:
        """Where the sum is highest, or lowest."""
        sides = zip(self.coefficients, self.lower, self.upper, strict=True)
        return [high if (factor > 0) == highest else low for factor, low, high in sides]

    def at(self, point: list[float]) -> float:
        return self.constant + sum(factor * x for factor, x in zip(self.coefficients, point, strict=True))


def rounds_alike(entry: Any) -> bool:
    """Whether the entry is written as `factor * variable + constant`, so that there is one way to evaluate it."""
    while entry.is_named_expression_type():
        entry = entry.expr
    parts = entry.args if isinstance(entry, SumExpression) else [entry]
    varying = [part for part in parts if hasattr(part, "is_potentially_variable") and part.is_potentially_variable()]
    if len(parts) > 2 or len(varying) != 1:
        return False
    return bool(isinstance(varying[0], MonomialTermExpression) or varying[0].is_variable_type())


def is_near(value: float, thresholds: Floats, size: float) -> bool:
    """`thresholds` are sorted."""
    first, last = np.searchsorted(thresholds, [value - LAST_BITS * size, value + LAST_BITS * size])
    return bool(first < last)


def tied_thresholds(terms: Terms, thresholds: Floats) -> Floats:
    """Those on which a discrete sum with rounding in it may land."""
    moving = [low < high for low, high in zip(terms.lower, terms.upper, strict=True)]
    numbers = [terms.constant, *terms.coefficients]
    if all(moving) and all((1024 * number).is_integer() for number in numbers) and terms.size < 2**40:
        return thresholds[:0]
    blur = LAST_BITS * terms.size
    lowest, highest = (terms.at(terms.corner(end)) for end in (False, True))
    thresholds = thresholds[(lowest - blur <= thresholds) & (thresholds <= highest + blur)]
    step = lattice_step(frozenset(factor for factor, moves in zip(terms.coefficients, moving, strict=True) if moves))
    if not step:
        return thresholds[(thresholds <= lowest + blur) | (thresholds >= highest - blur)]
    distances = thresholds - terms.at([0.0 if moves else low for moves, low in zip(moving, terms.lower, strict=True)])
    return thresholds[np.abs(distances - step * np.rint(distances / step)) <= blur + LAST_BITS * np.abs(distances)]


def step_beside_thresholds(terms: Terms, thresholds: Floats) -> float:
    """The step of a sum of integers, if a threshold is closer to one of its values than a solver can tell. Else 0."""
    step = lattice_step(frozenset(terms.coefficients)) if all(terms.integer) else 0.0
    if not step or terms.size - abs(terms.constant) > _LARGEST_INTEGER * step:
        return 0.0
    inside = thresholds[np.abs(thresholds) <= terms.size + step]
    distances = np.abs(inside - terms.constant - step * np.rint((inside - terms.constant) / step))
    return step if (distances <= _TOO_CLOSE * terms.size).any() else 0.0


def sides_taken(terms: Terms, threshold: float, true_value: Callable[[list[float]], float]) -> set[bool]:
    """Whether the points of a discrete sum that land on the threshold go left. Both, if they are too many to try."""
    if terms.point_count > _MOST_POINTS:
        return {True, False}
    points = terms.points()
    landing = np.abs(points @ terms.coefficients + terms.constant - threshold) <= LAST_BITS * terms.size
    return {bool(true_value(point) <= threshold) for point in points[landing].tolist()}


@lru_cache(maxsize=1024)
def lattice_step(coefficients: frozenset[float]) -> float:
    """The largest number of which all are multiples, or 0 if their ratios are no short fractions."""
    if not coefficients:
        return 0.0
    unit, common = min(map(abs, coefficients)), 1
    for factor in coefficients:
        ratio = Fraction(factor / unit).limit_denominator(_LARGEST_DENOMINATOR)
        common = math.lcm(common, ratio.denominator)
        if common > _LARGEST_DENOMINATOR or not math.isclose(ratio, factor / unit, rel_tol=LAST_BITS):
            return 0.0
    return unit / common
