"""The columns that flow from step to step of an export, and the categories that they turn out to be.

The first ONNX input has a number for each of the model's columns. When a step first treats one as a category, a
further input is added, with a 0 or 1 for each label. So a category stays linear, as a constant or as a decision.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto

from emlopt.importers.class_rule import HIGHEST_SCORE, ClassRule
from emlopt.importers.layout import Readings
from emlopt.importers.source import Category, Layout, as_label
from emlopt.importers.writer import OnnxWriter
from emlopt.solvers.errors import UnsupportedError


@dataclass(frozen=True)
class Raw:
    """One of the model's own columns, untouched but that a missing value has become `fill`, if there is one."""

    column: int
    fill: Hashable = None


@dataclass(frozen=True)
class Lookup:
    """A function of one category: a value for each of its labels. None is a missing value."""

    column: int
    values: tuple[Hashable, ...]


@dataclass(frozen=True)
class Gap:
    """1 where one of the model's own columns is missing, and else 0."""

    column: int


Origin: TypeAlias = Raw | Lookup | Gap | None


class TableWriter(OnnxWriter):
    """A writer for a model over a table."""

    def __init__(self, width: int, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.readings: list[Readings] = []
        self.table = Table(self, self.input(width), tuple(map(Raw, range(width))))
        # By column, in the order of their inputs.
        self.categories: dict[int, Category] = {}
        self.one_hot: dict[int, str] = {}
        # The columns in which the model knows a missing value as None. scikit-learn tells that from NaN.
        self.missing_as_none: set[int] = set()

    def declare(self, column: int, labels: Sequence[Hashable], as_pandas: bool) -> None:
        if column not in self.categories:
            self.categories[column] = Category(column, tuple(labels), as_pandas)
            self.one_hot[column] = self.input(len(labels))
        elif as_pandas:
            self.categories[column] = replace(self.categories[column], as_pandas=True)


@dataclass(frozen=True, eq=False)
class Table:
    """`tensor` has one column for each origin, which is None for a number that was computed."""

    writer: TableWriter
    tensor: str
    origins: tuple[Origin, ...]
    # The library holds it as a sparse matrix. Scalers then round in another way, and XGBoost takes 0 as missing.
    sparse: bool = False
    # If the columns are a softmax: the scores that it was taken of.
    scores: "Table | None" = None
    # The log-odds that one unit of the classifier's `decision_function` stands for.
    score_unit: float = 1.0
    # If the columns are a classifier's outputs: how its `predict` chooses.
    rule: ClassRule = HIGHEST_SCORE
    # The library holds it in float32, and so computes with it in float32.
    is_float32: bool = False

    @property
    def width(self) -> int:
        return len(self.origins)

    def computed(self, tensor: str, width: int | None = None) -> "Table":
        """A table of numbers that were computed, by default as wide as this one."""
        return Table(self.writer, tensor, (None,) * (self.width if width is None else width))

    def apply(self, operator: str, *operands: Any) -> "Table":
        """An elementwise operator, whose further operands are tables or numbers."""
        names = (part.tensor if isinstance(part, Table) else self.writer.constant(part) for part in operands)
        return self.computed(self.writer.node(operator, self.tensor, *names))

    def linear(self, weight: Any, bias: Any = 0.0) -> "Table":
        """`table @ weight + bias`. A missing value in any column spoils them all."""
        width = weight.shape[1]
        return self.computed(self.writer.dense(self.tensor, weight, np.broadcast_to(bias, width)), width)

    def constants(self, numbers: Any) -> "Table":
        """The same line of numbers for every row."""
        writer, line = self.writer, np.ravel(numbers)
        tensor = writer.node("Where", writer.constant(True, np.bool_), writer.constant(line), self.take([0]).tensor)
        return self.computed(tensor, len(line))

    def softmax(self) -> "Table":
        """The probabilities of classes with these scores. One score is the lead of the second class over the first."""
        scores = Table.beside([self.constants(0.0), self]) if self.width == 1 else self
        return replace(scores.computed(self.writer.node("Softmax", scores.tensor, axis=1)), scores=scores)

    def multilabel(self, leads: "Table") -> "Table":
        """As the outputs of a classifier that predicts each label whose entry of `leads` is above 0."""
        return replace(self, rule=ClassRule(leads.tensor, "first", is_multilabel=True))

    def rounded_to_float32(self) -> "Table":
        rounded = self.writer.node("Cast", self.tensor, to=TensorProto.FLOAT)
        return replace(self, tensor=self.writer.node("Cast", rounded, to=TensorProto.DOUBLE))

    def take(self, columns: Sequence[int]) -> "Table":
        if list(columns) == list(range(self.width)):
            return self
        tensor = self.writer.node("Gather", self.tensor, self.writer.constant(columns, np.int64), axis=1)
        origins = tuple(self.origins[column] for column in columns)
        return Table(self.writer, tensor, origins, self.sparse, is_float32=self.is_float32)

    @staticmethod
    def beside(tables: Sequence["Table"]) -> "Table":
        if len(tables) == 1:
            return tables[0]
        writer = tables[0].writer
        tensor = writer.node("Concat", *(table.tensor for table in tables), axis=1)
        origins = tuple(origin for table in tables for origin in table.origins)
        is_float32 = all(table.is_float32 for table in tables)
        return Table(writer, tensor, origins, any(table.sparse for table in tables), is_float32=is_float32)

    def is_categorical(self, column: int) -> bool:
        """Whether `levels` can be asked of it."""
        origin = self.origins[column]
        return origin.column in self.writer.categories if isinstance(origin, Gap) else origin is not None

    def levels(self, column: int, labels: Sequence[Any], as_pandas: bool = False) -> Lookup:
        """The column as a function of a category. If it is still raw, that is a new category with these `labels`.

        Among them, None or NaN says that a missing value is accepted. `as_pandas` says that the model must be
        given this column as a `pandas.Categorical`.
        """
        origin = self.origins[column]
        if origin is None or not self.is_categorical(column):
            raise UnsupportedError(
                f"Column {column} is used as a category after numbers were computed from it. Encode the raw column."
            )
        if isinstance(origin, Lookup):
            return origin
        if isinstance(origin, Gap):
            own = self.writer.categories[origin.column].labels
            return Lookup(origin.column, tuple(float(label is None) for label in own))
        known = dict.fromkeys([*map(as_label, labels), *([] if origin.fill is None else [None])])
        self.writer.declare(origin.column, list(known), as_pandas)
        own = self.writer.categories[origin.column].labels
        return Lookup(origin.column, tuple(origin.fill if label is None else label for label in own))

    def open_levels(self, column: int, labels: Sequence[Any]) -> Lookup:
        """As `levels`, for a step that also takes other labels. Those that the user gave join the category."""
        origin, categories = self.origins[column], self.writer.categories
        if not isinstance(origin, Raw) or origin.column in categories:
            return self.levels(column, labels)
        unseen = tuple(label for own, label in self.writer.layout.unseen if own == origin.column)
        lookup = self.levels(column, [*labels, *unseen])
        categories[origin.column] = replace(categories[origin.column], takes_unseen=True, unseen=unseen)
        return lookup

    def looked_up(self, levels: Lookup, numbers: Any) -> "Table":
        """Columns that hold `numbers` (labels, columns): a line for each of the values of `levels`.

        A NaN is a missing value, which only a later `levels` can see: the tensor has 0 in its place.
        """
        numbers = np.asarray(numbers, dtype=np.float64)
        tensor = self.writer.node(
            "MatMul", self.writer.one_hot[levels.column], self.writer.constant(np.nan_to_num(numbers))
        )
        origins = tuple(Lookup(levels.column, tuple(map(as_label, line))) for line in numbers.T.tolist())
        return Table(self.writer, tensor, origins)
