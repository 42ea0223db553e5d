"""Eval mode for a torch module, after which it is as it was."""

import random
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

_PLAIN = frozenset({bool, int, float, str, type(None)})


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """The module to run, after its own `eval()`. Whatever that or `forward` changes is undone afterwards.

    A deep copy would not do: hooks would still point to the original, and many modules cannot be copied.
    """
    with ExitStack() as undo, torch.no_grad(), torch.random.fork_rng(devices=[]):
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        root = {"module": module}
        pending: list[Any] = [root]
        seen: dict[int, object] = {}
        for value in pending:
            if type(value) not in _PLAIN and id(value) not in seen:
                seen[id(value)] = value
                pending += _protect(value, undo)
        root["module"].eval()
        yield root["module"]


def _protect(value: Any, undo: ExitStack) -> list[Any]:
    """Arranges for the value to be restored, and returns the values that it holds."""
    if isinstance(value, dict):
        undo.callback(_refill_dict, value, dict(value))
        # TorchScript keeps its state where Python cannot restore it, so a copy runs in its place.
        scripts = {key: deepcopy(item) for key, item in value.items() if isinstance(item, torch.jit.ScriptModule)}
        value.update(scripts)
        return [item for key, item in value.items() if key not in scripts]
    if isinstance(value, list | set | deque):
        undo.callback(_refill, value, list(value))
    if isinstance(value, list | set | deque | tuple):
        return list(value)
    if isinstance(value, torch.Tensor):
        undo.callback(setattr, value, "data", value.data)
        value.data = value.data.clone()
    elif isinstance(value, torch.Generator):
        undo.callback(value.set_state, value.get_state())
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        undo.callback(np.copyto, value, value.copy())
    elif isinstance(value, torch.nn.Module | SimpleNamespace) or _is_record(value):
        return [vars(value)]
    return []


def _is_record(value: object) -> bool:
    """An object that holds numbers alone, such as running statistics. A logger or a trainer leads too far."""
    if callable(value) or not isinstance(getattr(value, "__dict__", None), dict):
        return False
    return all(type(item) in _PLAIN or hasattr(type(item), "shape") for item in vars(value).values())


def _refill_dict(container: dict[Any, Any], items: dict[Any, Any]) -> None:
    if len(container) != len(items) or any(container.get(key, container) is not item for key, item in items.items()):
        container.clear()
        container.update(items)


def _refill(container: list[Any] | set[Any] | deque[Any], items: list[Any]) -> None:
    if list(map(id, container)) != list(map(id, items)):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)
