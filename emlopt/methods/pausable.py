"""A run that is written as one long function, such as a call of the back-end, and is paused between its steps.

The function has a thread of its own, used as a coroutine. It waits at a `checkpoint`, or in the back-end's callback,
whenever its slice is spent, so a branch-and-bound tree is never lost to a change of turns.
"""

import math
import os
import sys
from abc import abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache
from threading import Condition

from emlopt import tuning
from emlopt.methods.budget import Budget
from emlopt.methods.method import Run, Step
from emlopt.methods.state import SolveState
from emlopt.solvers.clock import unless


@cache
def _coroutine_threads(process: int) -> ThreadPoolExecutor:
    """Idle threads are kept, since a new one costs a small solve a quarter of its time. A forked child gets its own."""
    return ThreadPoolExecutor(sys.maxsize, "emlopt")


class PausableRun(Run):
    """`slice` is the budget of the present step."""

    def __init__(self, state: SolveState) -> None:
        self.state = state
        self.slice = state.budget
        self._lifetime = state.budget.part()
        self._outcome: Future[Step] | None = None
        self._turn_changed = Condition()
        self._is_waiting = False

    @abstractmethod
    def work(self) -> Step:
        """All of the method's work. It returns when the state is finished, at the latest."""

    def step(self, budget: Budget) -> Step:
        if self._outcome is None and budget.end == self.state.budget.end == math.inf:
            self.slice = budget
            return self.work()
        with self._turn_changed:
            self.slice = budget
            self._is_waiting = False
            if self._outcome is None:
                self._outcome = _coroutine_threads(os.getpid()).submit(copy_context().run, self._work_in_turns)
                self._outcome.add_done_callback(self._announce)
            outcome = self._outcome
            self._turn_changed.notify_all()
            self._turn_changed.wait_for(lambda: self._is_waiting or outcome.done())
        return outcome.result() if outcome.done() else Step.MORE_TO_DO

    def close(self) -> None:
        self._lifetime.stop()
        self._announce()
        if self._outcome is not None:
            wait([self._outcome])

    def _announce(self, *_: object) -> None:
        with self._turn_changed:
            self._turn_changed.notify_all()

    def _work_in_turns(self) -> Step:
        with self._lifetime.applied(self._wait_for_turn), unless(lambda: self.slice.is_stopped):
            return self.work()

    def _wait_for_turn(self) -> None:
        spent = self.slice
        if not spent.is_spent:
            return
        with self._turn_changed:
            # A second Ctrl-C can keep `close` from being called, so the stop flags are polled too.
            while self.slice is spent and not (spent.is_stopped or self._lifetime.is_over):
                self._is_waiting = True
                self._turn_changed.notify_all()
                self._turn_changed.wait(tuning.LONGEST_SLICE_SECONDS)
