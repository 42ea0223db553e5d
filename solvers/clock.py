"""When the work on this thread must end or pause. Long loops ask here, so that nothing need be handed down to them."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from emlopt import tuning

Value = TypeVar("Value")


class OutOfTimeError(Exception):
    """Ends a piece of work that is of no use unless it is complete. It never reaches a user."""


class WorkClock:
    """The time by which effort is shared out. It is the wall clock, or else a count of work in nominal seconds.

    Counted work is the same in every run, so choices that depend on it are too. Deadlines are always on the wall clock.
    """

    def __init__(self, is_counted: bool = False) -> None:
        self.is_counted = is_counted
        self._work = 0.0

    def now(self) -> float:
        return self._work if self.is_counted else time.perf_counter()

    def charge(self, work: float) -> None:
        self._work += work


@dataclass(frozen=True)
class Pace:
    """What a computation reports its work to. `pause` returns when it may go on."""

    clock: WorkClock
    pause: Callable[[], None] = lambda: None

    def __call__(self, work: float) -> None:
        self.clock.charge(work)
        self.pause()


# A time on the clock of `time.perf_counter`, and whether another thread has called the work off.
_END: ContextVar[tuple[float, Callable[[], bool]]] = ContextVar("end", default=(math.inf, lambda: False))
_UNPACED = Pace(WorkClock())
_PACE: ContextVar[Pace] = ContextVar("pace", default=_UNPACED)


@contextmanager
def holding(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def until(deadline: float, is_called_off: Callable[[], bool] = lambda: False) -> AbstractContextManager[None]:
    return holding(_END, (deadline, is_called_off))


def unless(condition: Callable[[], bool]) -> AbstractContextManager[None]:
    """Adds one more reason to call the work off."""
    deadline, is_off = _END.get()
    return until(deadline, lambda: is_off() or condition())


def paced(pace: Pace) -> AbstractContextManager[None]:
    return holding(_PACE, pace)


def current_pace() -> Pace:
    return _PACE.get()


def is_called_off() -> bool:
    return _END.get()[1]()


def checkpoint(seconds_needed: float = 0.0) -> None:
    """Let other methods take their turn. Then give up unless so much time is left, for a step that cannot stop."""
    _PACE.get()(tuning.CHECKPOINT_WORK)
    deadline, is_off = _END.get()
    if time.perf_counter() + seconds_needed > deadline or is_off():
        raise OutOfTimeError
