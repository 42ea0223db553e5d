"""When the work on this thread must end. Long loops ask here, so that no deadline has to be handed down to them."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A time on the clock of `time.perf_counter`, and whether another thread has called the work off.
_END: ContextVar[tuple[float, Callable[[], bool]]] = ContextVar("end", default=(math.inf, lambda: False))


class OutOfTimeError(Exception):
    """Ends a piece of work that is of no use unless it is complete. It never reaches a user."""


@contextmanager
def until(deadline: float, is_called_off: Callable[[], bool] = lambda: False) -> Iterator[None]:
    token = _END.set((deadline, is_called_off))
    try:
        yield
    finally:
        _END.reset(token)


def is_called_off() -> bool:
    return _END.get()[1]()


def checkpoint(seconds_needed: float = 0.0) -> None:
    """Give up unless so much time is left, which is for steps that cannot look at the clock themselves."""
    deadline, is_off = _END.get()
    if time.perf_counter() + seconds_needed > deadline or is_off():
        raise OutOfTimeError
