"""Running what is compiled already, and leaving the rest to a compiler in the background."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event

from emlopt.solvers.jit.cache import writable_folder

# `background` is imported on use, because a solve with everything compiled has no need of it.

_JOB = "emlopt.methods.jit_cache.warm_up:compile_all"


class _NotCompiledError(Exception):
    """Numba found nothing in the cache."""


class _Refuser(event.Listener):
    """Numba tells it of every thread's compilations.

    Its business is its own thread, and those that it goes on to start.
    """

    def __init__(self) -> None:
        self._others = set(threading.enumerate()) - {threading.current_thread()}

    def on_start(self, _: Any) -> None:
        if threading.current_thread() not in self._others:
            raise _NotCompiledError

    def on_end(self, _: Any) -> None:
        """Nothing to do."""


def runs_compiled(task: Callable[[], object]) -> bool:
    """Run `task` if its kernels are compiled. If not, start the compiler."""
    with suppress(_NotCompiledError), event.install_listener("numba:compile", _Refuser()):
        task()
        return True
    start()
    return False


@cache
def _folder() -> Path | None:
    return writable_folder(start)


def start() -> None:
    """Start the compiler, unless one is running or it could store nothing. A solve does not depend on it."""
    if folder := _folder():
        from emlopt.methods.jit_cache import background

        with suppress(OSError):
            background.start(folder, _JOB)


def is_compiling() -> bool:
    if folder := _folder():
        from emlopt.methods.jit_cache import background

        with suppress(OSError):
            return background.is_running(folder)
    return False


def sole_compiler() -> AbstractContextManager[object]:
    """Waits for any other process that compiles, and keeps new ones from starting."""
    from emlopt.methods.jit_cache import background

    folder = _folder()
    return background.lock(folder) if folder else nullcontext()
