"""Depth-first branch and bound on a dense tableau, over complementary pairs and integers."""

import math
from typing import NamedTuple

import numpy as np

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.dense.simplex import (
    CUT_OFF,
    FAILED,
    INFEASIBLE,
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

_INTEGRALITY = 1e-7
_LARGEST_STACK = 1 << 24


class Branches(NamedTuple):
    """Choice k is a pair, of which one must be 0, or an integer if `second[k]` is negative. All run from 0 to 1."""

    first: Ints
    second: Ints
    # For a pair, a variable whose bounds are implied once it is decided. For an integer, its number of steps.
    detail: Ints
    # Its line in the history.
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
    root: Tableau, choices: Branches, goal: Goal, history: Floats, unit: float, most_nodes: int, best: Floats
) -> tuple[list[Tableau], Floats, float, int]:
    """Search below a solved root, which is used up. A better solution goes into `best`, with its cost last.

    `history` (keys, 2 sides, 2) sums what branches gained, in multiples of `1 / unit`, and counts them.
    Returns the nodes left open, their bounds, the least bound of the closed ones, and the number of nodes solved.
    """
    deepest = max(min(_LARGEST_STACK // root.body.size, 4 * len(choices.first) + 64), 4)
    stack, scratch = [root], duplicate(root)
    bounds, amounts, branches = np.empty(deepest), np.zeros(deepest), np.zeros((deepest, 2), np.int64)
    bounds[0], best[-1] = least_cost(root), goal.incumbent
    level, nodes, closed, reserve = 0, 0, math.inf, root.work_limit[0] / 2
    while 0 <= level < deepest - 1 and nodes < most_nodes:
        t, cutoff, nodes = stack[level], cutoff_for(goal, best[-1]), nodes + 1
        status = solve(t, cutoff)
        if status == FAILED:
            break
        bound = math.inf if status == INFEASIBLE else least_cost(t)
        if amounts[level] > 0 and min(bound, cutoff) < math.inf:
            gain = max(min(bound, cutoff) - bounds[level], 0.0) * unit
            _record(history, branches[level, 0], branches[level, 1], gain / amounts[level])
        choice = -1
        if status not in (CUT_OFF, INFEASIBLE):
            choice = _choose(t, scratch, choices, history, unit, cutoff, reserve)
            if choice < 0 and t.value[-1] < best[-1]:
                for variable in range(len(best)):
                    best[variable] = t.value[variable]
        if choice < 0:
            closed, level = min(closed, bound), level - 1
            continue
        drop_fixed_columns(t)
        for k in range(len(choices.first)):
            if choices.second[k] >= 0 and min(t.upper[choices.first[k]], t.upper[choices.second[k]]) == 0:
                drop_if_basic(t, choices.detail[k])
        if len(stack) == level + 1:
            stack.append(duplicate(t))
        overwrite(stack[level + 1], t)
        down, up = _distances(t.value, choices, choice)
        key = choices.key[choice]
        likelier = int(_rate(history, key, 1) * up < _rate(history, key, 0) * down)
        for side, at in ((1 - likelier, level), (likelier, level + 1)):
            bounds[at], amounts[at], branches[at, 0], branches[at, 1] = bound, up if side else down, key, side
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
def _decide(t: Tableau, choices: Branches, k: int, side: int) -> None:
    variable, steps = choices.first[k], choices.detail[k]
    lower = upper = 0.0
    if choices.second[k] >= 0:
        variable = choices.second[k] if side else variable
    elif side:
        lower, upper = math.ceil(t.value[variable] * steps) / steps, t.upper[variable]
    else:
        lower, upper = t.lower[variable], math.floor(t.value[variable] * steps) / steps
    restrict(t, variable, lower, upper)


@inner
def _record(history: Floats, key: int, side: int, rate: float) -> None:
    history[key, side, 0] += rate
    history[key, side, 1] += 1


@inner
def _rate(history: Floats, key: int, side: int) -> float:
    return float(history[key, side, 0] / max(history[key, side, 1], 1.0))


@inner
def _choose(
    t: Tableau, scratch: Tableau, choices: Branches, history: Floats, unit: float, cutoff: float, reserve: float
) -> int:
    """The broken choice whose two sides should gain most together, or -1.

    Sides with little history are tried out, for as long as more fuel than `reserve` is left.
    """
    best, best_score = -1, -1.0
    for k in range(len(choices.first)):
        distances, key, score = _distances(t.value, choices, k), choices.key[k], 1.0
        if min(distances) <= _INTEGRALITY:
            continue
        for side in range(2):
            gain = _rate(history, key, side) * distances[side]
            if history[key, side, 1] < 2 and t.work_limit[0] > reserve and not t.work_limit[1]:
                overwrite(scratch, t)
                _decide(scratch, choices, k, side)
                reached = cutoff if solve(scratch, cutoff) == INFEASIBLE else min(scratch.value[-1], cutoff)
                gain = min(max(reached - t.value[-1], 0.0), 1.0) * unit
                _record(history, key, side, gain / distances[side])
            score *= gain + 1e-6 * unit * distances[side]
        if score > best_score:
            best, best_score = k, score
    return best
