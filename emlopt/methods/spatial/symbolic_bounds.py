"""Symbolic bounds by back-substitution, as in CROWN (Zhang and others 2018, "Efficient neural network robustness
certification with general activation functions").

The forward pass is affine arithmetic, as in Neurify (Wang and others 2018, "Efficient formal safety analysis of neural
networks").

Within one region, each unit of a circuit is an affine function of a few symbols. Each decision is a symbol, and so is
each unit that is not linear in the region: the value of an unstable ReLU, or the distance of a curve, a product or a
sum of trees from its linear part. Bounds come from replacing each ReLU's symbol by a line above or below it, last
first. Stable neurons cost nothing there, so a small box takes microseconds.
"""

from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.graph.curves import LEVEL_BAND, band, extent
from emlopt.methods.spatial.circuit import FIRST_OUTPUT, LINEAR, PRODUCT, RELU, TREES, Circuit, bound_block
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.dense.simplex import IS_STOPPED
from emlopt.solvers.jit.kernels import compiled, vectorised

# The columns of `SymbolicBounds.value` and `SymbolicBounds.span`.
LOW, HIGH = range(2)
# The lines of `SymbolicBounds.scratch`.
FACTOR, LOWER_SLOPE, AT_BOUND = range(3)


class Region(NamedTuple):
    """Bounds on each unit's argument. An `imposed` one does not follow from those before it, so it needs a row."""

    lower: Floats
    upper: Floats
    imposed: Bools


class SymbolicBounds(NamedTuple):
    """Unit u's argument is `constant[u] + terms[u, :length[u]] @ symbols`.

    Its value is `slope[u]` times that, plus the symbol `symbol[u]` if that is not negative.
    """

    terms: Floats
    constant: Floats
    length: Ints
    slope: Floats
    symbol: Ints
    # (units, 2): bounds on the value.
    value: Floats
    # For each symbol: its unit, and (symbols, 2) its bounds.
    owner: Ints
    span: Floats
    # For each symbol while a bound is drawn: its factor, the slope of the line below it, and its value at the bound.
    scratch: Floats
    # As in a `Tableau`.
    work_limit: Floats


def blank_symbolic_bounds(circuit: Circuit) -> SymbolicBounds:
    units = len(circuit.kind)
    symbols = int((circuit.kind != LINEAR).sum())
    return SymbolicBounds(
        np.zeros((units, symbols)),
        np.zeros(units),
        np.zeros(units, dtype=np.int64),
        np.zeros(units),
        np.arange(units),
        np.zeros((units, 2)),
        np.arange(symbols),
        np.zeros((symbols, 2)),
        np.zeros((3, symbols)),
        np.zeros(2),
    )


@vectorised
def _least_within_budgets(slopes: Floats, span: Floats, budgets: Floats) -> float:
    """The least of `slopes @ decisions` on the box, with each budget in turn priced into the slopes."""
    decisions = budgets.shape[1] - 1
    least = 0.0
    for s in range(decisions):
        least += min(slopes[s] * span[s, LOW], slopes[s] * span[s, HIGH])
    for row in range(len(budgets)):
        excess = -budgets[row, decisions]
        price = 0.0
        for s in range(decisions):
            excess += budgets[row, s] * (span[s, LOW] if (slopes[s] or budgets[row, s]) > 0 else span[s, HIGH])
        # As the price rises, one decision after another goes to its other bound.
        gain = 0.0
        while excess > 0:
            following = np.inf
            relief = 0.0
            for s in range(decisions):
                if budgets[row, s] * slopes[s] < 0:
                    turning = -slopes[s] / budgets[row, s]
                    if price < turning <= following:
                        relief = (relief if turning == following else 0.0) + abs(budgets[row, s]) * (
                            span[s, HIGH] - span[s, LOW]
                        )
                        following = turning
            if following == np.inf:
                break
            gain = gain + (following - price) * excess
            excess = excess - relief
            price = following
        if price > 0:
            least += gain
            for s in range(decisions):
                slopes[s] += price * budgets[row, s]
    return least


@vectorised
def _least(
    kind: Ints,
    lower: Floats,
    upper: Floats,
    terms: Floats,
    constant: Floats,
    length: Ints,
    owner: Ints,
    span: Floats,
    scratch: Floats,
    budgets: Floats,
    unit: int,
    side: float,
) -> float:
    """A lower bound on `side` times the terms of a unit's argument."""
    decisions = budgets.shape[1] - 1
    best = -np.inf
    used = max(length[unit], decisions)
    for s in range(decisions, used):
        scratch[LOWER_SLOPE, s] = min(max(2 * upper[owner[s]] / (upper[owner[s]] - lower[owner[s]]) - 0.5, 0.0), 1.0)
    for attempt in range(tuning.SYMBOLIC_BOUND_PASSES):
        total = 0.0
        for s in range(used):
            scratch[FACTOR, s] = side * terms[unit, s]
        for s in range(used - 1, decisions - 1, -1):
            factor = scratch[FACTOR, s]
            u = owner[s]
            if kind[u] != RELU:
                total += min(factor * span[s, LOW], factor * span[s, HIGH])
                continue
            if factor < 0:
                factor *= upper[u] / (upper[u] - lower[u])
                total -= factor * lower[u]
            else:
                factor *= scratch[LOWER_SLOPE, s]
            if factor != 0:
                total += factor * constant[u]
                for r in range(length[u]):
                    scratch[FACTOR, r] += factor * terms[u, r]
        best = max(best, total + _least_within_budgets(scratch[FACTOR], span, budgets))
        if (
            attempt == tuning.SYMBOLIC_BOUND_PASSES - 1
            or used <= decisions
            or (best + side * constant[unit] >= 0 and kind[unit] == RELU)
        ):
            break
        for s in range(used):
            u = owner[s]
            if kind[u] != RELU:
                scratch[AT_BOUND, s] = span[s, LOW] if scratch[FACTOR, s] > 0 else span[s, HIGH]
                continue
            argument = constant[u]
            for r in range(length[u]):
                argument += terms[u, r] * scratch[AT_BOUND, r]
            if scratch[FACTOR, s] < 0:
                scratch[AT_BOUND, s] = (argument - lower[u]) * upper[u] / (upper[u] - lower[u])
            else:
                scratch[AT_BOUND, s] = scratch[LOWER_SLOPE, s] * argument
                scratch[LOWER_SLOPE, s] += tuning.SYMBOLIC_SLOPE_STEP * (
                    (1.0 if argument > 0 else 0.0) - scratch[LOWER_SLOPE, s]
                )
    return best


@vectorised
def fill_symbolic_bounds(circuit: Circuit, region: Region, symbolic: SymbolicBounds) -> int:
    """Fill in `symbolic` and narrow the region. Returns the number of symbols, or -1 if the region is empty."""
    decisions = circuit.decisions
    kind = circuit.kind
    first = circuit.first
    source = circuit.source
    weight = circuit.weight
    bias = circuit.bias
    slack = circuit.slack
    terms, constant, length, slope, symbol, value, owner, span, scratch, work_limit = symbolic
    lower, upper, imposed = region
    for unit in range(decisions):
        value[unit, LOW] = span[unit, LOW] = lower[unit]
        value[unit, HIGH] = span[unit, HIGH] = upper[unit]
    symbols = decisions
    for unit in range(decisions, len(kind)):
        slope[unit] = 1.0
        symbol[unit] = -1
        if kind[unit] == RELU and upper[unit] <= 0 and not imposed[unit]:
            slope[unit] = value[unit, LOW] = value[unit, HIGH] = 0.0
            continue
        for s in range(symbols):
            terms[unit, s] = 0.0
        low = high = offset = bias[unit]
        used = 0
        magnitude = abs(offset)
        for k in range(first[unit], first[unit + 1]):
            other = source[k]
            factor = weight[k]
            if kind[unit] == PRODUCT:
                partner = source[2 * first[unit] + 1 - k]
                factor = (value[partner, LOW] + value[partner, HIGH]) / 2
            low += min(factor * value[other, LOW], factor * value[other, HIGH])
            high += max(factor * value[other, LOW], factor * value[other, HIGH])
            magnitude += abs(factor) * (abs(value[other, LOW]) + abs(value[other, HIGH]) + abs(constant[other]))
            if symbol[other] >= 0:
                terms[unit, symbol[other]] += factor
                used = max(used, symbol[other] + 1)
            factor *= slope[other]
            if factor != 0:
                offset += factor * constant[other]
                used = max(used, length[other])
                for s in range(length[other]):
                    terms[unit, s] += factor * terms[other, s]
        constant[unit] = offset
        length[unit] = used

        least = most = 0.0
        if kind[unit] == TREES:
            if unit == circuit.blocks[circuit.block_of[unit], FIRST_OUTPUT]:
                bound_block(circuit, circuit.block_of[unit], lower, upper)
            constant[unit] = lower[unit]
            most = upper[unit] - lower[unit]
        elif kind[unit] == PRODUCT:
            a = source[first[unit]]
            b = source[first[unit] + 1]
            a_low = value[a, LOW]
            a_high = value[a, HIGH]
            b_low = value[b, LOW]
            b_high = value[b, HIGH]
            constant[unit] -= (a_low + a_high) * (b_low + b_high) / 4
            most = (a_high - a_low) * (b_high - b_low) / 4
            least = -most
            lower[unit] = min(a_low * b_low, a_low * b_high, a_high * b_low, a_high * b_high)
            upper[unit] = max(a_low * b_low, a_low * b_high, a_high * b_low, a_high * b_high)
        elif kind[unit] != RELU or imposed[unit] or lower[unit] < 0:
            rounding = slack[unit] + tolerances.SYMBOLIC_ROUNDING_TOLERANCE * (abs(offset) + magnitude)
            for side in (1.0, -1.0):
                if work_limit[IS_STOPPED]:
                    break
                if (
                    kind[unit] == RELU
                    and not imposed[unit]
                    and (max(low, lower[unit]) >= 0 or min(high, upper[unit]) <= 0)
                ):
                    break
                total = side * offset + _least(
                    kind, lower, upper, terms, constant, length, owner, span, scratch, circuit.budgets, unit, side
                )
                low, high = (max(low, total), high) if side > 0 else (low, min(high, -total))
            if low > upper[unit] + rounding or high < lower[unit] - rounding:
                return -1
            imposed[unit] &= low < lower[unit] or high > upper[unit]
            lower[unit] = min(max(lower[unit], low), upper[unit])
            upper[unit] = max(min(upper[unit], high), lower[unit])

        low = lower[unit]
        high = upper[unit]
        if kind[unit] == RELU:
            slope[unit] = 1.0 if low >= 0 else 0.0
            most = high if low < 0 < high else 0.0
            low = max(low, 0.0)
            high = max(high, 0.0)
        elif kind[unit] >= 0:
            slope[unit], least, most = band(kind[unit], low, high)
            low, high = extent(kind[unit], low, high)
            if most - least > LEVEL_BAND * (high - low):
                slope[unit] = 0.0
                least = low
                most = high
        value[unit, LOW] = low
        value[unit, HIGH] = high
        if least != 0 or most != 0:
            symbol[unit] = symbols
            owner[symbols] = unit
            span[symbols, LOW] = least
            span[symbols, HIGH] = most
            symbols += 1
    return symbols


@compiled
def narrow_region(circuit: Circuit, region: Region, symbolic: SymbolicBounds) -> bool:
    """`fill_symbolic_bounds`, for Python to call. False if the region is empty."""
    return fill_symbolic_bounds(circuit, region, symbolic) >= 0
