"""The state of one solve: the incumbent, the dual bound, and the budget."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np

from emlopt import tolerances, tuning
from emlopt.encode.graph_writer import ReluEncoding
from emlopt.encode.relaxation import Relaxation
from emlopt.graph.batch import Batch
from emlopt.methods.budget import Budget
from emlopt.presolve.problem import Problem
from emlopt.solvers import clock
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.backends.backend import Backend, Status
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.numerics.repair import Repairer

_RUNNING: ContextVar[str] = ContextVar("running", default="")


@dataclass(frozen=True)
class Options:
    """What the user asked of a solve, apart from its budget.

    Attributes:
        solve_subproblem: Runs the exact methods on a child state, so that a heuristic need not know them.
    """

    backend: Backend = field(default_factory=lambda: get_backend("highs"))
    relu: ReluEncoding = "bigm"
    gap: float = 1e-4
    log: bool = False
    on_progress: Callable[[float, float], None] | None = None
    solve_subproblem: Callable[["SolveState"], None] | None = None

    def quiet(self, **changes: Any) -> "Options":
        """For a subproblem, whose progress is not that of the solve."""
        return replace(self, log=False, on_progress=None, **changes)


@dataclass(frozen=True, eq=False)
class Reformulation:
    """`relaxations` that can replace some `batches` and some `products`, without losing a solution that is better."""

    batches: list[Batch]
    products: Bools
    relaxations: list[Relaxation]


@dataclass(eq=False)
class SolveState:
    """All methods share one, from any thread, so whatever one finds, the others go on from.

    Attributes:
        best: The incumbent, which is true of the trained models, and has this `objective`.
        bound: The dual bound.
        methods: The names of those that ran.
        times: Seconds by activity. Two may run at once.
        gains: By method, how much it has cut the logarithm of the distance between objective and bound.
        on_solution: Is told of each new incumbent, one at a time.
        rounding: The part of the distance to the bound that is due to the trained models' own rounding.
    """

    problem: Problem
    options: Options = field(default_factory=Options)
    budget: Budget = field(default_factory=Budget)
    best: Floats | None = None
    objective: float = math.inf
    bound: float = -math.inf
    unbounded: bool = False
    interrupted: bool = False
    nodes: int = 0
    methods: list[str] = field(default_factory=list)
    times: dict[str, float] = field(default_factory=dict)
    gains: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    reformulation: Reformulation | None = None
    on_solution: Callable[[Floats], None] | None = None
    rounding: float = 0.0

    def __post_init__(self) -> None:
        problem, deadline = self.problem, self.budget.deadline + tuning.REPAIR_GRACE_SECONDS
        self.repairer = Repairer(
            problem.original, problem.presolved, problem.original_batches or problem.batches, deadline
        )
        self._lock = Lock()

    @contextmanager
    def child(
        self, problem: Problem | None = None, budget: Budget | None = None, options: Options | None = None
    ) -> Iterator["SolveState"]:
        """The state of a subproblem with the same columns. Its solution is submitted here, however the block ends."""
        part = SolveState(problem or self.problem, options or self.options.quiet(), budget or self.budget)
        try:
            yield part
        finally:
            self.nodes += part.nodes
            if part.best is not None and part.best is not self.best:
                self.submit(part.best)

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.times[activity] = self.times.get(activity, 0.0) + time.perf_counter() - started

    @contextmanager
    def running(self, method: str, is_listed: bool = True) -> Iterator[None]:
        """The time and the gains of the block are this method's."""
        if is_listed and method not in self.methods:
            self.methods.append(method)
        with self.timing(method), clock.holding(_RUNNING, method):
            yield

    def submit(self, x: Floats) -> None:
        """Repair `x`, and keep the result if that worked and it beats the incumbent."""
        # A run that was paused in here would keep the lock from all others.
        with clock.paced(clock.Pace(self.budget.clock)):
            solution = self.repairer.repair(x)
            with self._lock:
                if solution is not None and (objective := self.problem.original.objective(solution)) < self.objective:
                    self._credit(objective, self.bound)
                    self.best, self.objective = solution, objective
                    if self.on_solution:
                        self.on_solution(solution)
        self.report()

    def update_dual_bound(self, bound: float) -> None:
        with self._lock:
            if bound > self.bound:
                self._credit(self.objective, bound)
                self.bound = float(bound)
        self.report()

    def _credit(self, objective: float, bound: float) -> None:
        """A step counts for at most 1, as the one that first makes the distance finite does."""
        before, after = float(self.objective) - self.bound, float(objective) - float(bound)
        if 0 < after < math.inf:
            self.gains[_RUNNING.get()] += min(math.log(before / after), 1.0)

    def report(self, objective: float = math.inf, bound: float = -math.inf) -> None:
        if self.options.on_progress:
            self.options.on_progress(min(objective, self.objective), max(bound, self.bound))

    @property
    def has_ordered_sets(self) -> bool:
        """In the host, or as the encoding of ReLUs. Neither the searches nor HiGHS take those."""
        return self.options.relu != "bigm" or bool(self.problem.original.ordered_sets)

    @property
    def absolute_gap(self) -> float:
        """The distance that counts as none, which an optimum of zero needs."""
        return tolerances.ABSOLUTE_GAP_TOLERANCE * min(self.repairer.fine_range, 1.0)

    @property
    def resolution(self) -> float:
        """The distance below which floating-point solvers cannot tell objectives apart."""
        terms = 0.0 if self.best is None else float(np.abs(self.problem.original.cost) @ np.abs(self.best))
        size = abs(self.objective) if self.best is not None else 0.0
        return self.absolute_gap + tolerances.OBJECTIVE_RESOLUTION_TOLERANCE * max(
            self.repairer.output_range, terms, size
        )

    def allowance(self, objective: float) -> float:
        """How far below a solution of this value the bound may stay."""
        return max(self.options.gap * abs(objective), self.absolute_gap)

    @property
    def closed(self) -> bool:
        if self.best is None:
            return self.bound == math.inf
        return self.objective - self.bound <= self.allowance(self.objective)

    @property
    def finished(self) -> bool:
        return self.closed or self.unbounded or self.budget.is_over or clock.is_called_off()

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
        return Status.optimal if self.gap <= self.options.gap else Status.feasible
