"""Compiling the loops that cannot be batched. They run without the GIL, and divide by zero as NumPy does."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

_COMMON: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_COMMON, "no_cpython_wrapper": True}


def compiled(function: Function) -> Function:
    """For Python to call. It is compiled on first use, and kept on disk."""
    return cast(Function, njit(cache=True, nogil=True, **_COMMON)(function))


def inner(function: Function) -> Function:
    """For compiled code alone to call, which makes it quicker to compile."""
    return cast(Function, njit(**_INNER)(function))


def vectorised(function: Function) -> Function:
    """As `inner`, but free to reorder sums, which is what lets a loop use vector instructions."""
    return cast(Function, njit(fastmath={"reassoc", "contract"}, **_INNER)(function))
