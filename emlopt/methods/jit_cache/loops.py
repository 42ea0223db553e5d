"""The small kernels that no solve can skip: those that evaluate, bound and encode trees and curves.

They are compiled when a model is imported, which has no time limit. A solve that still misses one interprets it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import boolean, float64, int64, typeof

from emlopt.encode import trees
from emlopt.graph import curves, forest, trail
from emlopt.graph.nodes import Graph, Smooth, Trees
from emlopt.methods.jit_cache import compiler
from emlopt.methods.trees import grid
from emlopt.solvers.jit.kernels import Kernel

_INTS = int64[::1]
_FLOATS = float64[::1]
_TABLE = float64[:, ::1]
_NO_INTS = np.empty(0, np.int64)
_NO_FOREST = forest.Forest(_NO_INTS, np.empty(0), _NO_INTS, _NO_INTS, _NO_INTS, np.empty(0))
_FOREST = typeof(_NO_FOREST)  # type: ignore[no-untyped-call]

# The kind of node that needs it, the kernel, and the types of its arguments.
_TABLE_OF_LOOPS: list[tuple[Any, Any, tuple[Any, ...]]] = [
    (Trees, forest.add_extremes, (_FOREST, int64, int64, _TABLE, _TABLE, _TABLE, _TABLE)),
    (Trees, forest.reachable, (_FOREST, _TABLE, _TABLE)),
    (Trees, forest._preorder, (_INTS, _INTS, _INTS, _INTS)),
    (Trees, trail.last_at_most, (float64[:, :, ::1], _INTS, _FLOATS)),
    (Trees, trees.tree_numbers, (_INTS,)),
    (Trees, trees._leaves_beside, (_INTS, _INTS, _INTS, boolean[::1])),
    (Trees, grid.lay_out, (_INTS, _INTS, _INTS, int64[:, ::1], _INTS, _INTS)),
    (Smooth, curves._each_point, (int64, _FLOATS)),
    (Smooth, curves._each_interval, (int64, _FLOATS, _FLOATS)),
]
# With NUMBA_DISABLE_JIT there are no kernels.
LOOPS = [line for line in _TABLE_OF_LOOPS if isinstance(line[1], Kernel)]


def compile_loops() -> None:
    for _, kernel, signature in LOOPS:
        kernel.compile(signature)


def prepare_loops(graph: Graph) -> None:
    """Compile those that a solve with this graph will need, unless a solve is running."""
    for kind, kernel, signature in LOOPS:
        if graph.has(kind) and not kernel.on_miss and not kernel.is_stored(signature):
            kernel.compile(signature)


@contextmanager
def never_compiling() -> Iterator[None]:
    """On every thread, a loop that is not stored is interpreted, while the background process compiles it."""
    for _, kernel, _ in LOOPS:
        kernel.on_miss.append(compiler.start)
    try:
        yield
    finally:
        for _, kernel, _ in LOOPS:
            kernel.on_miss.pop()
