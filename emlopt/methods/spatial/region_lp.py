"""The LP relaxation of a circuit in one region, and the bounds that it implies.

Each symbol is a column that runs from 0 to 1. An unstable ReLU with value `y` and argument `a` in `[L, U]` has two
rows: its negative part `s = (y - a) / -L`, between 0 and 1, and the triangle `y / U + s <= 1`.
"""

import math
from typing import NamedTuple

import numpy as np

from emlopt.methods.spatial.circuit import RELU, Circuit
from emlopt.methods.spatial.symbolic_bounds import Region, SymbolicBounds
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.dense.branch_and_bound import Branches
from emlopt.solvers.dense.simplex import (
    CUT_OFF,
    ENDLESS,
    INFEASIBLE,
    OPTIMAL,
    Tableau,
    duplicate,
    least_cost,
    overwrite,
    restrict,
    set_cost,
    solve,
    start,
)
from emlopt.solvers.jit.kernels import inner

# In a range of 1, more than the LP's tolerances can move a bound.
_MARGIN = 1e-7


class RegionLp(NamedTuple):
    """A symbol, or the argument that a row stands for, is `origin + unit * variable`. The cost is the last row."""

    tableau: Tableau
    choices: Branches
    origin: Floats
    unit: Floats
    # For each variable, the unit of the circuit that it stands for, or -1 for the rows of a ReLU.
    owner: Ints


@inner
def build(circuit: Circuit, region: Region, forms: SymbolicBounds, symbols: int) -> RegionLp:
    kind, last = circuit.kind, len(circuit.kind) - 1
    lines, count = 1, 0
    for u in range(len(kind)):
        paired = kind[u] == RELU and forms.symbol[u] >= 0
        whole = u < circuit.decisions and circuit.integer[u] and 0 < region.upper[u] - region.lower[u] < 1e9
        lines += 2 if paired else int(u == last or (u >= circuit.decisions and region.imposed[u]))
        count += int(paired or whole)
    size = symbols + lines
    body, constants, checked = np.zeros((lines, symbols)), np.zeros(lines), np.ones(lines)
    lower, upper, origin, unit = np.zeros(size), np.ones(size), np.zeros(size), np.ones(size)
    owner, table = np.full(size, -1), np.full((4, count), -1)
    for s in range(symbols):
        low, high, owner[s] = forms.span[s, 0], forms.span[s, 1], forms.owner[s]
        origin[s], unit[s], upper[s] = low, high - low, 1.0 if high > low else 0.0

    line, count = 1, 0
    for u in range(len(kind)):
        low, high, s = region.lower[u], region.upper[u], forms.symbol[u]
        paired, variable = kind[u] == RELU and s >= 0, symbols + line - 1
        if u < circuit.decisions and circuit.integer[u] and 0 < high - low < 1e9:
            table[0, count], table[2, count], table[3, count] = u, round(high - low), u
            count += 1
        if not (paired or u == last or (u >= circuit.decisions and region.imposed[u])):
            continue
        offset, magnitude, largest = forms.constant[u], abs(forms.constant[u]), 0.0
        for c in range(forms.length[u]):
            body[line, c] = forms.terms[u, c] * unit[c]
            offset += forms.terms[u, c] * origin[c]
            magnitude, largest = magnitude + abs(forms.terms[u, c] * origin[c]), max(largest, abs(body[line, c]))
        if paired:
            body[line, s] = -high
            for c in range(s + 1):
                body[line + 1, c] = body[line, c] = body[line, c] / low
            body[line + 1, s] += 1
            constants[line], constants[line + 1], checked[line + 1], unit[variable] = offset / low, offset / low, 0, low
            # The triangle's other side is out of reach, but a finite one lets any cost start from this basis.
            lower[variable + 1] = -1.0
            table[0, count], table[1, count], table[2, count], table[3, count] = s, variable, variable + 1, u
            line, count = line + 2, count + 1
            continue
        # What cancels in the form leaves rounding noise, which must not become a constraint.
        for k in range(circuit.first[u], circuit.first[u + 1]):
            ends = forms.value[circuit.source[k]]
            magnitude += abs(circuit.weight[k]) * max(abs(ends[0]), abs(ends[1]))
        # So does the rounding of a constraint's own side, as in `0.3 - (0.1 + 0.2)`.
        noise = 1e-13 * magnitude + 1e-3 * circuit.slack[u]
        low, high = low - noise, high + noise
        scale, least, most = max(largest, 1e-6 * magnitude, 1e-100), 0.0, 0.0
        for c in range(forms.length[u]):
            body[line, c] /= scale
            if body[line, c] != 0:
                least, most = least + min(body[line, c] * upper[c], 0.0), most + max(body[line, c] * upper[c], 0.0)
        origin[variable], unit[variable], owner[variable] = offset, scale, u
        lower[variable], upper[variable] = least - 1, most + 1
        if region.imposed[u]:
            if low > -ENDLESS:
                lower[variable] = min(max(least - 1, (low - offset) / scale), most + 1)
            if high < ENDLESS:
                upper[variable] = max(min(most + 1, (high - offset) / scale), least - 1)
        line += 1
    tableau = start(body, constants, lower, upper, checked, forms.work_limit)
    return RegionLp(tableau, Branches(table[0], table[1], table[2], table[3]), origin, unit, owner)


@inner
def read_decisions(circuit: Circuit, region: Region, lp: RegionLp, variables: Floats, point: Floats) -> None:
    for u in range(circuit.decisions):
        x = min(max(lp.origin[u] + lp.unit[u] * variables[u], region.lower[u]), region.upper[u])
        point[u] = np.rint(x) if circuit.integer[u] else x


@inner
def confine(circuit: Circuit, region: Region, lp: RegionLp, u: int, least: float, most: float) -> None:
    """Narrow a decision to where its column is between `least` and `most`."""
    low, high = lp.origin[u] + lp.unit[u] * least, lp.origin[u] + lp.unit[u] * most
    if circuit.integer[u]:
        low, high = np.ceil(low - 1e-6), np.floor(high + 1e-6)
    region.lower[u] = min(max(region.lower[u], low), region.upper[u])
    region.upper[u] = max(min(region.upper[u], high), region.lower[u])


@inner
def clip_by_reduced_costs(circuit: Circuit, region: Region, lp: RegionLp, cutoff: float) -> None:
    t = lp.tableau
    room = cutoff - least_cost(t) + _MARGIN
    for u in range(circuit.decisions):
        cost = t.body[0, -1 - t.place[u]] if t.place[u] < 0 else 0.0
        if abs(cost) > room and t.upper[u] == 1:
            least, most = (0.0, room / cost) if cost > 0 else (1 + room / cost, 1.0)
            confine(circuit, region, lp, u, least, most)


@inner
def tighten(circuit: Circuit, region: Region, lp: RegionLp, cutoff: float, decisions: bool, neurons: bool) -> bool:
    """Narrow the region to where the solved LP can beat `cutoff`, by two LPs a unit. False if it cannot at all."""
    t, saved, choices = duplicate(lp.tableau), duplicate(lp.tableau), lp.choices
    cost = len(t.value) - 2
    restrict(t, cost, t.lower[cost], min(cutoff + _MARGIN, t.upper[cost]))
    overwrite(saved, t)
    for side in (1.0, -1.0):
        for k in range(0 if decisions else circuit.decisions, circuit.decisions + neurons * len(choices.first)):
            first, second, weight = k, k, 0.0
            if k < circuit.decisions:
                if not circuit.nonlinear[k] or t.upper[k] == 0 or t.value[k] == (0.0 if side > 0 else 1.0):
                    continue
                floor, limit = (0.0 if side > 0 else -1.0), math.inf
            else:
                first, second = choices.first[k - circuit.decisions], choices.second[k - circuit.decisions]
                if second < 0:
                    continue
                weight = lp.unit[second] / lp.unit[first]
                floor, limit = (weight if side > 0 else -1.0), 0.0
                if not region.lower[lp.owner[first]] < 0 < region.upper[lp.owner[first]]:
                    continue
            status = solve(t, limit + 2 * _MARGIN) if set_cost(t, first, side, second, side * weight) else -1
            if status == INFEASIBLE:
                return False
            if status not in (OPTIMAL, CUT_OFF):
                if t.work_limit[0] <= 0 or t.work_limit[1]:
                    return True
                overwrite(t, saved)
                continue
            bound = least_cost(t) - _MARGIN * (1 - weight)
            if k < circuit.decisions:
                confine(circuit, region, lp, k, bound if side > 0 else 0.0, 1.0 if side > 0 else -bound)
            elif bound > floor:
                u, bound = lp.owner[first], bound * side * lp.unit[first]
                if side > 0:
                    region.lower[u] = min(bound, region.upper[u])
                else:
                    region.upper[u] = max(bound, region.lower[u])
                region.imposed[u] = True
    return True
