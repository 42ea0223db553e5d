"""Compiling the search takes many seconds, once for each installation. Another process does it, and no solve waits."""

import subprocess
import sys
import threading
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event

from emlopt.batch import Batch
from emlopt.boxes.search import BoxSearch
from emlopt.boxes.wiring import wire
from emlopt.graph.splits import at_most
from emlopt.graph.tape import Tape
from emlopt.graph.tensor import Symbolic
from emlopt.leaves.gather import gather
from emlopt.leaves.search import TreeSearch
from emlopt.solvers.builder import box_program
from emlopt.solvers.proof import Limits, Proof
from emlopt.solvers.repair import Repairer


class _NotCompiledError(Exception):
    """Numba found nothing in its cache."""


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


@cache
def compile_now() -> None:
    """Compile the searches and store them, so that no later solve goes without. If that is done, only load them."""
    program = replace(box_program(np.array([0.0, -np.inf]), np.array([1.0, np.inf])), cost=np.array([0.0, 1.0]))
    tape, one, first = Tape(1), np.ones((1, 1)), np.zeros(1, dtype=np.int64)
    graph = tape.finish(at_most(tape, Symbolic.of_node(0, (1,)), np.full(1, 0.5)))
    batches = [Batch(graph, 0 * one, first, first, one, first[None], first[None] + 1)]
    wired, gathered = wire(program, program, batches), gather(program, program, batches)
    assert wired and gathered
    for search in (partial(BoxSearch, wired), partial(TreeSearch, gathered)):
        search(Proof(Repairer(program, program, batches), Limits(threads=1))).run(np.inf)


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


def is_compiling() -> bool:
    return compiler().poll() is None
