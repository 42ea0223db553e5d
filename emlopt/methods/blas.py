"""NumPy's matrix products have threads of their own, which must keep to a limit that the user set."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

# Finding the libraries takes milliseconds.
_libraries = cache(ThreadpoolController)
_lock = Lock()
# One for each solve that is running, in the order in which they began.
_limits: list[Any] = []


@contextmanager
def blas_threads(threads: int | None) -> Iterator[None]:
    """The limit holds for the whole process, so of overlapping solves the last restores what the first found."""
    if threads is None:
        yield
        return
    with _lock:
        highest = max((library.num_threads for library in _libraries().lib_controllers), default=threads)
        _limits.append(_libraries().limit(limits=min(threads, highest)))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()
