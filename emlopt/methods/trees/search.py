"""Runs the branch and bound over boxes of bins in rounds, and submits what it finds to the solve state."""

import math
from dataclasses import replace

import numpy as np

from emlopt import tuning
from emlopt.methods.budget import Budget
from emlopt.methods.method import Run, Step
from emlopt.methods.state import SolveState
from emlopt.methods.trees.depth_first import AT_CELL, FINISHED, Stack, dive
from emlopt.methods.trees.gather import Gathered
from emlopt.methods.trees.messages import Box, Scratch
from emlopt.solvers.backends.backend import Settings
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.dense.branch_and_bound import Goal
from emlopt.solvers.dense.simplex import COST
from emlopt.solvers.numerics.scaling import solve_scaled
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds, enter
from emlopt.solvers.program.linear import Linear


class TreeSearch(Run):
    def __init__(self, gathered: Gathered, state: SolveState) -> None:
        self.gathered = gathered
        self.state = state
        grid = gathered.grid
        bins = len(grid.bin_lower) + 1
        leaves = len(grid.leaf_value)
        root = Box(
            np.column_stack([grid.first_bin[:-1], grid.first_bin[1:]]),
            np.diff(grid.first_leaf),
            np.ones(len(grid.pair_tree), dtype=bool),
            np.zeros(len(grid.edge)),
            np.zeros(len(grid.rows)),
        )
        boxes = Box._make(np.empty((tuning.TREE_SEARCH_MOST_LEVELS, *part.shape), part.dtype) for part in root)
        for levels, part in zip(boxes, root, strict=True):
            levels[0] = part
        solution = np.full(len(grid.cost) + 1, np.inf)
        self.stack = Stack(
            boxes,
            np.full(tuning.TREE_SEARCH_MOST_LEVELS, -np.inf),
            np.zeros(1, dtype=np.int64),
            solution,
            np.full(1, np.inf),
        )
        self.work = Scratch(
            leaves=np.arange(leaves),
            net=np.zeros(leaves),
            paid=np.zeros(len(grid.span)),
            marginal=np.zeros(len(grid.edge)),
            belief=np.zeros(bins),
            charged=np.zeros(bins),
            weight=np.zeros(bins),
            minima=np.zeros((bins.bit_length(), bins)),
        )

    def step(self, budget: Budget) -> Step:
        state = self.state
        stack = self.stack
        offset = self.gathered.offset
        status = AT_CELL
        while status != FINISHED and not state.finished and not budget.is_over:
            stack.solution[COST] = before = min(stack.solution[COST], state.objective - offset)
            goal = Goal(before, offset, tuning.GAP_SHARE * state.options.gap, tuning.GAP_SHARE * state.absolute_gap)
            status, work_left = dive(self.gathered.grid, stack, self.work, goal, tuning.TREE_ROUND_WORK)
            budget.clock.charge(
                tuning.TREE_ROUND_OVERHEAD_SECONDS + tuning.TREE_SECONDS_PER_WORK * (tuning.TREE_ROUND_WORK - work_left)
            )
            if stack.solution[COST] < before:
                x = np.zeros(state.problem.original.size)
                x[self.gathered.columns] = stack.solution[:COST]
                state.submit(x)
            if status == AT_CELL:
                self._close_cell()
            waiting = stack.bounds[: stack.top[0] + 1].min(initial=math.inf)
            state.update_dual_bound(min(min(waiting, stack.closed[0]) + offset, state.objective))
        return Step.GAVE_UP if status == FINISHED else Step.MORE_TO_DO

    def _close_cell(self) -> None:
        """The trees are constant on the top box, so what is left is the user's own program."""
        state = self.state
        stack = self.stack
        grid = self.gathered.grid
        columns = self.gathered.columns
        level = int(stack.top[0])
        program = state.problem.presolved
        first, stop = stack.boxes.bins[level].T
        lower = program.lower.copy()
        upper = program.upper.copy()
        bound = stack.bounds[level]
        lower[columns] = grid.bin_lower[first]
        upper[columns] = grid.bin_upper[stop - 1]
        inside = state.repairer.snapped(np.clip(0.0, lower, upper))
        for link in state.repairer.links:
            lower[link.outputs] = upper[link.outputs] = inside[link.outputs]
        settings = Settings(
            state.budget.seconds_left,
            tuning.TREE_CELL_GAP_SHARE * state.options.gap,
            tuning.TREE_CELL_GAP_SHARE * state.absolute_gap,
            threads=1,
        )
        outcome = solve_scaled(
            get_backend("highs"), replace(program, lower=lower, upper=upper), state.repairer.linked, settings
        )
        if outcome.interrupted:
            raise KeyboardInterrupt
        if outcome.x is not None:
            cell = ThresholdBounds(Linear.of(columns), lower[columns], upper[columns])
            state.submit(enter(state.repairer, outcome.x, [cell]))
        if level + 1 < tuning.TREE_SEARCH_MOST_LEVELS:
            bound = max(bound, outcome.bound - self.gathered.offset)
        stack.closed[0] = min(stack.closed[0], bound)
        stack.top[0] = level - 1
