"""One status line on a terminal, for solves that take a while."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import TracebackType

QUIET_SECONDS = 2.0


class ProgressLine:
    """Redraws on its own thread, so that the clock runs while a solver is silent."""

    def __init__(self, sign: float) -> None:
        self._sign, self._started = sign, time.perf_counter()
        self._best, self._bound = math.inf, -math.inf
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def update(self, best: float, bound: float) -> None:
        self._best, self._bound = best, bound

    def __enter__(self) -> "ProgressLine":
        self._thread.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._done.set()
        self._thread.join()

    def _run(self) -> None:
        if self._done.wait(QUIET_SECONDS):
            return
        while True:
            best, bound = (f"{self._sign * v:.6g}" if math.isfinite(v) else "-" for v in (self._best, self._bound))
            seconds = time.perf_counter() - self._started
            _draw(f"emlopt: {seconds:.0f} s, best {best}, bound {bound} (Ctrl-C keeps the best)")
            if self._done.wait(0.25):
                _draw("")
                return


@contextmanager
def progress_line() -> Iterator[Callable[[float, float], None]]:
    """Gives a function that takes the best value and the bound. It shows them only on a terminal."""
    line = ProgressLine(1.0)
    with line if sys.stderr.isatty() else nullcontext():
        yield line.update


def show_count(done: int, total: int) -> None:
    if sys.stderr.isatty():
        _draw(f"emlopt: {done} of {total} done" if done < total else "")


def _draw(text: str) -> None:
    print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
