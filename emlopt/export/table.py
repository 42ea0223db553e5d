"""The columns that flow from step to step of an export, and the categories that they turn out to be.

The first ONNX input has a number for each of the model's columns. When a step first treats one as a category, a
further input is added, with a 0 or 1 for each label. So a category stays linear, as a constant or as a decision.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from emlopt.export.source import Category, as_label
from emlopt.export.writer import GraphWriter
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


Origin: TypeAlias = Raw | Lookup | None


class TableWriter(GraphWriter):
    """A writer for a model over a table."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = Table(self, self.input(width), tuple(map(Raw, range(width))))
        # By column, in the order of their inputs.
        self.categories: dict[int, Category] = {}
        self.one_hot: dict[int, str] = {}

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

    @property
    def width(self) -> int:
        return len(self.origins)

    def computed(self, tensor: str, width: int | None = None) -> "Table":
        """A table of numbers that were computed, by default as wide as this one."""
        return Table(self.writer, tensor, (None,) * (self.width if width is None else width))

    def take(self, columns: Sequence[int]) -> "Table":
        if list(columns) == list(range(self.width)):
            return self
        tensor = self.writer.node("Gather", self.tensor, self.writer.constant(columns, np.int64), axis=1)
        return Table(self.writer, tensor, tuple(self.origins[column] for column in columns))

    @staticmethod
    def beside(tables: Sequence["Table"]) -> "Table":
        writer = tables[0].writer
        tensor = writer.node("Concat", *(table.tensor for table in tables), axis=1)
        return Table(writer, tensor, tuple(origin for table in tables for origin in table.origins))

    def is_categorical(self, column: int) -> bool:
        """Whether `levels` can be asked of it."""
        return self.origins[column] is not None

    def levels(self, column: int, labels: Sequence[Any], as_pandas: bool = False) -> Lookup:
        """The column as a function of a category. If it is still raw, that is a new category with these `labels`.

        Among them, None or NaN says that a missing value is accepted. `as_pandas` says that the model must be
        given this column as a `pandas.Categorical`.
        """
        origin = self.origins[column]
        if origin is None:
            raise UnsupportedError(
                f"Column {column} is used as a category after numbers were computed from it. Encode the raw column."
            )
        if isinstance(origin, Lookup):
            return origin
        known = dict.fromkeys([*map(as_label, labels), *([] if origin.fill is None else [None])])
        self.writer.declare(origin.column, list(known), as_pandas)
        own = self.writer.categories[origin.column].labels
        return Lookup(origin.column, tuple(origin.fill if label is None else label for label in own))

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
