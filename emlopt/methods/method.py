"""The one shape that every solving method has, as SCIP's plug-ins do (Achterberg 2009)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from emlopt.methods.budget import Budget
from emlopt.methods.state import SolveState
from emlopt.presolve.problem import Problem


class Role(Enum):
    # Finds solutions and proves bounds. They take over from each other, in the order of the table.
    EXACT = auto()
    # An exact method that takes any problem, and so runs beside whichever leads.
    FALLBACK = auto()
    # Finds solutions, and proves nothing.
    HEURISTIC = auto()
    # A heuristic that runs once, for a leading method that wants a solution to start from.
    STARTER = auto()


class Fit(Enum):
    """How well a method suits a problem."""

    NONE = auto()
    # It works, but only `method=` asks for it.
    ON_REQUEST = auto()
    # It comes after all that fit well.
    RESERVE = auto()
    GOOD = auto()


class Step(Enum):
    """How a step ended."""

    MORE_TO_DO = auto()
    GAVE_UP = auto()
    # It has searched all of the problem, so a gap that is left is most likely due to precision.
    EXHAUSTED = auto()


class Run(ABC):
    """One method at work on one problem. The scheduler reads the attributes anew before each step.

    Attributes:
        most_threads: How many it can keep busy.
        holds_interpreter: Whether it spends its time in Python, so that a run beside it would only slow both.
        weight: Its claim on the time, before its gains are known.
        wants_start: Whether it gains much from a first solution.
    """

    most_threads = 1
    holds_interpreter = False
    weight = 1.0
    wants_start = False

    @property
    def delay(self) -> float:
        """For how many of the leader's head starts it stands back. Infinity is for a run that awaits something."""
        return 0.0

    @abstractmethod
    def step(self, budget: Budget) -> Step:
        """Submit solutions and bounds to the state until the budget is over, and charge the work to its clock."""

    def close(self) -> None:  # noqa: B027
        """Hand in what is not yet submitted, and release any threads. No step follows."""


@dataclass(frozen=True)
class Method:
    """A line of the table.

    Attributes:
        name: As in `method=` and `Result.method`.
        prepare: Gives None if the method turns out not to apply.
        is_ready: False while its kernels are being compiled. It is then asked again later.
    """

    name: str
    role: Role
    prepare: Callable[[Problem, SolveState], Run | None]
    fit: Callable[[Problem, SolveState], Fit] = lambda *_: Fit.GOOD
    is_ready: Callable[[Problem, SolveState], bool] = lambda *_: True

    @property
    def is_exact(self) -> bool:
        return self.role in (Role.EXACT, Role.FALLBACK)
