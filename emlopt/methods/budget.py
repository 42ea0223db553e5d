"""What a piece of work may use: time, threads and randomness."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from threading import Event

import numpy as np
from joblib import cpu_count

from emlopt import tuning
from emlopt.solvers.clock import Pace, WorkClock, paced, until

# Counting them reads the container's limits from disk.
_cores = cache(cpu_count)


@dataclass(frozen=True, eq=False)
class Budget:
    """A solve has one, and each slice of a method and each subproblem gets a `part` of it.

    Attributes:
        deadline: The user's limit, on the clock of `time.perf_counter`.
        clock: Measures all other spans of time, so that with one thread they can be counted work.
        end: That of this part, on the `clock`.
    """

    deadline: float = math.inf
    threads: int = 1
    seed: int = 0
    clock: WorkClock = field(default_factory=WorkClock)
    end: float = math.inf
    # Those of the budgets that this is a part of, and last its own.
    _stop_flags: tuple[Event, ...] = field(default_factory=lambda: (Event(),))

    @classmethod
    def for_solve(cls, deadline: float, threads: int | None, seed: int) -> "Budget":
        count = threads or min(_cores(), tuning.DEFAULT_MOST_THREADS)
        return cls(deadline, count, seed, WorkClock(is_counted=count == 1))

    def part(self, seconds: float | None = None, threads: int | None = None) -> "Budget":
        """A budget that stops when this one does, and can be stopped alone. Given `seconds`, it has its own end."""
        end = self.end if seconds is None else self.clock.now() + seconds
        return replace(self, end=end, threads=threads or self.threads, _stop_flags=(*self._stop_flags, Event()))

    def stop(self) -> None:
        self._stop_flags[-1].set()

    @property
    def is_stopped(self) -> bool:
        return any(flag.is_set() for flag in self._stop_flags)

    @property
    def is_spent(self) -> bool:
        return self.clock.now() >= self.end

    @property
    def is_over(self) -> bool:
        return self.is_stopped or self.is_spent or time.perf_counter() >= self.deadline

    @property
    def seconds_left(self) -> float:
        """On the wall clock, as a solver's time limit. An end in counted work cannot be given as one."""
        return min(self.deadline, math.inf if self.clock.is_counted else self.end) - time.perf_counter()

    def random(self, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([stream, self.seed])

    @contextmanager
    def applied(self, pause: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Make every `checkpoint` in the block charge this budget, call `pause`, and give up once it is over."""
        with until(self.deadline, lambda: self.is_stopped or self.is_spent), paced(Pace(self.clock, pause)):
            yield
