"""A model's own code as a function from flat float64 points to flat float64 outputs."""

import math
import os
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from emlopt.graph.onnx.reader import InputTensor
from emlopt.importers.source import Category, Runner, Tensors, brief
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.errors import InputError

_OPENMP_SOFT_PAUSE = 1


def _end_openmp_threads() -> None:
    """A prediction starts OpenMP's pool. A forked child has none of its threads, and would wait for them for ever."""
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        if hasattr(library.dynlib, "omp_pause_resource_all"):
            library.dynlib.omp_pause_resource_all(_OPENMP_SOFT_PAUSE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_end_openmp_threads)


@dataclass(frozen=True, eq=False)
class Native:
    name: str
    run: Runner
    inputs: tuple[InputTensor, ...]
    outputs: tuple[str, ...]
    output_size: int
    # False for a model that has a fixed batch axis or none, or that mixes the rows of a batch.
    takes_batches: bool
    categories: tuple[Category, ...]
    # The inputs that are missing values, whatever a point holds there.
    missing: tuple[int, ...]

    def __call__(self, points: Floats) -> Floats:
        points = np.where(np.isin(np.arange(points.shape[1]), self.missing), np.nan, points)
        predicted = np.empty((len(points), self.output_size))
        for rows in chunks(len(points), len(points) if self.takes_batches else 1):
            count = len(points[rows])
            try:
                with np.errstate(all="ignore"):
                    results = self.run(self._tensors(points[rows]), self.outputs)
                flat = np.hstack([np.reshape(result, (count, -1)) for result in results])
                predicted[rows] = flat.reshape(count, self.output_size)
            except Exception as error:
                raise InputError(
                    f"{self.name} fails in its own prediction ({brief(error)}), so its export cannot be checked. "
                    "Give a model that runs on any finite input."
                ) from error
        return predicted

    def representable(self, points: Floats) -> Floats:
        """Nearby points that the types of the inputs hold exactly."""
        with np.errstate(all="ignore"):
            tensors = self._tensors(points).values()
        held = np.hstack([tensor.reshape(len(points), -1) for tensor in tensors], dtype=np.float64)
        start = held.shape[1] - sum(len(category.labels) for category in self.categories)
        random = np.random.default_rng(0)
        for category in self.categories:
            count = len(category.labels)
            chosen = random.permutation(max(count, len(held)))[: len(held)] % count
            held[:, start : start + count] = chosen[:, None] == np.arange(count)
            held[:, category.column], start = np.take(category.numbers, chosen), start + count
        return np.where(np.isfinite(held), held, 0.0)

    def _tensors(self, points: Floats) -> Tensors:
        tensors, start = {}, 0
        for tensor in self.inputs:
            stop = start + math.prod(tensor.shape)
            values = np.rint(points[:, start:stop]) if tensor.dtype.kind in "biu" else points[:, start:stop]
            shape = tensor.shape if len(points) == 1 else (-1, *tensor.shape[1:])
            tensors[tensor.name], start = values.astype(tensor.dtype).reshape(shape), stop
        return tensors
