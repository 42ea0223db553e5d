"""The interface of a back-end: a `Program` and `Settings` in, an `Outcome` out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.program import Program


class Status(StrEnum):
    """How a solve ended."""

    optimal = "optimal"
    feasible = "feasible"
    infeasible = "infeasible"
    unbounded = "unbounded"
    no_solution = "no_solution"


@dataclass(frozen=True, eq=False)
class Settings:
    seconds: float = math.inf
    gap: float = 1e-4
    absolute_gap: float = 1e-6
    # NaN where unknown. Given every integer column, the back-end completes the rest.
    start: Floats | None = None
    # The start is probably optimal, so effort goes into the bound and not into heuristics.
    trust_start: bool = False
    # Feasibility and integrality tolerances of 1e-9 in place of 1e-6.
    strict: bool = False
    # Off for a second opinion, since presolve is where solvers most often lose solutions.
    presolve: bool = True
    threads: int | None = None
    seed: int = 0
    log: bool = False
    # Asked now and then. True ends the solve as the time limit would.
    should_stop: Callable[[], bool] = lambda: False
    # Called now and then with the best objective (inf if none) and the bound (-inf if none).
    on_progress: Callable[[float, float], None] | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    status: Status
    # None unless the status is optimal or feasible.
    x: Floats | None
    # No solution is below it: inf if infeasible, -inf if unbounded or unknown.
    bound: float
    # Ctrl-C ended the solve.
    interrupted: bool = False
    # Of branch and bound, over all the searches that the solve took.
    nodes: int = 0


class Backend(Protocol):
    """A solver. It refuses a program that needs a capability which it does not declare."""

    name: str
    takes_products: bool
    takes_ordered_sets: bool
    # Whether its branch and bound keeps several threads busy.
    is_parallel: bool

    def solve(self, program: Program, settings: Settings) -> Outcome: ...
