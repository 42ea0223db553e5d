"""Best-first spatial branch and bound (Falk and Soland 1969, "An algorithm for separable nonconvex programming
problems"), on the inputs or on the phases of the ReLUs (Bunel and others 2020, "Branch and bound for piecewise linear
neural network verification").

A pool holds the open regions. In each round the workers expand those with the least bounds. Between rounds the search
submits what they found, closes the regions that cannot beat the incumbent, and updates the dual bound.
"""

import sys
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array

from emlopt import tolerances, tuning
from emlopt.graph.forest import LEAF
from emlopt.methods.budget import Budget
from emlopt.methods.method import Run, Step
from emlopt.methods.spatial.circuit import BLOCK_ROOT, BLOCK_STOP, FIRST_FEATURE, RELU, Circuit, true_cost
from emlopt.methods.spatial.expand import Variants
from emlopt.methods.spatial.pool import Pool
from emlopt.methods.spatial.symbolic_bounds import Region, narrow_region
from emlopt.methods.spatial.units import Wired
from emlopt.methods.spatial.workers import Task, WorkerPool, box_sides, plan_for, roots
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.dense.branch_and_bound import Goal, cutoff_for
from emlopt.solvers.dense.simplex import COST
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds, enter
from emlopt.solvers.program.linear import Linear


class SpatialSearch(Run):
    def __init__(self, wired: Wired, state: SolveState, branches_on_inputs: bool) -> None:
        self.most_threads = state.budget.threads
        self.wants_start = not branches_on_inputs
        is_long_chain = branches_on_inputs and box_sides(wired.circuit) > tuning.MOST_BOX_SIDES
        if is_long_chain and state.problem.neurons > tuning.LONG_CHAIN_FEWEST_NEURONS:
            self.weight = tuning.LONG_CHAIN_WEIGHT
        self.state = state
        self.units = wired.units
        variants = Variants._make(getattr(wired.circuit, name)[None] for name in Variants._fields)
        root = roots(variants)
        self.circuit = circuit = wired.circuit._replace(
            slack=np.where(root.imposed[0], tolerances.SPATIAL_CONSTRAINT_SLACK, 0.0)
        )
        self.worker_pool = WorkerPool(circuit, state)
        region = Region(root.lower[0], root.upper[0], root.imposed[0])
        possible = self.worker_pool.run(
            [partial(narrow_region, circuit, region, self.worker_pool.workers[0].symbolic)]
        )[0]
        circuit.width[:] = np.nan_to_num(region.upper - region.lower)
        circuit.slack[:] *= _reach(circuit)
        solutions = np.full((1, circuit.decisions + 1), np.inf)
        plan = plan_for(circuit, branches_on_inputs)
        self.task = Task(
            Pool(len(circuit.kind)),
            variants,
            plan,
            self._goal(np.inf),
            solutions,
            batch_size=tuning.SPATIAL_FIRST_BATCH_SIZE,
        )
        # A view, which each round improves.
        self.solution = solutions[0]
        if _tableau_entries(circuit, region) > tuning.SPATIAL_MOST_TABLEAU_ENTRIES:
            self.task.closed[0] = region.lower[COST]
        elif possible:
            self.task.pool.add(root._replace(bound=region.lower[-1:]), slice(None))
        self._started = state.budget.clock.now()
        self._repair_seconds = 0.0
        self._logged = self._started

    def step(self, budget: Budget) -> Step:
        task = self.task
        self._prune()
        for outcome in self.worker_pool.rounds(task, lambda: budget.threads, is_over=lambda: budget.is_over):
            task.batch_size = min(2 * outcome.most_expanded + 2, tuning.WORKER_ROOM_FOR_CHILDREN // 4)
            self._submit(outcome.hint, task.goal.incumbent)
            self._prune()
        return Step.MORE_TO_DO if len(task.pool) else Step.GAVE_UP

    def _goal(self, incumbent: float) -> Goal:
        return Goal(
            incumbent, 0.0, tuning.GAP_SHARE * self.state.options.gap, tuning.GAP_SHARE * self.state.absolute_gap
        )

    def _prune(self) -> None:
        """Take up the incumbent of any method, close the regions that cannot beat it, and update the dual bound."""
        state = self.state
        task = self.task
        pool = self.task.pool
        self.solution[COST] = incumbent = min(self.solution[COST], state.objective)
        task.goal = self._goal(incumbent)
        task.closed[0] = min(task.closed[0], pool.close(cutoff_for(task.goal, incumbent)))
        state.update_dual_bound(min(task.closed[0], pool.bound, state.objective))
        now = state.budget.clock.now()
        if state.options.log and (state.finished or not len(pool) or now > self._logged + 1):
            self._logged = now
            print(f"{now - self._started:7.2f} s  {len(pool)} regions open, gap {state.gap:.3%}", file=sys.stderr)

    def _submit(self, hint: Floats, incumbent: float) -> None:
        clock = self.state.budget.clock
        started = clock.now()
        if self.solution[COST] < incumbent:
            if (
                self.task.plan.by_box
                and self.task.pool.bound < self.solution[COST]
                and started > self._started + tuning.POLISH_DELAY_SECONDS
            ):
                self._polish()
            self.state.submit(self._columns(self.solution))
        elif hint[COST] < incumbent and self._repair_seconds <= tuning.SPATIAL_REPAIR_SHARE * (started - self._started):
            self.state.submit(self._columns(hint))
            clock.charge(tuning.SPATIAL_REPAIR_SECONDS)
            self._repair_seconds += clock.now() - started

    def _polish(self) -> None:
        """Search a small box around the best solution, and move it along for as long as that gains."""
        circuit = self.circuit
        count = self.circuit.decisions
        reach = np.where(
            circuit.nonlinear & ~circuit.integer, tuning.POLISH_REACH_SHARE * circuit.width[:count], np.inf
        )
        for _ in range(tuning.POLISH_MOST_STEPS):
            before = self.solution.copy()
            root = roots(self.task.variants)
            pool = Pool(len(circuit.kind))
            np.maximum(root.lower[0, :count], before[:COST] - reach, out=root.lower[0, :count])
            np.minimum(root.upper[0, :count], before[:COST] + reach, out=root.upper[0, :count])
            pool.add(root, slice(None))
            plan = self.task.plan._replace(most_nodes=tuning.POLISH_MOST_LP_NODES)
            task = Task(
                pool,
                self.task.variants,
                plan,
                Goal(before[COST], 0.0, tuning.POLISH_GAP, 0.0),
                self.task.solutions,
                batch_size=tuning.POLISH_BATCH_SIZE,
            )
            for _ in self.worker_pool.rounds(task, lambda: 1, most_rounds=tuning.POLISH_ROUNDS):
                pass
            if self.state.finished or self.solution[COST] >= before[COST] - tuning.POLISH_LEAST_GAIN_SHARE * abs(
                before[COST]
            ):
                return

    def _columns(self, point: Floats) -> Floats:
        value = np.zeros(len(self.circuit.kind))
        value[: len(point) - 1] = point[:COST]
        true_cost(self.circuit._replace(slack=np.full(len(value), np.inf)), value)
        return enter(self.state.repairer, value[self.units], self._threshold_bounds(value))

    def _threshold_bounds(self, value: Floats) -> list[ThresholdBounds]:
        """The cell of each column that trees split on."""
        circuit = self.circuit
        forest = self.circuit.forest
        if not len(circuit.blocks):
            return []
        lower = np.full(len(value), -np.inf)
        upper = np.full(len(value), np.inf)
        for root, stop, start in circuit.blocks[:, [BLOCK_ROOT, BLOCK_STOP, FIRST_FEATURE]].tolist():
            splits = root + np.flatnonzero(forest.feature[root:stop] != LEAF)
            units = circuit.features[start + forest.feature[splits]]
            thresholds = forest.threshold[splits]
            left = value[units] <= thresholds
            np.minimum.at(upper, units[left], thresholds[left])
            np.maximum.at(lower, units[~left], np.nextafter(thresholds[~left], np.inf))
        # Any other feature must be linear in the columns, or it gets no margin from rounding.
        features, expressions = self._linear_features
        return [ThresholdBounds(expressions, lower[features], upper[features])]

    @cached_property
    def _linear_features(self) -> tuple[Ints, Linear]:
        circuit = self.circuit
        count = len(self.circuit.kind)
        features = np.unique(circuit.features)
        is_column = np.isin(features, self.units)
        arguments = Linear(csr_array((circuit.weight, circuit.source, circuit.first), (count, count)), circuit.bias)
        parts = Linear.stacked([Linear.of(features[is_column]), arguments[features[~is_column]]])
        matrix = parts.widened(count)
        linear = np.diff(matrix[:, self.units].indptr) == np.diff(matrix.indptr)
        return np.append(features[is_column], features[~is_column])[linear], Linear(
            matrix[:, self.units], parts.constant
        )[linear]


def _tableau_entries(circuit: Circuit, region: Region) -> int:
    is_unstable = np.where(circuit.kind == RELU, (region.lower < 0) & (region.upper > 0), circuit.kind > RELU)
    unstable = int(is_unstable.sum())
    rows = 2 * unstable + int(region.imposed[circuit.decisions :].sum())
    return rows * (unstable + circuit.decisions)


def _reach(circuit: Circuit) -> Floats:
    """How far its terms can move each unit, up to 1. Its own width will not do, since an equation leaves it none."""
    count = len(circuit.kind)
    reach = csr_array((np.abs(circuit.weight), circuit.source, circuit.first), (count, count)) @ circuit.width
    return np.where(reach > 0, np.minimum(np.maximum(reach, circuit.width), 1.0), 1.0)
