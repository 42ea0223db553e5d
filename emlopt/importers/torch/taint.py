"""Taint tracking: finding where a value that depends on a module's inputs leaves torch for Python.

A trace records tensor operations alone, so it freezes such a value, and any branch on it, as they were for one input.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from emlopt.importers.torch.running import tensors_in

# These give a Python bool.
_TESTS = frozenset({"__bool__", "__contains__", "is_nonzero", "equal", "allclose"})
# These may give any object, so what is done with it can be seen.
_READS = frozenset({"item", "tolist", "numpy"})
_CONVERSIONS = frozenset({"__float__", "__int__", "__index__", "__complex__", "__array__", "__dlpack__"})
_CONVERSIONS |= {"apply_", "map_", "map2_", "__set__"}
_CONSTRUCTORS = frozenset({"tensor", "as_tensor", "asarray", "new_tensor"})
_PRINTS = frozenset({"__repr__", "__format__"})
# These take no more than a shape and a type from their tensor.
_BLANKS = frozenset({"empty_like", "zeros_like", "ones_like", "full_like"})
_BLANKS |= {"new_empty", "new_zeros", "new_ones", "new_full"}


class FrozenValueError(Exception):
    """The module computes in Python with a value that depends on its inputs. The argument says how it got it."""


class Flow:
    """One run of a module, whose first tests of such values have the `forced` outcomes.

    Attributes:
        outcomes: Of each test, such as the condition of an `if`.
        reads: The calls that gave Python such a value, which it may merely have stored or printed.
        frozen: The call that gave Python a value that it computed with, if any.
    """

    def __init__(self, forced: Sequence[bool] = ()) -> None:
        self.forced = forced
        self.outcomes: list[bool] = []
        self.reads: list[str] = []
        self.frozen: str | None = None
        # The name of the torch function that Python is calling. TorchScript calls none, and is exported whole.
        self.calling: str | None = None
        # By their memory, which views share. Holding the tensors keeps it from being used again.
        self._tainted: dict[int, torch.Tensor] = {}

    @contextmanager
    def following(self, arguments: Sequence[torch.Tensor]) -> Iterator[None]:
        self.taint(arguments)
        with _Operators(self), _Calls(self):
            yield

    def taint(self, values: object) -> None:
        self._tainted.update((_memory(tensor), tensor) for tensor in tensors_in(values))

    def is_tainted(self, values: object) -> bool:
        return any(_memory(tensor) in self._tainted for tensor in tensors_in(values))

    def decide(self, outcome: bool) -> bool:
        position = len(self.outcomes)
        self.outcomes.append(self.forced[position] if position < len(self.forced) else outcome)
        return self.outcomes[-1]

    def freeze(self, call: str) -> NoReturn:
        # The module may catch the error, so it is recorded too.
        self.frozen = self.frozen or call
        raise FrozenValueError(call)


def _memory(tensor: torch.Tensor) -> int:
    with torch._C.DisableTorchFunction():
        return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


class _Operators(TorchDispatchMode):
    """Passes the taint from the arguments of each operator to its results."""

    def __init__(self, flow: Flow) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._flow = flow

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first operator imports torch's compiler, which takes seconds.
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        flow, name = self._flow, func.overloadpacket.__name__
        with torch._C.DisableTorchFunction():
            result = func(*args, **(kwargs or {}))
            if name in _BLANKS or not flow.is_tainted((args, kwargs)):
                return result
            if name == "index":
                leaves_torch = flow.is_tainted([mask for mask in tensors_in(args[1]) if mask.dtype == torch.bool])
            else:
                leaves_torch = torch.Tag.dynamic_output_shape in func.tags or isinstance(result, int | float)
        if leaves_torch and flow.calling and flow.calling not in _TESTS | _READS | _PRINTS:
            flow.freeze(flow.calling)
        flow.taint(result)
        return result


class _Calls(TorchFunctionMode):
    """Sees each call from Python, among them those that read a tensor's memory without an operator."""

    def __init__(self, flow: Flow) -> None:
        super().__init__()
        self._flow = flow

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        flow, name = self._flow, getattr(func, "__name__", "")
        if not flow.is_tainted((args, kwargs)):
            return func(*args, **(kwargs or {}))
        if func == torch.Tensor.data.__get__:  # type: ignore[attr-defined]
            # The tracer loses track of `data`, but not of `detach`.
            flow.reads.append("data")
            return args[0].detach()
        lists = [argument for argument in (*args, *(kwargs or {}).values()) if isinstance(argument, list | tuple)]
        if name in _CONVERSIONS or (name in _CONSTRUCTORS and flow.is_tainted(lists)):
            flow.freeze(name)
        flow.calling = name
        try:
            result = func(*args, **(kwargs or {}))
        finally:
            flow.calling = None
        if name in _TESTS or (name in _READS and isinstance(result, bool)):
            return flow.decide(result)
        if name in _READS:
            flow.reads.append(name)
            return _Sealed(flow, name)
        return result


class _Sealed:
    """Stands for a number or an array that depends on the inputs. It can be stored and printed, and no more."""

    def __init__(self, flow: Flow, call: str) -> None:
        self._flow = flow
        self._call = call

    def __format__(self, _: str) -> str:
        return "..."

    def _used(self, *_: object, **__: object) -> NoReturn:
        self._flow.freeze(self._call)

    # Any other use is a TypeError.
    __bool__ = __eq__ = __ne__ = __hash__ = __getattr__ = __float__ = __array__ = _used
