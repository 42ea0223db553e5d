"""One time limit over several steps."""

import time
from collections.abc import Callable

from emlopt.solvers.options import require_time_limit


def countdown(time_limit: float | None) -> Callable[[], float | None]:
    """A function that gives the seconds left, or None where there is no limit."""
    require_time_limit(time_limit)
    started = time.perf_counter()
    return lambda: None if time_limit is None else max(started + time_limit - time.perf_counter(), 0.0)
