"""A circuit within one region, as affine forms over a few symbols.

Each decision is a symbol, and so is each unit that is not linear in the region: the value of an unstable ReLU, or
the distance of a curve, a product or a sum of trees from its linear part. Bounds come from replacing each ReLU's
symbol by a line above or below it, last first. Stable neurons cost nothing there, so a small box takes microseconds.
"""

from typing import NamedTuple

import numpy as np

from emlopt.graph.curves import LEVEL_BAND, band, extent
from emlopt.methods.spatial.circuit import LINEAR, PRODUCT, RELU, TREES, Circuit, bound_block
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.jit.kernels import compiled, vectorised

# A bound is drawn again this often, with the lines below the ReLUs turned towards where it was reached.
_PASSES, _TURN = 2, 0.7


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
    units, symbols = len(circuit.kind), int((circuit.kind != LINEAR).sum())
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
    decisions, least = budgets.shape[1] - 1, 0.0
    for s in range(decisions):
        least += min(slopes[s] * span[s, 0], slopes[s] * span[s, 1])
    for row in range(len(budgets)):
        excess, price = -budgets[row, decisions], 0.0
        for s in range(decisions):
            excess += budgets[row, s] * (span[s, 0] if (slopes[s] or budgets[row, s]) > 0 else span[s, 1])
        # As the price rises, one decision after another goes to its other bound.
        gain = 0.0
        while excess > 0:
            following, relief = np.inf, 0.0
            for s in range(decisions):
                if budgets[row, s] * slopes[s] < 0:
                    turning = -slopes[s] / budgets[row, s]
                    if price < turning <= following:
                        relief = (relief if turning == following else 0.0) + abs(budgets[row, s]) * (
                            span[s, 1] - span[s, 0]
                        )
                        following = turning
            if following == np.inf:
                break
            gain, excess, price = gain + (following - price) * excess, excess - relief, following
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
    decisions, best = budgets.shape[1] - 1, -np.inf
    used = max(length[unit], decisions)
    for s in range(decisions, used):
        scratch[1, s] = min(max(2 * upper[owner[s]] / (upper[owner[s]] - lower[owner[s]]) - 0.5, 0.0), 1.0)
    for attempt in range(_PASSES):
        total = 0.0
        for s in range(used):
            scratch[0, s] = side * terms[unit, s]
        for s in range(used - 1, decisions - 1, -1):
            factor, u = scratch[0, s], owner[s]
            if kind[u] != RELU:
                total += min(factor * span[s, 0], factor * span[s, 1])
                continue
            if factor < 0:
                factor *= upper[u] / (upper[u] - lower[u])
                total -= factor * lower[u]
            else:
                factor *= scratch[1, s]
            if factor != 0:
                total += factor * constant[u]
                for r in range(length[u]):
                    scratch[0, r] += factor * terms[u, r]
        best = max(best, total + _least_within_budgets(scratch[0], span, budgets))
        if attempt == _PASSES - 1 or used <= decisions or (best + side * constant[unit] >= 0 and kind[unit] == RELU):
            break
        for s in range(used):
            u = owner[s]
            if kind[u] != RELU:
                scratch[2, s] = span[s, 0] if scratch[0, s] > 0 else span[s, 1]
                continue
            argument = constant[u]
            for r in range(length[u]):
                argument += terms[u, r] * scratch[2, r]
            if scratch[0, s] < 0:
                scratch[2, s] = (argument - lower[u]) * upper[u] / (upper[u] - lower[u])
            else:
                scratch[2, s] = scratch[1, s] * argument
                scratch[1, s] += _TURN * ((1.0 if argument > 0 else 0.0) - scratch[1, s])
    return best


@vectorised
def fill_forms(circuit: Circuit, region: Region, forms: SymbolicBounds) -> int:
    """Fill in the forms and narrow the region. Returns the number of symbols, or -1 if the region is empty."""
    decisions, kind, first, source, weight, bias, _, _, slack = circuit[:9]
    terms, constant, length, slope, symbol, value, owner, span, scratch, work_limit = forms
    lower, upper, imposed = region
    for unit in range(decisions):
        value[unit, 0] = span[unit, 0] = lower[unit]
        value[unit, 1] = span[unit, 1] = upper[unit]
    symbols = decisions
    for unit in range(decisions, len(kind)):
        slope[unit], symbol[unit] = 1.0, -1
        if kind[unit] == RELU and upper[unit] <= 0 and not imposed[unit]:
            slope[unit] = value[unit, 0] = value[unit, 1] = 0.0
            continue
        for s in range(symbols):
            terms[unit, s] = 0.0
        low = high = offset = bias[unit]
        used, magnitude = 0, abs(offset)
        for k in range(first[unit], first[unit + 1]):
            other, factor = source[k], weight[k]
            if kind[unit] == PRODUCT:
                partner = source[2 * first[unit] + 1 - k]
                factor = (value[partner, 0] + value[partner, 1]) / 2
            low += min(factor * value[other, 0], factor * value[other, 1])
            high += max(factor * value[other, 0], factor * value[other, 1])
            magnitude += abs(factor) * (abs(value[other, 0]) + abs(value[other, 1]) + abs(constant[other]))
            if symbol[other] >= 0:
                terms[unit, symbol[other]] += factor
                used = max(used, symbol[other] + 1)
            factor *= slope[other]
            if factor != 0:
                offset += factor * constant[other]
                used = max(used, length[other])
                for s in range(length[other]):
                    terms[unit, s] += factor * terms[other, s]
        constant[unit], length[unit] = offset, used

        least = most = 0.0
        if kind[unit] == TREES:
            if unit == circuit.blocks[circuit.block_of[unit], 4]:
                bound_block(circuit, circuit.block_of[unit], lower, upper)
            constant[unit], most = lower[unit], upper[unit] - lower[unit]
        elif kind[unit] == PRODUCT:
            a, b = source[first[unit]], source[first[unit] + 1]
            a0, a1, b0, b1 = value[a, 0], value[a, 1], value[b, 0], value[b, 1]
            constant[unit] -= (a0 + a1) * (b0 + b1) / 4
            most = (a1 - a0) * (b1 - b0) / 4
            least = -most
            lower[unit], upper[unit] = min(a0 * b0, a0 * b1, a1 * b0, a1 * b1), max(a0 * b0, a0 * b1, a1 * b0, a1 * b1)
        elif kind[unit] != RELU or imposed[unit] or lower[unit] < 0:
            rounding = slack[unit] + 1e-13 * (abs(offset) + magnitude)
            for side in (1.0, -1.0):
                if work_limit[1]:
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

        low, high = lower[unit], upper[unit]
        if kind[unit] == RELU:
            slope[unit], most = 1.0 if low >= 0 else 0.0, high if low < 0 < high else 0.0
            low, high = max(low, 0.0), max(high, 0.0)
        elif kind[unit] >= 0:
            slope[unit], least, most = band(kind[unit], low, high)
            low, high = extent(kind[unit], low, high)
            if most - least > LEVEL_BAND * (high - low):
                slope[unit], least, most = 0.0, low, high
        value[unit, 0], value[unit, 1] = low, high
        if least != 0 or most != 0:
            symbol[unit], owner[symbols], span[symbols, 0], span[symbols, 1] = symbols, unit, least, most
            symbols += 1
    return symbols


@compiled
def narrow_region(circuit: Circuit, region: Region, forms: SymbolicBounds) -> bool:
    """`fill_forms`, for Python to call. False if the region is empty."""
    return fill_forms(circuit, region, forms) >= 0
