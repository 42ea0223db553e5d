"""A user's trained model -> its graph, checked against its own predictions."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

import numpy as np

from emlopt.export.agreement import check_export, misfit, probe_points
from emlopt.export.native import Native
from emlopt.export.rounding import Rounding
from emlopt.export.source import Category, Export, InputShape, Request, Source, source_of
from emlopt.graph.nodes import Graph
from emlopt.graph.reader import read_onnx
from emlopt.solvers.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """A model as it was when it was imported.

    Attributes:
        name: For the start of a message, such as "The MLPRegressor".
        scored: The graph with further outputs: a score for each class, of which the highest is predicted.
        input_names: The name and width of each part of the flat input, if the model names them.
        predict: Points -> outputs, one line each, by the model's own code.
        rounding: Points -> how far from the graph the model's own precision can put each output.
    """

    name: str
    graph: Graph
    scored: Graph
    input_names: tuple[tuple[str, int], ...] | None
    predict: Callable[[Floats], Floats]
    rounding: Callable[[Floats], Floats]
    export: Export
    _source: Source
    _quick_fingerprint: int | None
    _fingerprint: int | None
    _variants: dict[tuple[int, ...], "TrainedModel"] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """How many inputs the user gives. The graph's further inputs are the categories' zeros and ones."""
        return self.graph.input_size - sum(len(category.labels) for category in self.export.categories)

    @property
    def column_names(self) -> list[str]:
        """The name of each input that the user gives, if the model was trained on named columns."""
        names = [name for name, width in self.export.input_names or () if width == 1]
        return names if len(names) == self.width else []

    def one_hot_places(self) -> list[tuple[Category, Ints]]:
        """Each category, and where its zeros and ones are among the graph's inputs."""
        categories = self.export.categories
        ends = accumulate((len(category.labels) for category in categories), initial=self.width)
        return [(category, np.arange(*pair)) for category, pair in zip(categories, pairwise(ends), strict=True)]

    @cached_property
    def unread_numbers(self) -> frozenset[int]:
        """The categories that the graph knows by their zeros and ones alone."""
        return frozenset(c.column for c in self.export.categories if not self.scored.reads()[c.column])

    def without(self, missing: tuple[int, ...]) -> "TrainedModel":
        """The model with a missing value at each of these inputs."""
        if missing and missing not in self._variants:
            self._variants[missing] = self._lacking(missing)
        return self._variants.get(missing, self)

    def _lacking(self, missing: tuple[int, ...]) -> "TrainedModel":
        return _import(self._source, self.export, missing)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def refreshed(self) -> "TrainedModel":
        """The model as it is now: `self` if it is unchanged, or if its file is gone."""
        fingerprint = self._source.fingerprint(quick=False)
        if fingerprint is None or (fingerprint == self._fingerprint and self._still_agrees()):
            return self
        return _import(self._source, self._source.export())

    def _still_agrees(self) -> bool:
        """A model can also depend on what no fingerprint sees, such as a global variable or a hook."""
        assert isinstance(self.predict, Native) and isinstance(self.rounding, Rounding)
        points = probe_points(self.predict, self.graph)
        return bool(misfit(self.predict(points), points, self.rounding).max() <= 1)


# An entry lives as long as a Predictor uses it. It holds its model, so that the id cannot be reused.
_imported: WeakValueDictionary[tuple[object, int, str], TrainedModel] = WeakValueDictionary()


def load_model(model: object, input_count: int, input_shape: InputShape = None) -> TrainedModel:
    """Imports the model, or returns the last import if a quick look finds it unchanged.

    `input_count` is how many entries the user gave, from which a torch module's input shape is inferred.
    Call `refreshed` before relying on the graph: only that reads every weight of a large model.
    """
    identity = Path(os.fsdecode(model)).absolute() if isinstance(model, str | os.PathLike) else id(model)
    key = (identity, input_count, repr(input_shape))
    trained = _imported.get(key)
    if trained is None or trained._source.fingerprint(quick=True) != trained._quick_fingerprint:
        source = source_of(Request(model, input_count, input_shape))
        trained = _imported[key] = _import(source, source.export())
    return trained


def _import(source: Source, export: Export, missing: tuple[int, ...] = ()) -> TrainedModel:
    reading = read_onnx(export.model, source.name, missing)
    graph, categories = reading.graph, export.categories
    native = Native(
        source.name, export.run, reading.inputs, reading.outputs, graph.output_size, True, categories, missing
    )
    native, rounding = check_export(export.model, graph, native)
    names = export.input_names
    if names is None:
        names = tuple((tensor.name, math.prod(tensor.shape)) for tensor in reading.inputs)
    fingerprints = source.fingerprint(quick=True), source.fingerprint(quick=False)
    return TrainedModel(
        source.name, graph, reading.scored, names or None, native, rounding, export, source, *fingerprints
    )
