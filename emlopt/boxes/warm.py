"""Compiling the search takes many seconds, once for each installation. No solve waits for it."""

import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event

from emlopt.boxes.search import BoxSearch
from emlopt.boxes.wiring import wire
from emlopt.solvers.builder import box_program
from emlopt.solvers.proof import Limits, Proof
from emlopt.solvers.repair import Repairer


class _NotCompiledError(Exception):
    """Numba found nothing in its cache."""


class _Refuser(event.Listener):
    def on_start(self, _: Any) -> None:
        raise _NotCompiledError

    def on_end(self, _: Any) -> None:
        """Nothing ever starts."""


@cache
def compile_now() -> None:
    """Load the compiled loops, or else compile them and store them, by using each once."""
    program = box_program(np.zeros(1), np.ones(1))
    wired = wire(program, program, [])
    assert wired is not None
    BoxSearch(wired, Proof(Repairer(program, program, []), Limits(threads=1))).run(np.inf)


def is_ready() -> bool:
    """Whether the search can start at once. If not, another process compiles it."""
    try:
        with event.install_listener("numba:compile", _Refuser()):
            compile_now()
    except _NotCompiledError:
        compiler()
        return False
    return True


@cache
def compiler() -> "subprocess.Popen[bytes]":
    home = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({home!r}); from {__name__} import compile_now; compile_now()"
    quiet = subprocess.DEVNULL
    return subprocess.Popen([sys.executable, "-P", "-c", code], stdin=quiet, stdout=quiet, stderr=quiet)
