"""Compiling the loops that cannot be batched. They run without the GIL, and divide by zero as NumPy does."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, njit
from numba.core.registry import CPUDispatcher
from numba.extending import is_jitted

from emlopt.solvers.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_COMMON: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_COMMON, "no_cpython_wrapper": True}


class Kernel(CPUDispatcher):
    """A compiled function that is kept on disk, and that the interpreter can stand in for until it is there."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._cache = KernelCache(self)
        # One for each caller that cannot wait for the compiler. It is called when the interpreter stands in.
        self.on_miss: list[Callable[[], None]] = []

    def is_stored(self, signature: tuple[Any, ...]) -> bool:
        return signature in self.overloads or self._cache.holds(signature)

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Numba calls this for arguments of new types, and runs what it returns."""
        callbacks = self.on_miss[:1]
        if callbacks and not self.is_stored(tuple(map(self.typeof_pyval, arguments))):
            callbacks[0]()
            return np.errstate(all="ignore")(_interpreted(self))
        return super()._compile_for_args(*arguments)  # type: ignore[misc]


@cache
def _interpreted(kernel: Any) -> Callable[..., Any]:
    """The kernel as plain Python, which calls other kernels as plain Python too."""
    function = kernel.py_func
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if name in names and is_jitted(names[name]):
            names[name] = _interpreted(names[name])
    return FunctionType(function.__code__, names, argdefs=function.__defaults__)


def compiled(function: Function) -> Function:
    """For Python to call. It is compiled on first use, and kept on disk."""
    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    return cast(Function, Kernel(function, targetoptions={"nopython": True, "nogil": True, **_COMMON}))


def inner(function: Function) -> Function:
    """For compiled code alone to call, which makes it quicker to compile."""
    return cast(Function, njit(**_INNER)(function))


def vectorised(function: Function) -> Function:
    """As `inner`, but free to reorder sums, which is what lets a loop use vector instructions."""
    return cast(Function, njit(fastmath={"reassoc", "contract"}, **_INNER)(function))
