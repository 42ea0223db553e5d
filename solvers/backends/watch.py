"""What a running solve has to attend to: the clock, Ctrl-C and progress reports."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeAlias

from emlopt import tolerances, tuning
from emlopt.solvers.backends.backend import Settings
from emlopt.solvers.clock import current_pace

_SECONDS_BETWEEN_REPORTS = 0.02
_Handler: TypeAlias = Callable[[int, FrameType | None], object] | int | None


class Watch:
    """Polled from a solver's callback, which is also the only time that Python can handle a signal."""

    def __init__(self, settings: Settings) -> None:
        self.interrupted, self.nodes = False, 0
        # The last that was reported.
        self.bound = -math.inf
        self._told_to_stop = False
        self.failure: BaseException | None = None
        self._on_progress, self._should_stop = settings.on_progress, settings.should_stop
        self._deadline = time.monotonic() + float(settings.seconds)
        self._next_report = -math.inf
        self._pace = current_pace()
        self.is_paused = False

    def pace(self, work: float = tuning.CALLBACK_WORK) -> None:
        """Count the work since the last callback, and wait if it is another method's turn."""
        self.is_paused = True
        self._pace(work)
        self.is_paused = False

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def must_stop(self) -> bool:
        # What the caller's thread is told, the solver's thread must learn too.
        self._told_to_stop = self._told_to_stop or self._should_stop()
        return self.interrupted or self.failure is not None or self._told_to_stop

    def report(self, objective_and_bound: Callable[[], Iterable[float]]) -> None:
        """Pass on the progress if a report is due. Only then is the solver asked for it."""
        if self._on_progress is None or self.must_stop or self._pace.clock.now() < self._next_report:
            return
        try:
            objective, self.bound = map(with_true_infinity, objective_and_bound())
            self._on_progress(objective, self.bound)
        except BaseException as error:  # It must not unwind through the solver's native frames.
            self.failure = error
        self._next_report = self._pace.clock.now() + _SECONDS_BETWEEN_REPORTS

    @contextmanager
    def without_reports(self) -> Iterator[None]:
        """For an auxiliary solve, whose objective and bound are not those of the caller's program."""
        on_progress, self._on_progress = self._on_progress, None
        try:
            yield
        finally:
            self._on_progress = on_progress


def with_true_infinity(value: float) -> float:
    """Gurobi and SCIP write infinity as a large number."""
    return value if abs(value) < tolerances.INFINITE else math.copysign(math.inf, value)


def reclaim_interrupts() -> None:
    """Take Ctrl-C back from a native handler that was installed behind Python's back."""
    if (handler := _replaceable_handler()) is not None:
        signal.signal(signal.SIGINT, handler)


def _replaceable_handler() -> _Handler:
    """None off the main thread, and for a handler from outside Python, which could not be put back."""
    return signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None


@contextmanager
def watching(settings: Settings) -> Iterator[Watch]:
    """Turn Ctrl-C into a flag for the length of the block, and raise what `on_progress` raised."""
    watch = Watch(settings)

    def note_interrupt(*_: object) -> None:
        watch.interrupted = True

    previous = _replaceable_handler()
    listens = previous not in (None, signal.SIG_IGN)
    if listens:
        signal.signal(signal.SIGINT, note_interrupt)
    try:
        yield watch
    finally:
        if listens:
            signal.signal(signal.SIGINT, previous)
    if watch.failure is not None:
        raise watch.failure
