"""A user's trained model -> its graph, checked against its own predictions."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from emlopt.graph.evaluate import evaluate
from emlopt.graph.nodes import Graph
from emlopt.graph.onnx.reader import read_onnx
from emlopt.importers.agreement import check_export, misfit, probe_points
from emlopt.importers.layout import Given
from emlopt.importers.native import Native
from emlopt.importers.rounding import Rounding
from emlopt.importers.source import Category, Export, InputShape, Layout, Request, Source, source_of
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.errors import EmloptError


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """A model as it was when it was imported.

    Attributes:
        name: For the start of a message, such as "The MLPRegressor".
        scored: The graph with further outputs: a score for each class, of which the highest is predicted.
        input_names: The name and width of each part of the flat input, if the model names them.
        predict: Points -> outputs, one line each, by the model's own code.
        rounding: Points -> how far from the graph the model's own precision can put each output.
        request: The user's object, and what the user said or showed about its inputs.
    """

    name: str
    graph: Graph
    scored: Graph
    input_names: tuple[tuple[str, int], ...] | None
    predict: Callable[[Floats], Floats]
    rounding: Callable[[Floats], Floats]
    export: Export
    request: Request
    _source: Source
    _quick_fingerprint: int | None
    _fingerprint: int | None
    _variants: dict[tuple[int, ...], "TrainedModel"] = field(default_factory=dict)
    # By the inputs' layout. Each holds all the others, so that they last as long as any is in use.
    _layouts: dict[Layout, "TrainedModel"] = field(default_factory=dict)

    @property
    def is_coarse(self) -> bool:
        """Whether its own arithmetic is less precise than the graph's, as float32 is."""
        return isinstance(self.rounding, Rounding) and self.rounding.is_coarse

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
        return _import(self.request, self._source, self.export, missing)

    @cached_property
    def open_columns(self) -> frozenset[int]:
        """The inputs whose entries `settled` needs to see."""
        tolerant = (category.column for category in self.export.categories if category.takes_unseen)
        return frozenset(tolerant).union(*(readings.inputs.values() for readings in self.export.readings))

    def settled(self, given: Sequence[Given]) -> "TrainedModel":
        """The model as it reads the columns that its user gives: which are categories, and with which labels."""
        names = self.column_names or list(map(str, range(self.width)))
        columns = frozenset[int]().union(*(readings.settled(given, names) for readings in self.export.readings))
        is_as_read = all(own.likeliest(columns) == own.likeliest() for own in self.export.readings)
        layout = Layout(None if is_as_read else columns)
        unseen = tuple(
            (category.column, label)
            for category in self.export.categories
            if category.takes_unseen
            for label in given[category.column].labels
            if label not in category.labels
        )
        # Another step may not take those labels. The caller then finds them unknown, and names them.
        with suppress(EmloptError):
            return self.laid_out(layout._replace(unseen=unseen))
        return self.laid_out(layout)

    @property
    def layout(self) -> tuple[Any, ...]:
        """What `settled` found, in plain values that can be saved and given to `laid_out`."""
        return tuple(self.request.layout)

    def laid_out(self, saved: tuple[Any, ...]) -> "TrainedModel":
        layout = Layout(*saved)
        if layout == self.request.layout:
            return self
        self._layouts[self.request.layout] = self
        if layout not in self._layouts:
            request = replace(self.request, layout=layout)
            source = source_of(request)
            self._layouts[layout] = replace(_import(request, source, source.export()), _layouts=self._layouts)
        return self._layouts[layout]

    @cached_property
    def cut(self) -> float:
        """An only output stands for the second class where it is above this: 0.5 for a probability, and else 0."""
        output, *_, against, score = evaluate(self.scored, np.zeros((1, self.graph.input_size)))[0]
        return float(against if output == score else 0.5)

    def predicted_classes(self, points: Floats) -> Bools:
        """A truth value for each point and class: by the model's own `predict`, or else by its own outputs."""
        count = self.scored.output_size - self.graph.output_size
        if self.export.classify:
            assert isinstance(self.predict, Native)
            return replace(self.predict, run=self.export.classify, output_size=count)(points) > 0
        outputs = self.predict(points)
        if self.export.rule.is_multilabel:
            are_scores = self.export.rule.scores == self.export.model.graph.output[0].name
            return outputs > (0.0 if are_scores else 0.5)
        winners = outputs[:, 0] > self.cut if outputs.shape[1] == 1 else outputs.argmax(axis=1)
        return np.asarray(winners[:, None] == np.arange(count))

    def __deepcopy__(self, _: object) -> Self:
        return self

    def refreshed(self) -> "TrainedModel":
        """The model as it is now: `self` if it is unchanged, or if its file is gone."""
        fingerprint = self._source.fingerprint(quick=False)
        if fingerprint is None or (fingerprint == self._fingerprint and self._still_agrees()):
            return self
        return _import(self.request, self._source, self._source.export())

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
        request = Request(model, input_count, input_shape)
        source = source_of(request)
        trained = _imported[key] = _import(request, source, source.export())
    return trained


def _import(request: Request, source: Source, export: Export, missing: tuple[int, ...] = ()) -> TrainedModel:
    reading = read_onnx(export.model, source.name, missing, export.rule.scores)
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
        source.name, graph, reading.scored, names or None, native, rounding, export, request, source, *fingerprints
    )
