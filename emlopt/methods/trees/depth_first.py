"""Depth-first branch and bound over boxes of bins (Dakin 1965, "A tree-search algorithm for mixed integer
programming problems").

Sweeps of message passing bound each box, starting from the messages of its parent. A box that survives is cut at the
threshold that matters most to its trees, and the side with the better beliefs goes first.
"""

import math
from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.methods.trees.grid import START, STOP, Grid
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
from emlopt.solvers.dense.simplex import COST
from emlopt.solvers.jit.kernels import compiled, inner

PAUSED, FINISHED, AT_CELL = range(3)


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
    fresh = False
    picks = np.zeros(len(grid.cost), np.int64)
    kept = tuning.TREE_BELIEF_SHARE_FOR_ROWS if len(grid.rows) else 0.0
    while top[0] >= 0:
        if work_left <= 0:
            return PAUSED, work_left
        level = top[0]
        cutoff = cutoff_for(goal, solution[COST])
        box = Box(boxes.bins[level], boxes.alive[level], boxes.active[level], boxes.message[level], boxes.prices[level])
        bound = bounds[level]
        if bound < cutoff and not fresh:
            restore(grid, box, work)
        for sweep in range(tuning.TREE_MOST_SWEEPS if bound < cutoff else 0):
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
                update_price(
                    grid,
                    box,
                    work,
                    row,
                    _price_unit(grid, box, row, min(cutoff - bound, abs(bound) + tolerances.TREE_PRICE_ROOM_MARGIN)),
                )
            if sweep and bound - before <= tuning.TREE_SWEEP_LEAST_GAIN_SHARE * min(
                cutoff - bound, tuning.TREE_SWEEP_GAP_CAP_SHARE * abs(bound)
            ):
                break
        if bound < cutoff:
            # Bins were dropped for being no better than this.
            closed[0] = min(closed[0], cutoff)
            _try_point(grid, box, work, picks, solution)
            cutoff = cutoff_for(goal, solution[COST])
        bound = max(bound, bounds[level])
        fresh = False
        if bound >= cutoff:
            closed[0] = min(closed[0], cutoff)
            top[0] = level - 1
            continue
        column, cut = _choose_cut(box, work)
        bounds[level] = bound
        if column < 0 or level + 1 == len(bounds):
            return AT_CELL, work_left
        _copy_box(box, boxes, level + 1)
        upper_first = int(picks[column] >= cut)
        boxes.bins[level + 1, column, 1 - upper_first] = box.bins[column, upper_first] = cut
        bounds[level + 1] = bound
        top[0] = level + 1
        fresh = True
    return FINISHED, work_left


@inner
def _copy_box(box: Box, boxes: Box, level: int) -> None:
    for k in range(len(box.bins)):
        boxes.bins[level, k, START] = box.bins[k, START]
        boxes.bins[level, k, STOP] = box.bins[k, STOP]
    for k in range(len(box.alive)):
        boxes.alive[level, k] = box.alive[k]
    for k in range(len(box.active)):
        boxes.active[level, k] = box.active[k]
    for k in range(len(box.message)):
        boxes.message[level, k] = box.message[k]
    for k in range(len(box.prices)):
        boxes.prices[level, k] = box.prices[k]


@inner
def _least_belief(bins: Ints, belief: Floats, column: int) -> int:
    best = bins[column, START]
    for b in range(best + 1, bins[column, STOP]):
        if belief[b] < belief[best]:
            best = b
    return int(best)


@inner
def _price_unit(grid: Grid, box: Box, row: int, room: float) -> float:
    reach = 1e-100
    for column in range(len(box.bins)):
        width = grid.bin_upper[box.bins[column, STOP] - 1] - grid.bin_lower[box.bins[column, START]]
        reach += abs(grid.rows[row, column]) * width
    return tuning.TREE_PRICE_LEAST_STEP_SHARE * room / reach if reach > 1e-100 else 0.0


@inner
def _try_point(grid: Grid, box: Box, work: Scratch, picks: Ints, solution: Floats) -> None:
    """Keep the point at the cheap ends of the picked bins, if it is feasible and the best so far."""
    x = np.empty(len(picks))
    cost = 0.0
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
            tree = grid.pair_tree[pair]
            shift = grid.span_shift[pair]
            for k in range(grid.first_leaf[tree], grid.first_leaf[tree] + box.alive[tree] * box.active[pair]):
                leaf = work.leaves[k]
                missed[leaf] |= (
                    not grid.edge[grid.span[shift + leaf, START]]
                    <= picks[column]
                    < grid.edge[grid.span[shift + leaf, STOP]]
                )
    for tree in range(len(box.alive)):
        value = math.inf
        for k in range(grid.first_leaf[tree], grid.first_leaf[tree] + box.alive[tree]):
            value = value if missed[work.leaves[k]] else grid.leaf_value[work.leaves[k]]
        cost += value
    if cost < solution[COST]:
        for column in range(len(picks)):
            solution[column] = x[column]
        solution[COST] = cost


@inner
def _choose_cut(box: Box, work: Scratch) -> tuple[int, int]:
    """The column that matters most to the trees, and an edge that matters much and has much on both of its sides."""
    best_column = -1
    best_cut = 0
    best = 0.0
    for column in range(len(box.bins)):
        low = box.bins[column, START]
        high = box.bins[column, STOP]
        total = 0.0
        passed = 0.0
        for b in range(low + 1, high):
            total += work.weight[b]
        for b in range(low + 1, high):
            score = work.weight[b] + min(passed + work.weight[b], total - passed)
            passed += work.weight[b]
            if score > best:
                best_column = column
                best_cut = b
                best = score
    return best_column, best_cut
