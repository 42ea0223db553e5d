"""What one thread needs to expand regions, and sharing a round of them among threads."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from emlopt import tuning
from emlopt.methods.spatial.circuit import RELU, Circuit
from emlopt.methods.spatial.expand import CHILD_COUNT, ROUND_WORK_LEFT, Findings, Plan, Regions, Variants, expand
from emlopt.methods.spatial.pool import Pool, blank_regions
from emlopt.methods.spatial.symbolic_bounds import blank_symbolic_bounds
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Floats
from emlopt.solvers.dense.branch_and_bound import Goal
from emlopt.solvers.dense.simplex import COST, IS_STOPPED


def box_sides(circuit: Circuit) -> int:
    """How many decisions a search on the inputs has to split, binaries aside."""
    width = (circuit.most - circuit.least)[: circuit.decisions]
    return int((circuit.nonlinear & (width > circuit.integer)).sum())


def prefers_input_branching(circuit: Circuit) -> bool:
    sides = box_sides(circuit)
    # In a long chain, an early decision sways so many neurons that splitting it beats splitting any of them.
    return sides <= tuning.MOST_BOX_SIDES or (sides <= tuning.MOST_BOX_SIDES_IF_DEEP and sides <= _depth(circuit))


def plan_for(circuit: Circuit, branches_on_inputs: bool) -> Plan:
    # Only an LP tells the other binaries of a category, or the inputs of a feature, what a split implies for them.
    indirect = bool(len(circuit.blocks) or (circuit.integer & circuit.nonlinear).any())
    return Plan(
        by_box=branches_on_inputs,
        most_choices=tuning.BOX_SEARCH_MOST_CHOICES if branches_on_inputs else sys.maxsize,
        most_nodes=tuning.BOX_SEARCH_MOST_LP_NODES if branches_on_inputs else tuning.NEURON_SEARCH_MOST_LP_NODES,
        tighten_decisions=indirect and circuit.decisions <= tuning.REGION_OBBT_MOST_DECISIONS,
        tightenings=0 if branches_on_inputs else tuning.NEURON_SEARCH_OBBT_ROUNDS,
        most_priced=tuning.BOX_SEARCH_MOST_UNSTABLE if branches_on_inputs else sys.maxsize,
    )


def _depth(circuit: Circuit) -> int:
    """The most nonlinear units on a path to the cost."""
    depth = np.zeros(len(circuit.kind), dtype=np.int64)
    for unit, sources in enumerate(np.split(circuit.source, circuit.first[1:-1])):
        depth[unit] = depth[sources].max(initial=0) + (circuit.kind[unit] >= RELU)
    return int(depth[-1])


def roots(variants: Variants) -> Regions:
    """One region for each variant, which is all of it."""
    count = len(variants.least)
    imposed = np.isfinite(variants.least) | np.isfinite(variants.most)
    return Regions(variants.least.copy(), variants.most.copy(), imposed, np.full(count, -np.inf), np.arange(count))


@dataclass(eq=False)
class Task:
    """A `pool` of open regions to search. Any field may be changed between two rounds.

    Attributes:
        solutions: For each variant, the best true solution: its decisions, and then its cost.
        batch_size: The most regions that one worker gets in a round.
        closed: For each variant, the least bound of a closed region.
    """

    pool: Pool
    variants: Variants
    plan: Plan
    goal: Goal
    solutions: Floats
    batch_size: int
    closed: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.closed = np.full(len(self.solutions), np.inf)


class Round(NamedTuple):
    # The most regions that one worker expanded.
    most_expanded: int
    # The best solution of any LP: its decisions, and then its cost.
    hint: Floats


class Worker:
    def __init__(self, circuit: Circuit) -> None:
        units = len(circuit.kind)
        self.circuit = circuit._replace(**{name: getattr(circuit, name).copy() for name in Variants._fields})
        self.symbolic = blank_symbolic_bounds(circuit)
        self.children = blank_regions(tuning.WORKER_ROOM_FOR_CHILDREN, units)
        self.pseudocosts = np.zeros((units, 2, 2))

    def expand(self, task: Task, parents: Regions) -> int:
        hint = np.full(task.solutions.shape[1], np.inf)
        closed = np.full(len(task.solutions), np.inf)
        self.found = Findings(
            task.solutions.copy(), hint, closed, np.array([0.0, tuning.SPATIAL_ROUND_WORK]), self.pseudocosts
        )
        return expand(
            self.circuit, task.variants, self.symbolic, task.plan, task.goal, parents, self.children, self.found
        )


class WorkerPool:
    """Workers on threads of their own, so that the caller's thread is free to see the clock and Ctrl-C."""

    def __init__(self, circuit: Circuit, state: SolveState) -> None:
        self.state = state
        self.workers = [Worker(circuit) for _ in range(state.budget.threads)]
        self._threads = ThreadPoolExecutor(len(self.workers))

    def run(self, jobs: Sequence[Callable[[], int]]) -> list[int]:
        """Each job uses the worker of its number. All are cut short once the solve is finished."""
        for worker in self.workers:
            worker.symbolic.work_limit[IS_STOPPED] = 0.0
        running = [self._threads.submit(job) for job in jobs]
        try:
            while wait(running, timeout=tuning.WORKER_POLL_SECONDS).not_done and not self.state.finished:
                pass
        finally:
            for worker in self.workers:
                worker.symbolic.work_limit[IS_STOPPED] = 1.0
        return [job.result() for job in running]

    def rounds(
        self,
        task: Task,
        threads: Callable[[], int],
        most_rounds: float = math.inf,
        is_over: Callable[[], bool] = lambda: False,
    ) -> Iterator[Round]:
        """Expand the best regions round by round, until the pool is empty, the solve is finished or a limit is met."""
        count = 0
        while len(task.pool) and count < most_rounds and not self.state.finished and not is_over():
            yield self._run_round(task, self.workers[: threads()])
            count += 1

    def _run_round(self, task: Task, workers: list[Worker]) -> Round:
        pool = task.pool
        solutions = task.solutions
        closed = task.closed
        jobs = list(zip(workers, pool.take(task.batch_size * len(workers), len(workers)), strict=False))
        done = self.run([partial(worker.expand, task, hand) for worker, hand in jobs])
        for (worker, hand), expanded in zip(jobs, done, strict=True):
            found = worker.found
            pool.add(hand, slice(expanded, None))
            pool.add(worker.children, slice(int(found.tally[CHILD_COUNT])))
            np.minimum(closed, found.closed, out=closed)
            better = found.solutions[:, COST] < solutions[:, COST]
            solutions[better] = found.solutions[better]
        # The last region of a round may overdraw its work many times over.
        work = sum(tuning.SPATIAL_ROUND_WORK - float(worker.found.tally[ROUND_WORK_LEFT]) for worker, _ in jobs)
        self.state.budget.clock.charge(tuning.SPATIAL_ROUND_OVERHEAD_SECONDS + tuning.SPATIAL_SECONDS_PER_WORK * work)
        return Round(max(done), min((worker.found.hint for worker, _ in jobs), key=lambda point: point[COST]))
