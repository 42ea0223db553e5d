"""A digest of everything that goes into a kernel's machine code.

Numba links a kernel's callees into it and freezes the globals that they read, so the digest follows both. It is taken
from the code in memory. Files would not do: an upgrade can replace them under a process that is about to compile.
"""

import hashlib
from collections.abc import Iterator
from enum import EnumMeta
from functools import cache
from types import CodeType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import types
from numba.extending import is_jitted


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def code_digest(kernel: Any) -> str:
    """The same wherever the package lies, and whatever happens to code that the kernel does not reach."""
    reached = [kernel]
    parts = []
    # The list grows as callees are found.
    for callee in reached:
        function = callee.py_func
        names = list(_names(function.__code__))
        read = {name: function.__globals__[name] for name in names if name in function.__globals__}
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        values = (function.__code__, function.__defaults__, callee.targetoptions, read, cells)
        parts.append(_content(values, names, reached))
    return digest(numba.__version__, parts)


def signature_digest(arguments: tuple[Any, ...]) -> str:
    return digest([_layout(argument) for argument in arguments])


def _layout(argument: Any) -> object:
    """Numba's name for a named tuple leaves out the names of the fields, so two of one type could trade places."""
    if isinstance(argument, types.BaseTuple):
        return str(argument), getattr(argument, "fields", ()), [_layout(member) for member in cast(Any, argument)]
    return str(argument)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _content(value: Any, names: list[str], reached: list[Any]) -> object:
    """Plain data that is equal in every process. Kernels that `value` holds are added to `reached`."""

    def each(members: Any) -> list[object]:
        return [_content(member, names, reached) for member in members]

    if is_jitted(value):
        if value not in reached:
            reached.append(value)
        return "kernel", reached.index(value)
    match value:
        case CodeType():
            return value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, each(value.co_consts)
        case np.ndarray():
            return value.dtype.str, value.shape, value.tobytes()
        case dict():
            return list(value), each(value.values())
        case set() | frozenset():
            return sorted(map(repr, each(value)))
        case tuple() | list():
            return getattr(value, "_fields", ()), each(value)
        case EnumMeta():
            return repr(value.__members__)
        case ModuleType() if value.__name__.startswith("emlopt."):
            attributes = {name: getattr(value, name) for name in names if hasattr(value, name)}
            return _content(attributes, names, reached)
        case ModuleType():
            return value.__name__
        case _ if callable(value):
            fields = getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
            return getattr(value, "__name__", type(value).__name__), _content(fields, names, reached)
    return repr(value)
