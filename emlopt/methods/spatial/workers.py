"""What one thread needs to expand regions, and sharing a round of them among threads."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from emlopt.methods.spatial.circuit import RELU, Circuit
from emlopt.methods.spatial.expand import CHILD_COUNT, ROUND_WORK_LEFT, Findings, Plan, Regions, Variants, expand
from emlopt.methods.spatial.pool import Pool, blank_regions
from emlopt.methods.spatial.symbolic_bounds import blank_symbolic_bounds
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Floats
from emlopt.solvers.dense.branch_and_bound import Goal
from emlopt.solvers.dense.simplex import COST, IS_STOPPED

# The number of boxes grows exponentially with their sides, so past this many it is better to branch on neurons.
MOST_BOX_SIDES = 8
# The same limit for a long chain of models, where an early decision sways very many neurons.
MOST_BOX_SIDES_IF_DEEP = 16
# With more unstable neurons than this, splitting a box is cheaper than a search on its LP.
BOX_SEARCH_MOST_CHOICES = 45
# A wide box with more unstable neurons than this is split without an LP, which would seldom close it.
BOX_SEARCH_MOST_UNSTABLE = 60
# The search on a box's LP is thrown away if it does not end, so it is kept short.
BOX_SEARCH_MOST_LP_NODES = 1000
# After this many nodes on one LP, the open ones become regions and get tighter relaxations.
NEURON_SEARCH_MOST_LP_NODES = 5000
# Each round of OBBT costs two LPs a neuron, and the region's children get their own.
NEURON_SEARCH_OBBT_ROUNDS = 1
# OBBT costs two LPs a decision in every region, which only a few decisions repay.
REGION_OBBT_MOST_DECISIONS = 40
# How often the waiting thread looks at the deadline, which is about the length of a round.
WORKER_POLL_SECONDS = 0.02
# A round ends after this many multiplications, about 20 ms, so that the bound and the clock are seen often.
SPATIAL_ROUND_WORK = 6e7
# The nominal seconds of one counted multiplication.
SPATIAL_SECONDS_PER_WORK = 3.3e-10
# The nominal seconds that Python takes to deal out a round and gather it in.
SPATIAL_ROUND_OVERHEAD_SECONDS = 5e-4
# The lines that a worker has for new regions. A round ends once half are used, since one search can add hundreds.
WORKER_ROOM_FOR_CHILDREN = 1024


def prefers_input_branching(circuit: Circuit) -> bool:
    width = (circuit.most - circuit.least)[: circuit.decisions]
    sides = int((circuit.nonlinear & (width > circuit.integer)).sum())
    # In a long chain, an early decision sways so many neurons that splitting it beats splitting any of them.
    return sides <= MOST_BOX_SIDES or (sides <= MOST_BOX_SIDES_IF_DEEP and sides <= _depth(circuit))


def plan_for(circuit: Circuit, branches_on_inputs: bool) -> Plan:
    # Only an LP tells the other binaries of a category, or the inputs of a feature, what a split implies for them.
    indirect = bool(len(circuit.blocks) or (circuit.integer & circuit.nonlinear).any())
    return Plan(
        by_box=branches_on_inputs,
        most_choices=BOX_SEARCH_MOST_CHOICES if branches_on_inputs else sys.maxsize,
        most_nodes=BOX_SEARCH_MOST_LP_NODES if branches_on_inputs else NEURON_SEARCH_MOST_LP_NODES,
        tighten_decisions=indirect and circuit.decisions <= REGION_OBBT_MOST_DECISIONS,
        tightenings=0 if branches_on_inputs else NEURON_SEARCH_OBBT_ROUNDS,
        most_priced=BOX_SEARCH_MOST_UNSTABLE if branches_on_inputs else sys.maxsize,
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
        self.children = blank_regions(WORKER_ROOM_FOR_CHILDREN, units)
        self.pseudocosts = np.zeros((units, 2, 2))

    def expand(self, task: Task, parents: Regions) -> int:
        hint = np.full(task.solutions.shape[1], np.inf)
        closed = np.full(len(task.solutions), np.inf)
        self.found = Findings(
            task.solutions.copy(), hint, closed, np.array([0.0, SPATIAL_ROUND_WORK]), self.pseudocosts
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
            while wait(running, timeout=WORKER_POLL_SECONDS).not_done and not self.state.finished:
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
        work = sum(SPATIAL_ROUND_WORK - float(worker.found.tally[ROUND_WORK_LEFT]) for worker, _ in jobs)
        self.state.budget.clock.charge(SPATIAL_ROUND_OVERHEAD_SECONDS + SPATIAL_SECONDS_PER_WORK * work)
        return Round(max(done), min((worker.found.hint for worker, _ in jobs), key=lambda point: point[COST]))
