"""The shapes of a torch module's arguments, which it does not record: found by trying it."""

import inspect
import math
from collections.abc import Iterator
from itertools import combinations, pairwise
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from emlopt.importers.source import InputShape, brief
from emlopt.importers.torch.running import forward
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError

# One for each argument, with a batch axis of 1 if the module wants one.
Shapes: TypeAlias = tuple[tuple[int, ...], ...]

_MAX_SPLITS = 500
_SMALL_COUNTS = range(1, 33)


class Fit(NamedTuple):
    shapes: Shapes
    # False if other shapes give the same function, as when the arguments are just concatenated.
    unique: bool


def argument_names(module: torch.nn.Module) -> list[str]:
    """The arguments of `forward` that have no default, or else its first."""
    if isinstance(module, torch.jit.ScriptModule) and hasattr(module.forward, "schema"):
        arguments = module.forward.schema.arguments[1:]
        return [argument.name for argument in arguments if not argument.has_default_value()] or ["input"]
    parameters = inspect.signature(module.forward).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    return required or ["input"]


def find_shapes(module: torch.nn.Module, name: str, count: int, input_shape: InputShape) -> Fit:
    """Call it while `evaluating`."""
    if input_shape is not None:
        given = _read_shapes(input_shape, name)
        if (size := sum(map(math.prod, given))) != count:
            raise InputError(
                f"{name} takes {size} inputs by `input_shape`, but {count} were given. Correct one of the two."
            )
    candidates = list(_candidates(module, count)) if input_shape is None else [given]
    results, error = _try(module, candidates)
    if input_shape is None and (images := _images(module, count)):
        # A 1-D convolution also accepts a batch of flat vectors, which it takes for one signal with no batch axis.
        layer = next((part for part in module.modules() if list(part.parameters(recurse=False))), None)
        if not results or isinstance(layer, torch.nn.Conv1d):
            results = _try(module, images)[0] or results
    if not results:
        raise InputError(_misfit(module, name, count, error)) from error
    (shapes, first), *others = results.items()
    if any(result.shape != first.shape or not np.allclose(result, first) for _, result in others):
        raise InputError(
            f"{name} can take {count} inputs in several ways, such as {shapes} and {others[0][0]}. "
            "Give `input_shape`, with one shape for each argument and no batch axis."
        )
    return Fit(shapes, not others)


def _read_shapes(input_shape: Any, name: str) -> Shapes:
    if isinstance(input_shape, list | tuple):
        several = bool(input_shape) and all(isinstance(shape, list | tuple) for shape in input_shape)
        shapes = input_shape if several else [input_shape]
        if all(isinstance(size, Integral) and int(size) > 0 for shape in shapes for size in shape):
            return tuple(tuple(map(int, shape)) for shape in shapes)
    raise InputError(
        f"The `input_shape` of {name[0].lower()}{name[1:]} is {input_shape!r}. "
        "Give a tuple of positive integers, or a list with one such tuple for each argument."
    )


def _candidates(module: torch.nn.Module, count: int) -> Iterator[Shapes]:
    """Shapes without a batch axis that hold `count` entries."""
    arguments = len(argument_names(module))
    if math.comb(count - 1, arguments - 1) > _MAX_SPLITS:
        return
    for cuts in combinations(range(1, count), arguments - 1):
        yield tuple((stop - start,) for start, stop in pairwise((0, *cuts, count)))


def _images(module: torch.nn.Module, count: int) -> list[Shapes]:
    """Shapes of signals or images, with the channels of the first convolution, the squarest first."""
    layers = [part for part in module.modules() if isinstance(part, torch.nn.Conv1d | torch.nn.Conv2d)]
    if not layers or len(argument_names(module)) != 1 or count % layers[0].in_channels:
        return []
    channels, area = layers[0].in_channels, count // layers[0].in_channels
    if isinstance(layers[0], torch.nn.Conv1d):
        return [((channels, area),)]
    heights = sorted((h for h in range(1, area + 1) if area % h == 0), key=lambda h: abs(h - area // h))
    return [((channels, height, area // height),) for height in heights]


def _try(module: torch.nn.Module, candidates: list[Shapes]) -> tuple[dict[Shapes, Floats], Exception | None]:
    """The output for each candidate that the module accepts, and the first error. A batch axis is preferred."""
    results: dict[Shapes, Floats] = {}
    first_error = None
    for batch_axis in ((1,), ()):
        for candidate in candidates:
            shapes = tuple(batch_axis + shape for shape in candidate)
            stops = np.cumsum([math.prod(shape) for shape in shapes])
            parts = np.split(np.random.default_rng(0).uniform(0.1, 1, stops[-1]), stops[:-1])
            try:
                outputs = forward(module, [part.reshape(s) for part, s in zip(parts, shapes, strict=True)])
                results[shapes] = np.concatenate([output.ravel() for output in outputs], dtype=np.float64)
            except Exception as error:
                first_error = first_error or error
        if results:
            break
    return results, first_error


def _misfit(module: torch.nn.Module, name: str, count: int, error: Exception | None) -> str:
    if len(argument_names(module)) == 1:
        widths = [part.in_features for part in module.modules() if isinstance(part, torch.nn.Linear)]
        fits, _ = _try(module, [((width,),) for width in {*widths, *_SMALL_COUNTS} - {count}])
        if len(fits) == 1:
            return (
                f"{name} takes {next(iter(fits))[0][-1]} inputs, but {count} were given. "
                "Give one entry for each input; for many rows, give a list of lists."
            )
    cause = f"fails on {count} inputs ({brief(error)})" if error else f"has too many ways to take {count} inputs"
    return (
        f"{name} {cause}. Check the number of inputs, and give `input_shape` "
        "if `forward` takes several arguments or anything but a flat vector."
    )
