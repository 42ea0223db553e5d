"""Running a torch module on arrays."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from numpy.typing import NDArray


def as_arguments(module: torch.nn.Module, arrays: Sequence[NDArray[Any]]) -> tuple[torch.Tensor, ...]:
    """Copies of the arrays, in the precision and on the device of the module's weights."""
    attributes = (value for part in module.modules() for value in vars(part).values())
    tensors = chain(module.parameters(), module.buffers(), attributes, _frozen_weights(module))
    like = next((t for t in tensors if isinstance(t, torch.Tensor) and t.is_floating_point()), torch.empty(0))
    return tuple(torch.tensor(array, dtype=like.dtype, device=like.device) for array in arrays)


def _frozen_weights(module: torch.nn.Module) -> Iterator[object]:
    """`torch.jit.freeze` turns the weights into constants of the code."""
    for part in module.modules():
        if isinstance(part, torch.jit.ScriptModule) and not hasattr(part._c, "training"):
            yield from part.code_with_constants[1].const_mapping.values()


def forward(module: torch.nn.Module, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Every tensor that the module returns. Call it while `evaluating`."""
    return [as_array(tensor).copy() for tensor in _tensors(module(*as_arguments(module, arrays)))]


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    """The tensors among nested arguments."""
    return (leaf for leaf in _leaves(value) if isinstance(leaf, torch.Tensor))


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value


def _tensors(result: object) -> Iterator[torch.Tensor]:
    for leaf in _leaves(result):
        if not isinstance(leaf, torch.Tensor):
            raise TypeError(f"forward() returned a {type(leaf).__name__}, not tensors")
        yield leaf
