"""One time limit over several steps."""

import time
from collections.abc import Callable
from numbers import Real

import emlopt


def countdown(time_limit: float | None) -> Callable[[], float | None]:
    """A function that gives the seconds left, or None where there is no limit."""
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit >= 0):
        raise emlopt.InputError(f"time_limit is {time_limit!r}. Give a number of seconds, or None for no limit.")
    started = time.perf_counter()
    return lambda: None if time_limit is None else max(started + time_limit - time.perf_counter(), 0.0)
