"""The triangle LP relaxation of a circuit in one region (Ehlers 2017, "Formal verification of piece-wise linear feed-
forward neural networks").

Each symbol is a column that runs from 0 to 1. An unstable ReLU with value `y` and argument `a` in `[L, U]` has two
rows: its negative part `s = (y - a) / -L`, between 0 and 1, and the triangle `y / U + s <= 1`.

The solved LP narrows the region by its reduced costs, and by optimisation-based bound tightening, or OBBT (Gleixner and
others 2017, "Three enhancements for optimization-based bound tightening").
"""

import math
from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.methods.spatial.circuit import RELU, Circuit
from emlopt.methods.spatial.symbolic_bounds import HIGH, LOW, Region, SymbolicBounds
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.dense.branch_and_bound import Branches
from emlopt.solvers.dense.simplex import (
    COST_LINE,
    CUT_OFF,
    ENDLESS,
    FAILED,
    INFEASIBLE,
    IS_STOPPED,
    OPTIMAL,
    WORK_LEFT,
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


class RegionLp(NamedTuple):
    """A symbol, or the argument that a row stands for, is `origin + unit * variable`. The cost is the last row."""

    tableau: Tableau
    choices: Branches
    origin: Floats
    unit: Floats
    # For each variable, the unit of the circuit that it stands for, or -1 for the rows of a ReLU.
    owner: Ints


@inner
def build(circuit: Circuit, region: Region, symbolic: SymbolicBounds, symbols: int) -> RegionLp:
    kind = circuit.kind
    last = len(circuit.kind) - 1
    lines = 1
    count = 0
    for u in range(len(kind)):
        paired = kind[u] == RELU and symbolic.symbol[u] >= 0
        whole = (
            u < circuit.decisions
            and circuit.integer[u]
            and 0 < region.upper[u] - region.lower[u] < tuning.REGION_MOST_INTEGER_STEPS
        )
        lines += 2 if paired else int(u == last or (u >= circuit.decisions and region.imposed[u]))
        count += int(paired or whole)
    size = symbols + lines
    body = np.zeros((lines, symbols))
    constants = np.zeros(lines)
    checked = np.ones(lines)
    lower = np.zeros(size)
    upper = np.ones(size)
    origin = np.zeros(size)
    unit = np.ones(size)
    owner = np.full(size, -1)
    table = np.full((4, count), -1)
    choices = Branches(first=table[0], second=table[1], detail=table[2], key=table[3])
    for s in range(symbols):
        low = symbolic.span[s, LOW]
        high = symbolic.span[s, HIGH]
        owner[s] = symbolic.owner[s]
        origin[s] = low
        unit[s] = high - low
        upper[s] = 1.0 if high > low else 0.0

    line = 1
    count = 0
    for u in range(len(kind)):
        low = region.lower[u]
        high = region.upper[u]
        s = symbolic.symbol[u]
        paired = kind[u] == RELU and s >= 0
        variable = symbols + line - 1
        if u < circuit.decisions and circuit.integer[u] and 0 < high - low < tuning.REGION_MOST_INTEGER_STEPS:
            choices.first[count] = u
            choices.detail[count] = round(high - low)
            choices.key[count] = u
            count += 1
        if not (paired or u == last or (u >= circuit.decisions and region.imposed[u])):
            continue
        offset = symbolic.constant[u]
        magnitude = abs(symbolic.constant[u])
        largest = 0.0
        for c in range(symbolic.length[u]):
            body[line, c] = symbolic.terms[u, c] * unit[c]
            offset += symbolic.terms[u, c] * origin[c]
            magnitude = magnitude + abs(symbolic.terms[u, c] * origin[c])
            largest = max(largest, abs(body[line, c]))
        if paired:
            body[line, s] = -high
            for c in range(s + 1):
                body[line + 1, c] = body[line, c] = body[line, c] / low
            body[line + 1, s] += 1
            constants[line] = offset / low
            constants[line + 1] = offset / low
            checked[line + 1] = 0
            unit[variable] = low
            # The triangle's other side is out of reach, but a finite one lets any cost start from this basis.
            lower[variable + 1] = -1.0
            choices.first[count] = s
            choices.second[count] = variable
            choices.detail[count] = variable + 1
            choices.key[count] = u
            line = line + 2
            count = count + 1
            continue
        # What cancels in the terms leaves rounding noise, which must not become a constraint.
        for k in range(circuit.first[u], circuit.first[u + 1]):
            ends = symbolic.value[circuit.source[k]]
            magnitude += abs(circuit.weight[k]) * max(abs(ends[LOW]), abs(ends[HIGH]))
        # So does the rounding of a constraint's own side, as in `0.3 - (0.1 + 0.2)`.
        noise = (
            tolerances.REGION_ROW_ROUNDING_TOLERANCE * magnitude + tolerances.REGION_ROW_SIDE_MARGIN * circuit.slack[u]
        )
        low = low - noise
        high = high + noise
        scale = max(largest, tuning.REGION_ROW_LEAST_SCALE * magnitude, 1e-100)
        least = 0.0
        most = 0.0
        for c in range(symbolic.length[u]):
            body[line, c] /= scale
            if body[line, c] != 0:
                least = least + min(body[line, c] * upper[c], 0.0)
                most = most + max(body[line, c] * upper[c], 0.0)
        origin[variable] = offset
        unit[variable] = scale
        owner[variable] = u
        lower[variable] = least - 1
        upper[variable] = most + 1
        if region.imposed[u]:
            if low > -ENDLESS:
                lower[variable] = min(max(least - 1, (low - offset) / scale), most + 1)
            if high < ENDLESS:
                upper[variable] = max(min(most + 1, (high - offset) / scale), least - 1)
        line += 1
    tableau = start(body, constants, lower, upper, checked, symbolic.work_limit)
    return RegionLp(tableau, choices, origin, unit, owner)


@inner
def read_decisions(circuit: Circuit, region: Region, lp: RegionLp, variables: Floats, point: Floats) -> None:
    for u in range(circuit.decisions):
        x = min(max(lp.origin[u] + lp.unit[u] * variables[u], region.lower[u]), region.upper[u])
        point[u] = np.rint(x) if circuit.integer[u] else x


@inner
def confine(circuit: Circuit, region: Region, lp: RegionLp, u: int, least: float, most: float) -> None:
    """Narrow a decision to where its column is between `least` and `most`."""
    low = lp.origin[u] + lp.unit[u] * least
    high = lp.origin[u] + lp.unit[u] * most
    if circuit.integer[u]:
        low = np.ceil(low - tolerances.REGION_INTEGER_ROUNDING_TOLERANCE)
        high = np.floor(high + tolerances.REGION_INTEGER_ROUNDING_TOLERANCE)
    region.lower[u] = min(max(region.lower[u], low), region.upper[u])
    region.upper[u] = max(min(region.upper[u], high), region.lower[u])


@inner
def clip_by_reduced_costs(circuit: Circuit, region: Region, lp: RegionLp, cutoff: float) -> None:
    tableau = lp.tableau
    room = cutoff - least_cost(tableau) + tolerances.REGION_LP_MARGIN
    for u in range(circuit.decisions):
        cost = tableau.body[COST_LINE, -1 - tableau.place[u]] if tableau.place[u] < 0 else 0.0
        if abs(cost) > room and tableau.upper[u] == 1:
            least, most = (0.0, room / cost) if cost > 0 else (1 + room / cost, 1.0)
            confine(circuit, region, lp, u, least, most)


@inner
def tighten(circuit: Circuit, region: Region, lp: RegionLp, cutoff: float, decisions: bool, neurons: bool) -> bool:
    """Narrow the region to where the solved LP can beat `cutoff`, by two LPs a unit. False if it cannot at all."""
    tableau = duplicate(lp.tableau)
    saved = duplicate(lp.tableau)
    choices = lp.choices
    cost = len(tableau.value) - 2
    restrict(tableau, cost, tableau.lower[cost], min(cutoff + tolerances.REGION_LP_MARGIN, tableau.upper[cost]))
    overwrite(saved, tableau)
    for side in (1.0, -1.0):
        for k in range(0 if decisions else circuit.decisions, circuit.decisions + neurons * len(choices.first)):
            first = k
            second = k
            weight = 0.0
            if k < circuit.decisions:
                if not circuit.nonlinear[k] or tableau.upper[k] == 0 or tableau.value[k] == (0.0 if side > 0 else 1.0):
                    continue
                floor = 0.0 if side > 0 else -1.0
                limit = math.inf
            else:
                first = choices.first[k - circuit.decisions]
                second = choices.second[k - circuit.decisions]
                if second < 0:
                    continue
                weight = lp.unit[second] / lp.unit[first]
                floor = weight if side > 0 else -1.0
                limit = 0.0
                if not region.lower[lp.owner[first]] < 0 < region.upper[lp.owner[first]]:
                    continue
            status = (
                solve(tableau, limit + 2 * tolerances.REGION_LP_MARGIN)
                if set_cost(tableau, first, side, second, side * weight)
                else FAILED
            )
            if status == INFEASIBLE:
                return False
            if status not in (OPTIMAL, CUT_OFF):
                if tableau.work_limit[WORK_LEFT] <= 0 or tableau.work_limit[IS_STOPPED]:
                    return True
                overwrite(tableau, saved)
                continue
            bound = least_cost(tableau) - tolerances.REGION_LP_MARGIN * (1 - weight)
            if k < circuit.decisions:
                confine(circuit, region, lp, k, bound if side > 0 else 0.0, 1.0 if side > 0 else -bound)
            elif bound > floor:
                u = lp.owner[first]
                bound = bound * side * lp.unit[first]
                if side > 0:
                    region.lower[u] = min(bound, region.upper[u])
                else:
                    region.upper[u] = max(bound, region.lower[u])
                region.imposed[u] = True
    return True
