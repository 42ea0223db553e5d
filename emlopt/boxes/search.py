"""The search over regions, best first, in rounds that the cores share."""

import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from emlopt.boxes.circuit import true_cost
from emlopt.boxes.expand import Findings, Plan, Regions, expand
from emlopt.boxes.forms import Region, blank_forms, relax
from emlopt.boxes.pool import Pool, blank_regions
from emlopt.boxes.wiring import Wired
from emlopt.solvers.arrays import Floats
from emlopt.solvers.branching import Goal, cutoff_for
from emlopt.solvers.proof import Proof

BY_BOX = Plan(by_box=True, most_choices=20, most_nodes=200, tighten_decisions=True, tightenings=0)
BY_NEURON = Plan(by_box=False, most_choices=10**6, most_nodes=5000, tighten_decisions=False, tightenings=1)
MOST_BOX_SIDES = 8
# About 20 ms, in multiplications.
ROUND_WORK = 6e7
ROOM_FOR_CHILDREN = 1024
# Repairing LP solutions may take this share of the time.
REPAIR_SHARE = 0.15


class BoxSearch:
    def __init__(self, wired: Wired, proof: Proof) -> None:
        self.proof, self.units, circuit = proof, wired.units, wired.circuit
        count = len(circuit.kind)
        self.pool, self.closed = Pool(count), math.inf
        root = Region(circuit.least.copy(), circuit.most.copy(), np.isfinite(circuit.least) | np.isfinite(circuit.most))
        slack = np.where(root.imposed, 1e-7, 0.0)
        if relax(circuit._replace(slack=slack), root, blank_forms(circuit)) >= 0:
            self.pool.add(Regions(root.lower[None], root.upper[None], root.imposed[None], root.lower[-1:]), slice(None))
        width = np.nan_to_num(root.upper - root.lower)
        self.circuit = circuit._replace(slack=slack * np.minimum(width, 1.0), width=width)
        sides = (circuit.curved & ~circuit.integer & (width[: circuit.decisions] > 0)).sum()
        self.plan = BY_BOX if sides <= MOST_BOX_SIDES else BY_NEURON
        self.workers = [_Worker(self) for _ in range(proof.limits.threads or min(os.cpu_count() or 1, 8))]
        self.incumbent, self.regions = math.inf, 0
        self._batch, self._repair_seconds = 16, 0.0

    def run(self, deadline: float) -> None:
        """Work on the proof until no region is left, or until `deadline`. It can be called again."""
        proof, started = self.proof, time.perf_counter()
        logged = started
        with ThreadPoolExecutor(len(self.workers)) as threads:
            while True:
                self.incumbent = min(self.incumbent, proof.objective)
                goal = Goal(self.incumbent, 0.0, 0.9 * proof.limits.gap, 0.9 * proof.absolute_gap)
                self.closed = min(self.closed, self.pool.close(cutoff_for(goal, self.incumbent)))
                proof.raise_bound(min(self.closed, self.pool.bound, proof.objective))
                stop = proof.finished or not len(self.pool) or time.perf_counter() > deadline
                if proof.limits.log and (stop or time.perf_counter() > logged + 1):
                    logged = time.perf_counter()
                    counts = f"{self.regions} regions searched, {len(self.pool)} open"
                    print(f"{logged - started:7.2f} s  {counts}, gap {proof.gap:.3%}", file=sys.stderr)
                if stop:
                    return
                hands = self.pool.take(self._batch * len(self.workers), len(self.workers))
                workers = self.workers[: len(hands)]
                others = [threads.submit(w.expand, hand, goal) for w, hand in zip(workers[1:], hands[1:], strict=True)]
                done = [workers[0].expand(hands[0], goal), *(other.result() for other in others)]
                self._batch, self.regions = min(2 * max(done) + 2, ROOM_FOR_CHILDREN // 4), self.regions + sum(done)
                for worker, hand, count in zip(workers, hands, done, strict=True):
                    self.pool.add(hand, slice(count, None))
                    self.pool.add(worker.children, slice(int(worker.found.tally[1])))
                    self.closed = min(self.closed, worker.found.tally[0])
                self._offer([worker.found for worker in workers], time.perf_counter() - started)

    def _offer(self, findings: list[Findings], seconds: float) -> None:
        solution = min((found.solution for found in findings), key=lambda point: point[-1])
        hint = min((found.hint for found in findings), key=lambda point: point[-1])
        if solution[-1] < self.incumbent:
            self.incumbent = float(solution[-1])
            self.proof.offer(self._columns(solution))
        elif hint[-1] < self.incumbent and self._repair_seconds <= REPAIR_SHARE * seconds:
            started = time.perf_counter()
            self.proof.offer(self._columns(hint))
            self._repair_seconds += time.perf_counter() - started

    def _columns(self, point: Floats) -> Floats:
        value = np.zeros(len(self.circuit.kind))
        value[: len(point) - 1] = point[:-1]
        true_cost(self.circuit._replace(slack=np.full(len(value), np.inf)), value)
        return value[self.units]


class _Worker:
    """What one thread writes to."""

    def __init__(self, search: BoxSearch) -> None:
        self.circuit, self.plan, units = search.circuit, search.plan, len(search.circuit.kind)
        self.forms, self.children = blank_forms(self.circuit), blank_regions(ROOM_FOR_CHILDREN, units)
        solution, hint = np.zeros((2, self.circuit.decisions + 1))
        self.found = Findings(solution, hint, np.zeros(3), np.zeros((units, 2, 2)))

    def expand(self, parents: Regions, goal: Goal) -> int:
        found = self.found
        found.solution[-1], found.hint[-1], found.tally[:] = goal.incumbent, math.inf, (math.inf, 0, ROUND_WORK)
        return expand(self.circuit, self.forms, self.plan, goal, parents, self.children, found)
