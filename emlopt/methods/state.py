"""The state of one solve: the best true solution, the best valid bound, and the time left."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from threading import Lock

import numpy as np
from joblib import cpu_count

from emlopt.solvers import clock
from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.numerics.repair import Repairer

MOST_WORKERS = 8
# A search aims at this share of the gap. The rest is room for repairing its solution.
GAP_SHARE = 0.9
# Counting them reads the container's limits from disk.
_cores = cache(cpu_count)


@dataclass(frozen=True)
class Limits:
    gap: float = 1e-4
    # On the clock of `time.perf_counter`.
    deadline: float = math.inf
    threads: int | None = None
    log: bool = False
    on_progress: Callable[[float, float], None] | None = None

    @property
    def workers(self) -> int:
        return self.threads or min(_cores(), MOST_WORKERS)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.perf_counter()


@dataclass(eq=False)
class SolveState:
    """Every method adds to the same proof, so whatever one finds, the next one starts from."""

    repairer: Repairer
    limits: Limits
    best: Floats | None = None
    objective: float = math.inf
    bound: float = -math.inf
    unbounded: bool = False
    interrupted: bool = False
    nodes: int = 0
    methods: list[str] = field(default_factory=list)
    # Seconds by activity. Two may run at once.
    times: dict[str, float] = field(default_factory=dict)
    # Tells the methods on other threads to end.
    stopped: bool = False
    # Told of each new best solution, one at a time.
    on_solution: Callable[[Floats], None] | None = None
    # The part of the distance to the bound that is due to the trained models' own rounding.
    rounding: float = 0.0
    _lock: Lock = field(default_factory=Lock)

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.times[activity] = self.times.get(activity, 0.0) + time.perf_counter() - started

    def running(self, method: str) -> AbstractContextManager[None]:
        if method not in self.methods:
            self.methods.append(method)
        return self.timing(method)

    @contextmanager
    def beside(self, *tasks: Callable[[], None]) -> Iterator[list[Future[None]]]:
        """Run each task on a thread of its own until the block ends. This one stays free to take Ctrl-C."""
        with ThreadPoolExecutor(len(tasks)) as threads:
            try:
                running = [threads.submit(self._run_while_wanted, task) for task in tasks]
                yield running
            finally:
                self.stopped = True
        # Not after an error: a second Ctrl-C can end the wait while the tasks still run.
        self.stopped = False
        for task in running:
            task.result()

    def _run_while_wanted(self, task: Callable[[], None]) -> None:
        with clock.until(self.limits.deadline, lambda: self.stopped), suppress(clock.OutOfTimeError):
            task()

    def submit(self, x: Floats) -> None:
        """Keep the true solution nearest to `x`, if there is one and it is the best so far."""
        solution = self.repairer.repair(x)
        with self._lock:
            if solution is not None and (objective := self.repairer.original.objective(solution)) < self.objective:
                self.best, self.objective = solution, objective
                if self.on_solution:
                    self.on_solution(solution)
        self.report()

    def update_dual_bound(self, bound: float) -> None:
        with self._lock:
            self.bound = max(self.bound, float(bound))
        self.report()

    def report(self, objective: float = math.inf, bound: float = -math.inf) -> None:
        if self.limits.on_progress:
            self.limits.on_progress(min(objective, self.objective), max(bound, self.bound))

    @property
    def absolute_gap(self) -> float:
        """The distance that counts as none, which an optimum of zero needs."""
        return 1e-6 * min(self.repairer.fine_range, 1.0)

    @property
    def resolution(self) -> float:
        """The distance below which floating-point solvers cannot tell objectives apart."""
        terms = 0.0 if self.best is None else float(np.abs(self.repairer.original.cost) @ np.abs(self.best))
        size = abs(self.objective) if self.best is not None else 0.0
        return self.absolute_gap + 1e-9 * max(self.repairer.output_range, terms, size)

    def allowance(self, objective: float) -> float:
        """How far below a solution of this value the bound may stay."""
        return max(self.limits.gap * abs(objective), self.absolute_gap)

    @property
    def closed(self) -> bool:
        if self.best is None:
            return self.bound == math.inf
        return self.objective - self.bound <= self.allowance(self.objective)

    @property
    def finished(self) -> bool:
        return self.closed or self.unbounded or self.stopped or self.limits.seconds_left <= 0 or clock.is_called_off()

    @property
    def gap(self) -> float:
        distance = self.objective - self.bound - self.rounding
        if self.best is None or (self.objective == 0 and distance > self.resolution):
            return math.inf
        return 0.0 if distance <= self.resolution else distance / abs(self.objective)

    @property
    def status(self) -> Status:
        if self.unbounded:
            return Status.unbounded
        if self.best is None:
            return Status.infeasible if self.closed else Status.no_solution
        return Status.optimal if self.gap <= self.limits.gap else Status.feasible
