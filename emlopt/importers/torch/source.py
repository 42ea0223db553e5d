"""torch modules."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from numpy.typing import NDArray

from emlopt.importers.fingerprint import fingerprint
from emlopt.importers.overrides import require_stock
from emlopt.importers.source import Export, Request, Tensors
from emlopt.importers.torch.running import as_array, forward
from emlopt.importers.torch.shapes import argument_names, find_shapes
from emlopt.importers.torch.state import evaluating
from emlopt.importers.torch.tracing import trace
from emlopt.solvers.errors import InputError, UnsupportedError

# What every module has, but for its weights and parts: the mode, and tables of hooks.
_BOOKKEEPING = frozenset(vars(torch.nn.Module())) - {"_parameters", "_buffers", "_modules"}


class TorchSource:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._module = _unwrapped(request.model)
        self.name = f"The torch module {type(self._module).__name__}"

    def fingerprint(self, quick: bool) -> int:
        return fingerprint(self._module, _contents, quick)

    def export(self) -> Export:
        module = self._module
        if any(torch.nn.parameter.is_lazy(t) or t.is_meta for t in (*module.parameters(), *module.buffers())):
            raise InputError(f"{self.name} has weights with no values yet. Train it, or load its weights.")
        with evaluating(module) as running:
            shapes, unique = find_shapes(running, self.name, self._request.input_count, self._request.input_shape)
        model = trace(module, self.name, shapes)
        names = argument_names(module)
        named = unique and len(names) == len(shapes) > 1
        widths = tuple(zip(names, map(math.prod, shapes), strict=True)) if named else ()
        return Export(model, self._predict, widths)

    def _predict(self, inputs: Tensors, outputs: Sequence[str]) -> list[NDArray[Any]]:
        with evaluating(self._module) as running:
            return forward(running, list(inputs.values()))


def _unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """Without the wrappers of torch.compile and DataParallel, which the exporters refuse."""
    if isinstance(module, torch.nn.DataParallel):
        require_stock(module, ("forward", "__call__"))
        inner = module.module
    elif type(module).__name__ == "OptimizedModule":
        inner = module.get_submodule("_orig_mod")
    else:
        return module
    if any(
        getattr(module, hooks) not in ({}, getattr(inner, hooks)) for hooks in ("_forward_hooks", "_forward_pre_hooks")
    ):
        raise UnsupportedError(
            f"The {type(module).__name__} has hooks of its own, which emlopt cannot export. "
            f"Register them on the {type(inner).__name__} inside it."
        )
    return _unwrapped(inner)


def _contents(value: object) -> object:
    if isinstance(value, torch.jit.ScriptModule):
        return value.state_dict()
    if isinstance(value, torch.nn.Module):
        return {name: item for name, item in vars(value).items() if name not in _BOOKKEEPING}
    if isinstance(value, torch.Tensor):
        # Sparse and quantised tensors have no array.
        with suppress(TypeError):
            return as_array(value)
    return None
