"""Compiling the loops that cannot be batched."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compiled on first use and kept on disk. It runs without the GIL, and divides by zero as NumPy does."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))


def vectorised(function: Function) -> Function:
    """The same, but free to reorder sums, which is what lets a loop use vector instructions."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(function))
