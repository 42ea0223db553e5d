"""A run that is written as one long function, such as a call of the back-end, and is paused between its steps.

The function has a thread of its own, used as a coroutine. It waits at a `checkpoint`, or in the back-end's callback,
whenever its slice is spent, so a branch-and-bound tree is never lost to a change of turns.
"""

import math
from abc import abstractmethod
from concurrent.futures import Future
from contextvars import copy_context
from threading import Condition, Thread

from emlopt.methods.budget import Budget
from emlopt.methods.method import Run, Step
from emlopt.methods.state import SolveState
from emlopt.solvers.clock import unless


class PausableRun(Run):
    """`slice` is the budget of the present step."""

    def __init__(self, state: SolveState) -> None:
        self.state = state
        self.slice = state.budget
        self._lifetime = state.budget.part()
        self._thread: Thread | None = None
        self._outcome: Future[Step] = Future()
        self._turn_changed = Condition()
        self._is_waiting = False

    @abstractmethod
    def work(self) -> Step:
        """All of the method's work. It returns when the state is finished, at the latest."""

    def step(self, budget: Budget) -> Step:
        if self._thread is None and budget.end == self.state.budget.end == math.inf:
            self.slice = budget
            return self.work()
        with self._turn_changed:
            self.slice = budget
            self._is_waiting = False
            if self._thread is None:
                self._thread = Thread(target=copy_context().run, args=[self._work_in_turns], daemon=True)
                self._thread.start()
            self._turn_changed.notify_all()
            self._turn_changed.wait_for(lambda: self._is_waiting or self._outcome.done())
        return self._outcome.result() if self._outcome.done() else Step.MORE_TO_DO

    def close(self) -> None:
        with self._turn_changed:
            self._lifetime.stop()
            self._turn_changed.notify_all()
        if self._thread is not None:
            self._thread.join()

    def _work_in_turns(self) -> None:
        try:
            with self._lifetime.applied(self._wait_for_turn), unless(lambda: self.slice.is_stopped):
                self._outcome.set_result(self.work())
        except BaseException as error:  # `step` raises it again, on the scheduler's side.
            self._outcome.set_exception(error)
        with self._turn_changed:
            self._turn_changed.notify_all()

    def _wait_for_turn(self) -> None:
        spent = self.slice
        if spent.is_spent and not self._lifetime.is_over and not spent.is_stopped:
            with self._turn_changed:
                self._is_waiting = self.slice is spent
                self._turn_changed.notify_all()
                self._turn_changed.wait_for(lambda: self.slice is not spent or self._lifetime.is_stopped)
