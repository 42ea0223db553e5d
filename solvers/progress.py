"""How far a long piece of work has come: one status line on a terminal, and a record of the bounds."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

QUIET_SECONDS = 2.0


class Step(NamedTuple):
    """The best objective and the bound, so many seconds into a solve. One that is not known yet is infinite."""

    seconds: float
    objective: float
    bound: float


class Progress:
    """Keeps each change of the best cost and of its lower bound. `sign` turns a cost into the user's objective."""

    def __init__(self, sign: float, started: float) -> None:
        self._sign, self._started = sign, started
        self._steps, self._lock = [Step(0.0, math.inf, -math.inf)], threading.Lock()

    def update(self, cost: float, bound: float) -> None:
        with self._lock:
            last = self._steps[-1]
            if cost < last.objective or bound > last.bound:
                self._steps.append(Step(self.seconds, min(cost, last.objective), max(bound, last.bound)))

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def history(self, cost: float, bound: float) -> tuple[Step, ...]:
        """The steps up to these final figures. One that passes them did not hold up, and is left out."""
        slack = 1e-6 * (1 + min(abs(cost), abs(bound))) if math.isfinite(cost) or math.isfinite(bound) else 0.0
        steps = [Step(0.0, math.inf, -math.inf)]
        for seconds, own, least in (*self._steps[1:], Step(self.seconds, cost, bound)):
            own = max(own, cost) if own >= cost - slack else steps[-1].objective
            steps.append(Step(seconds, own, min(least, bound) if least <= bound + slack else steps[-1].bound))
        return tuple(Step(step.seconds, *(self._sign * side + 0.0 for side in step[1:])) for step in steps[1:])

    @contextmanager
    def shown(self, wanted: bool = True) -> Iterator[None]:
        """On a terminal. The line has a thread of its own, so that the clock runs while a solver is silent."""
        if not (wanted and sys.stderr.isatty()):
            yield
            return
        done = threading.Event()
        thread = threading.Thread(target=self._redraw, args=(done,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _redraw(self, done: threading.Event) -> None:
        if done.wait(QUIET_SECONDS):
            return
        while not done.is_set():
            best, bound = (f"{self._sign * v:.6g}" if math.isfinite(v) else "-" for v in self._steps[-1][1:])
            _draw(f"emlopt: {self.seconds:.0f} s, best {best}, bound {bound} (Ctrl-C keeps the best)")
            done.wait(0.25)
        _draw("")


def show_count(done: int, total: int) -> None:
    """Show on a terminal how many of the steps are done, and clear the line after the last."""
    if sys.stderr.isatty():
        _draw(f"emlopt: {done} of {total} done" if done < total else "")


def _draw(text: str) -> None:
    print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
