"""Depth-first search over boxes of bins."""

import math
from typing import NamedTuple

import numpy as np

from emlopt.methods.trees.grid import Grid
from emlopt.methods.trees.messages import (
    Box,
    Scratch,
    clip_by_rows,
    current_bound,
    restore,
    slope_of,
    update_column,
    update_price,
)
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.dense.branch_and_bound import Goal, cutoff_for
from emlopt.solvers.jit.kernels import compiled, inner

PAUSED, FINISHED, AT_CELL = range(3)
# Another sweep follows one that closed this share of the gap.
_WORTHWHILE = 0.2
# The share of a column's belief that stays with it, for the prices of rows to act on.
_KEPT_FOR_ROWS = 0.5


class Stack(NamedTuple):
    # A `Box` whose arrays have a further first axis for the levels, and a bound for each level.
    boxes: Box
    bounds: Floats
    # The top level, as its one entry.
    top: Ints
    # The best true solution with its cost last, and the least bound of a closed box.
    solution: Floats
    closed: Floats


@compiled
def dive(grid: Grid, stack: Stack, work: Scratch, goal: Goal, work_left: float) -> tuple[int, float]:
    """Search until the work allowed is done, or the top box is a cell of constant trees that only an LP can close.

    Returns the status and the work that is left, which may be negative.
    """
    boxes, bounds, top, solution, closed = stack
    fresh, picks = False, np.zeros(len(grid.cost), np.int64)
    kept = _KEPT_FOR_ROWS if len(grid.rows) else 0.0
    while top[0] >= 0:
        if work_left <= 0:
            return PAUSED, work_left
        level, cutoff = top[0], cutoff_for(goal, solution[-1])
        box = Box(boxes.bins[level], boxes.alive[level], boxes.active[level], boxes.message[level], boxes.prices[level])
        bound = bounds[level]
        if bound < cutoff and not fresh:
            restore(grid, box, work)
        for sweep in range(40 if bound < cutoff else 0):
            work_left -= box.alive.sum() * len(picks) + len(box.active)
            if not clip_by_rows(grid, box.bins):
                bound = math.inf
                break
            before = bound = current_bound(grid, box, work)
            for column in range(len(picks)):
                if bound < cutoff:
                    bound += update_column(grid, box, work, column, cutoff - bound, kept)
                    picks[column] = _least_belief(box.bins, work.belief, column)
            if bound >= cutoff:
                break
            for row in range(len(grid.rows)):
                update_price(grid, box, work, row, _price_unit(grid, box, row, min(cutoff - bound, abs(bound) + 1e-9)))
            if sweep and bound - before <= _WORTHWHILE * min(cutoff - bound, 0.1 * abs(bound)):
                break
        if bound < cutoff:
            # Bins were dropped for being no better than this.
            closed[0] = min(closed[0], cutoff)
            _try_point(grid, box, work, picks, solution)
            cutoff = cutoff_for(goal, solution[-1])
        bound, fresh = max(bound, bounds[level]), False
        if bound >= cutoff:
            closed[0], top[0] = min(closed[0], cutoff), level - 1
            continue
        column, cut = _choose_cut(box, work)
        bounds[level] = bound
        if column < 0 or level + 1 == len(bounds):
            return AT_CELL, work_left
        for k in range(len(picks)):
            boxes.bins[level + 1, k, 0], boxes.bins[level + 1, k, 1] = box.bins[k, 0], box.bins[k, 1]
        for k in range(len(box.alive)):
            boxes.alive[level + 1, k] = box.alive[k]
        for k in range(len(box.active)):
            boxes.active[level + 1, k] = box.active[k]
        for k in range(len(box.message)):
            boxes.message[level + 1, k] = box.message[k]
        for k in range(len(box.prices)):
            boxes.prices[level + 1, k] = box.prices[k]
        upper_first = int(picks[column] >= cut)
        boxes.bins[level + 1, column, 1 - upper_first] = box.bins[column, upper_first] = cut
        bounds[level + 1], top[0], fresh = bound, level + 1, True
    return FINISHED, work_left


@inner
def _least_belief(bins: Ints, belief: Floats, column: int) -> int:
    best = bins[column, 0]
    for b in range(best + 1, bins[column, 1]):
        if belief[b] < belief[best]:
            best = b
    return int(best)


@inner
def _price_unit(grid: Grid, box: Box, row: int, room: float) -> float:
    reach = 1e-100
    for column in range(len(box.bins)):
        width = grid.bin_upper[box.bins[column, 1] - 1] - grid.bin_lower[box.bins[column, 0]]
        reach += abs(grid.rows[row, column]) * width
    return 0.02 * room / reach if reach > 1e-100 else 0.0


@inner
def _try_point(grid: Grid, box: Box, work: Scratch, picks: Ints, solution: Floats) -> None:
    """Keep the point at the cheap ends of the picked bins, if it is feasible and the best so far."""
    x, cost = np.empty(len(picks)), 0.0
    for column in range(len(picks)):
        x[column] = (grid.bin_lower if slope_of(grid, box.prices, column) >= 0 else grid.bin_upper)[picks[column]]
        cost += grid.cost[column] * x[column]
    for row in range(len(grid.rows)):
        activity = 0.0
        for column in range(len(picks)):
            activity += grid.rows[row, column] * x[column]
        if not grid.row_lower[row] <= activity <= grid.row_upper[row]:
            return
    missed = np.zeros(len(grid.leaf_value), np.bool_)
    for column in range(len(picks)):
        for pair in range(grid.first_pair[column], grid.first_pair[column + 1]):
            tree, shift = grid.pair_tree[pair], grid.span_shift[pair]
            for k in range(grid.first_leaf[tree], grid.first_leaf[tree] + box.alive[tree] * box.active[pair]):
                leaf = work.leaves[k]
                missed[leaf] |= (
                    not grid.edge[grid.span[shift + leaf, 0]] <= picks[column] < grid.edge[grid.span[shift + leaf, 1]]
                )
    for tree in range(len(box.alive)):
        value = math.inf
        for k in range(grid.first_leaf[tree], grid.first_leaf[tree] + box.alive[tree]):
            value = value if missed[work.leaves[k]] else grid.leaf_value[work.leaves[k]]
        cost += value
    if cost < solution[-1]:
        for column in range(len(picks)):
            solution[column] = x[column]
        solution[-1] = cost


@inner
def _choose_cut(box: Box, work: Scratch) -> tuple[int, int]:
    """The column that matters most to the trees, and an edge that matters much and has much on both of its sides."""
    best_column, best_cut, best = -1, 0, 0.0
    for column in range(len(box.bins)):
        low, high, total, passed = box.bins[column, 0], box.bins[column, 1], 0.0, 0.0
        for b in range(low + 1, high):
            total += work.weight[b]
        for b in range(low + 1, high):
            score = work.weight[b] + min(passed + work.weight[b], total - passed)
            passed += work.weight[b]
            if score > best:
                best_column, best_cut, best = column, b, score
    return best_column, best_cut
