"""Depth-first branch and bound with reliability branching (Achterberg, Koch and Martin 2005, "Branching rules
revisited").

It branches on complementary pairs and on integers, and keeps one dense tableau for each level, so that going back costs
no pivots. Pseudocosts predict what each branch will gain. Until they are reliable, strong branching solves both sides
to find out.
"""

import math
from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.dense.simplex import (
    COST,
    CUT_OFF,
    FAILED,
    INFEASIBLE,
    IS_STOPPED,
    WORK_LEFT,
    Tableau,
    drop_fixed_columns,
    drop_if_basic,
    duplicate,
    least_cost,
    overwrite,
    restrict,
    solve,
)
from emlopt.solvers.jit.kernels import compiled, inner

# The last axis of the pseudocosts.
GAIN_SUM, GAIN_COUNT = range(2)


class Branches(NamedTuple):
    """Choice k is a pair, of which one must be 0, or an integer if `second[k]` is negative. All run from 0 to 1."""

    first: Ints
    second: Ints
    # For a pair, a variable whose bounds are implied once it is decided. For an integer, its number of steps.
    detail: Ints
    # Its line in the pseudocosts.
    key: Ints


class Goal(NamedTuple):
    """A cost beats the `incumbent` if it is lower by `gap * |incumbent + offset|`, and by `absolute_gap`."""

    incumbent: float
    offset: float
    gap: float
    absolute_gap: float


@compiled
def cutoff_for(goal: Goal, incumbent: float) -> float:
    if incumbent == math.inf:
        return incumbent
    return incumbent - max(goal.gap * abs(incumbent + goal.offset), goal.absolute_gap)


@inner
def branch_and_bound(
    root: Tableau, choices: Branches, goal: Goal, pseudocosts: Floats, unit: float, most_nodes: int, best: Floats
) -> tuple[list[Tableau], Floats, float, int]:
    """Search below a solved root, which is used up. A better solution goes into `best`, with its cost last.

    `pseudocosts` (keys, 2 sides, 2) sum what branches gained, in multiples of `1 / unit`, and count them.
    Returns the nodes left open, their bounds, the least bound of the closed ones, and the number of nodes solved.
    """
    deepest = max(min(tuning.DENSE_MOST_STACK_ENTRIES // root.body.size, 4 * len(choices.first) + 64), 4)
    stack = [root]
    scratch = duplicate(root)
    bounds = np.empty(deepest)
    # The branch that made each level: how far it moved the point, its key and its side.
    distances = np.zeros(deepest)
    keys = np.zeros(deepest, np.int64)
    sides = np.zeros(deepest, np.int64)
    bounds[0] = least_cost(root)
    best[COST] = goal.incumbent
    level = 0
    nodes = 0
    closed = math.inf
    reserve = root.work_limit[WORK_LEFT] / tuning.STRONG_BRANCHING_WORK_DIVISOR
    while 0 <= level < deepest - 1 and nodes < most_nodes:
        tableau = stack[level]
        cutoff = cutoff_for(goal, best[COST])
        nodes = nodes + 1
        status = solve(tableau, cutoff)
        if status == FAILED:
            break
        bound = math.inf if status == INFEASIBLE else least_cost(tableau)
        if distances[level] > 0 and min(bound, cutoff) < math.inf:
            gain = max(min(bound, cutoff) - bounds[level], 0.0) * unit
            _record(pseudocosts, keys[level], sides[level], gain / distances[level])
        choice = -1
        if status not in (CUT_OFF, INFEASIBLE):
            choice = _choose(tableau, scratch, choices, pseudocosts, unit, cutoff, reserve)
            if choice < 0 and tableau.value[COST] < best[COST]:
                for variable in range(len(best)):
                    best[variable] = tableau.value[variable]
        if choice < 0:
            closed = min(closed, bound)
            level = level - 1
            continue
        drop_fixed_columns(tableau)
        for k in range(len(choices.first)):
            if choices.second[k] >= 0 and min(tableau.upper[choices.first[k]], tableau.upper[choices.second[k]]) == 0:
                drop_if_basic(tableau, choices.detail[k])
        if len(stack) == level + 1:
            stack.append(duplicate(tableau))
        overwrite(stack[level + 1], tableau)
        down, up = _distances(tableau.value, choices, choice)
        key = choices.key[choice]
        likelier = int(_pseudocost(pseudocosts, key, 1) * up < _pseudocost(pseudocosts, key, 0) * down)
        for side, at in ((1 - likelier, level), (likelier, level + 1)):
            bounds[at] = bound
            distances[at] = up if side else down
            keys[at] = key
            sides[at] = side
            _decide(stack[at], choices, choice, side)
        level += 1
    return stack, bounds[: level + 1], closed, nodes


@inner
def _distances(value: Floats, choices: Branches, k: int) -> tuple[float, float]:
    """How far each side of a choice is from the point."""
    if choices.second[k] >= 0:
        return value[choices.first[k]], value[choices.second[k]]
    steps = value[choices.first[k]] * choices.detail[k]
    return steps - math.floor(steps), math.ceil(steps) - steps


@inner
def _decide(tableau: Tableau, choices: Branches, k: int, side: int) -> None:
    variable = choices.first[k]
    steps = choices.detail[k]
    lower = upper = 0.0
    if choices.second[k] >= 0:
        variable = choices.second[k] if side else variable
    elif side:
        lower = math.ceil(tableau.value[variable] * steps) / steps
        upper = tableau.upper[variable]
    else:
        lower = tableau.lower[variable]
        upper = math.floor(tableau.value[variable] * steps) / steps
    restrict(tableau, variable, lower, upper)


@inner
def _record(pseudocosts: Floats, key: int, side: int, rate: float) -> None:
    pseudocosts[key, side, GAIN_SUM] += rate
    pseudocosts[key, side, GAIN_COUNT] += 1


@inner
def _pseudocost(pseudocosts: Floats, key: int, side: int) -> float:
    return float(pseudocosts[key, side, GAIN_SUM] / max(pseudocosts[key, side, GAIN_COUNT], 1.0))


@inner
def _choose(
    tableau: Tableau,
    scratch: Tableau,
    choices: Branches,
    pseudocosts: Floats,
    unit: float,
    cutoff: float,
    reserve: float,
) -> int:
    """The broken choice whose two sides should gain most together, or -1.

    Sides with unreliable pseudocosts are solved, for as long as more of the work limit than `reserve` is left.
    """
    best = -1
    best_score = -1.0
    for k in range(len(choices.first)):
        distances = _distances(tableau.value, choices, k)
        key = choices.key[k]
        score = 1.0
        if min(distances) <= tolerances.DENSE_INTEGRALITY_TOLERANCE:
            continue
        for side in range(2):
            gain = _pseudocost(pseudocosts, key, side) * distances[side]
            if (
                pseudocosts[key, side, GAIN_COUNT] < tuning.RELIABLE_PSEUDOCOST_COUNT
                and tableau.work_limit[WORK_LEFT] > reserve
                and not tableau.work_limit[IS_STOPPED]
            ):
                overwrite(scratch, tableau)
                _decide(scratch, choices, k, side)
                reached = cutoff if solve(scratch, cutoff) == INFEASIBLE else min(scratch.value[COST], cutoff)
                gain = min(max(reached - tableau.value[COST], 0.0), 1.0) * unit
                _record(pseudocosts, key, side, gain / distances[side])
            score *= gain + tuning.PSEUDOCOST_LEAST_GAIN * unit * distances[side]
        if score > best_score:
            best = k
            best_score = score
    return best
