"""Running a torch module without leaving a trace on it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from numpy.typing import NDArray


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Eval mode. Afterwards the modes, the attributes that `forward` set and the random state are as before."""
    saved = [(part, part.training, dict(vars(part))) for part in module.modules()]
    try:
        # Not `eval()`: a module may override it to rewrite its weights.
        for part, _, _ in saved:
            part.training = False
        with torch.no_grad(), torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for part, training, attributes in saved:
            vars(part).clear()
            vars(part).update(attributes)
            part.training = training


def as_arguments(module: torch.nn.Module, arrays: Sequence[NDArray[Any]]) -> tuple[torch.Tensor, ...]:
    """Copies of the arrays, in the precision and on the device of the module's weights."""
    attributes = (value for part in module.modules() for value in vars(part).values())
    tensors = chain(module.parameters(), module.buffers(), attributes)
    like = next((t for t in tensors if isinstance(t, torch.Tensor) and t.is_floating_point()), torch.empty(0))
    return tuple(torch.tensor(array, dtype=like.dtype, device=like.device) for array in arrays)


def forward(module: torch.nn.Module, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Every tensor that the module returns. Call it while `evaluating`."""
    return [as_array(tensor) for tensor in _tensors(module(*as_arguments(module, arrays)))]


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _tensors(result: object) -> Iterator[torch.Tensor]:
    if isinstance(result, torch.Tensor):
        yield result
    elif isinstance(result, tuple | list | dict):
        for item in result.values() if isinstance(result, dict) else result:
            yield from _tensors(item)
    elif result is not None:
        raise TypeError(f"forward() returned a {type(result).__name__}, not tensors")
