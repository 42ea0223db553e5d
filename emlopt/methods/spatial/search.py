"""The search over regions, best first, in rounds that the cores share."""

import sys
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.forest import LEAF
from emlopt.methods.budget import Budget
from emlopt.methods.method import Run, Step
from emlopt.methods.spatial.circuit import RELU, Circuit, true_cost
from emlopt.methods.spatial.expand import Variants
from emlopt.methods.spatial.pool import Pool
from emlopt.methods.spatial.symbolic_bounds import Region, narrow_region
from emlopt.methods.spatial.units import Wired
from emlopt.methods.spatial.workers import ROOM_FOR_CHILDREN, Task, WorkerPool, plan_for, roots
from emlopt.methods.state import GAP_SHARE, SolveState
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.dense.branch_and_bound import Goal, cutoff_for
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds, enter
from emlopt.solvers.program.linear import Linear

# A constraint may be missed by this much, or by this share of a smaller range.
SLACK = 1e-7
# Repairing LP solutions may take this share of the time.
REPAIR_SHARE = 0.15
# The nominal seconds of one such repair.
REPAIR_WORK = 0.005
# In entries. A larger LP is left to a sparse solver.
LARGEST_TABLEAU = 2**22
# After these seconds, a new solution is improved within this share of each range, so many times at most.
POLISH_AFTER, POLISH_REACH, POLISH_STEPS = 0.03, 0.05, 30


class SpatialSearch(Run):
    def __init__(self, wired: Wired, state: SolveState, branches_on_inputs: bool) -> None:
        self.most_threads, self.wants_start = state.budget.threads, not branches_on_inputs
        self.state, self.units = state, wired.units
        variants = Variants._make(getattr(wired.circuit, name)[None] for name in Variants._fields)
        root = roots(variants)
        self.circuit = circuit = wired.circuit._replace(slack=np.where(root.imposed[0], SLACK, 0.0))
        self.worker_pool, region = WorkerPool(circuit, state), Region(root.lower[0], root.upper[0], root.imposed[0])
        possible = self.worker_pool.run([partial(narrow_region, circuit, region, self.worker_pool.workers[0].forms)])[0]
        circuit.width[:] = np.nan_to_num(region.upper - region.lower)
        circuit.slack[:] *= _reach(circuit)
        solutions = np.full((1, circuit.decisions + 1), np.inf)
        plan = plan_for(circuit, branches_on_inputs)
        self.task = Task(Pool(len(circuit.kind)), variants, plan, self._goal(np.inf), solutions, batch_size=16)
        # A view, which each round improves.
        self.solution = solutions[0]
        if _tableau_entries(circuit, region) > LARGEST_TABLEAU:
            self.task.closed[0] = region.lower[-1]
        elif possible:
            self.task.pool.add(root._replace(bound=region.lower[-1:]), slice(None))
        self._started, self._repair_seconds = state.budget.clock.now(), 0.0
        self._logged = self._started

    def step(self, budget: Budget) -> Step:
        task = self.task
        self._prune()
        for outcome in self.worker_pool.rounds(task, lambda: budget.threads, is_over=lambda: budget.is_over):
            task.batch_size = min(2 * outcome.most_expanded + 2, ROOM_FOR_CHILDREN // 4)
            self._submit(outcome.hint, task.goal.incumbent)
            self._prune()
        return Step.MORE_TO_DO if len(task.pool) else Step.GAVE_UP

    def _goal(self, incumbent: float) -> Goal:
        return Goal(incumbent, 0.0, GAP_SHARE * self.state.options.gap, GAP_SHARE * self.state.absolute_gap)

    def _prune(self) -> None:
        """Take up the incumbent of any method, close the regions that cannot beat it, and update the dual bound."""
        state, task, pool = self.state, self.task, self.task.pool
        self.solution[-1] = incumbent = min(self.solution[-1], state.objective)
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
        if self.solution[-1] < incumbent:
            if self.task.plan.by_box and self.task.pool.bound < self.solution[-1] and started > self._started + POLISH_AFTER:
                self._polish()
            self.state.submit(self._columns(self.solution))
        elif hint[-1] < incumbent and self._repair_seconds <= REPAIR_SHARE * (started - self._started):
            self.state.submit(self._columns(hint))
            clock.charge(REPAIR_WORK)
            self._repair_seconds += clock.now() - started

    def _polish(self) -> None:
        """Search a small box around the best solution, and move it along for as long as that gains."""
        circuit, count = self.circuit, self.circuit.decisions
        reach = np.where(circuit.nonlinear & ~circuit.integer, POLISH_REACH * circuit.width[:count], np.inf)
        for _ in range(POLISH_STEPS):
            before, root, pool = self.solution.copy(), roots(self.task.variants), Pool(len(circuit.kind))
            np.maximum(root.lower[0, :count], before[:-1] - reach, out=root.lower[0, :count])
            np.minimum(root.upper[0, :count], before[:-1] + reach, out=root.upper[0, :count])
            pool.add(root, slice(None))
            plan = self.task.plan._replace(most_nodes=20)
            task = Task(pool, self.task.variants, plan, Goal(before[-1], 0.0, 1e-3, 0.0), self.task.solutions, batch_size=2)
            for _ in self.worker_pool.rounds(task, lambda: 1, most_rounds=2):
                pass
            if self.state.finished or self.solution[-1] >= before[-1] - 1e-4 * abs(before[-1]):
                return

    def _columns(self, point: Floats) -> Floats:
        value = np.zeros(len(self.circuit.kind))
        value[: len(point) - 1] = point[:-1]
        true_cost(self.circuit._replace(slack=np.full(len(value), np.inf)), value)
        return enter(self.state.repairer, value[self.units], self._threshold_bounds(value))

    def _threshold_bounds(self, value: Floats) -> list[ThresholdBounds]:
        """The cell of each column that trees split on."""
        circuit, forest = self.circuit, self.circuit.forest
        if not len(circuit.blocks):
            return []
        lower, upper = np.full(len(value), -np.inf), np.full(len(value), np.inf)
        for root, stop, start, *_ in circuit.blocks.tolist():
            splits = root + np.flatnonzero(forest.feature[root:stop] != LEAF)
            units, thresholds = circuit.features[start + forest.feature[splits]], forest.threshold[splits]
            left = value[units] <= thresholds
            np.minimum.at(upper, units[left], thresholds[left])
            np.maximum.at(lower, units[~left], np.nextafter(thresholds[~left], np.inf))
        # Any other feature must be linear in the columns, or it gets no margin from rounding.
        fenced, expressions = self._linear_features
        return [ThresholdBounds(expressions, lower[fenced], upper[fenced])]

    @cached_property
    def _linear_features(self) -> tuple[Ints, Linear]:
        circuit, count = self.circuit, len(self.circuit.kind)
        features = np.unique(circuit.features)
        own = np.isin(features, self.units)
        arguments = Linear(csr_array((circuit.weight, circuit.source, circuit.first), (count, count)), circuit.bias)
        parts = Linear.stacked([Linear.of(features[own]), arguments[features[~own]]])
        matrix = parts.widened(count)
        linear = np.diff(matrix[:, self.units].indptr) == np.diff(matrix.indptr)
        return np.append(features[own], features[~own])[linear], Linear(matrix[:, self.units], parts.constant)[linear]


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
