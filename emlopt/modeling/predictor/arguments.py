"""The many ways to write a Predictor's `inputs` and `outputs` -> flat rows in the model's order."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product, zip_longest
from numbers import Real
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from pyomo.core.base.component import Component
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.base.var import VarData
from pyomo.core.expr.numvalue import NumericValue

from emlopt.importers.trained import TrainedModel
from emlopt.modeling.predictor.entries import Entry, suggestion
from emlopt.solvers.errors import InputError

# Entries in the model's order, or groups of them by name.
Row: TypeAlias = list[Entry] | dict[str, list[Entry]]

_CHOICE = "A category that is a decision is one entry, a dict {label: binary Var}."
_ONE_COLUMN = f"For many rows, give a DataFrame or a list of dicts. {_CHOICE}"


class NotConstructedError(Exception):
    """An argument belongs to an AbstractModel, and can be read only in an instance."""


def is_table(value: object) -> bool:
    return type(value).__module__.startswith("pandas") and hasattr(value, "columns")


def _is_series(value: object) -> bool:
    return type(value).__module__.startswith("pandas") and not is_table(value) and hasattr(value, "to_dict")


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple | Mapping | np.ndarray) or _is_series(value)


class Group(NamedTuple):
    """Entries that came from one indexed component, slice or Series, with their indices."""

    start: int
    indices: list[Any]
    source: Any


class Entries(list[Entry]):
    """Flat entries, which remember the `groups` among them."""

    groups: tuple[Group, ...] = ()

    def collect(self, value: Any) -> Self:
        if isinstance(value, Component) and not value.is_constructed():
            raise NotConstructedError
        if isinstance(value, NumericValue | Real | str | bytes):
            self.append(value)
        elif isinstance(value, IndexedComponent) and value.is_indexed():
            self._add_group(list(value.items()), value)
        elif isinstance(value, IndexedComponent_slice):
            self._add_group(list(value.wildcard_items()), value)
        elif _is_series(value):
            self._add_group(list(zip(value.index, value.tolist(), strict=True)), value)
        elif isinstance(value, Iterable) and not isinstance(value, Mapping | set | frozenset | IndexedComponent):
            for item in value.ravel().tolist() if isinstance(value, np.ndarray) else value:
                if type(item) is float:
                    self.append(item)
                else:
                    self.collect(item)
        else:
            self.append(value)
        return self

    def _add_group(self, items: list[tuple[Any, Any]], source: Any) -> None:
        start = len(self)
        for _, item in items:
            self.collect(item)
        if len(self) - start == len(items):
            self.groups += (Group(start, [index for index, _ in items], source),)


def flat_entries(value: Any) -> list[Entry]:
    entries = Entries().collect(value)
    for group in entries.groups:
        _require_ordered(group)
    return entries


def _require_ordered(group: Group) -> None:
    if not isinstance(group.source, IndexedComponent) or len(group.indices) < 2:
        return
    # Pyomo calls a product of ranges unordered, though each of its factors is ordered.
    index = group.source.index_set()
    if index.isfinite() and not all(factor.isordered() for factor in index.subsets()):
        raise InputError(
            f"{group.source.name} is indexed by a set or a dict, which Pyomo keeps in no fixed order. "
            "Index it by a list, or give its members as a list."
        )


def _row(value: Any) -> Row:
    if _is_series(value) and all(isinstance(name, str) for name in value.index):
        value = value.to_dict()
    if isinstance(value, Mapping) and not isinstance(value, Component):
        return {str(name): [group] if type(group) is float else flat_entries(group) for name, group in value.items()}
    return Entries().collect(value)


def read_rows(inputs: Any) -> tuple[list[Row], bool]:
    """The rows, and whether they were given as many, even if there is just one."""
    if is_table(inputs):
        names = [str(name) for name in inputs.columns]
        if len(set(names)) < len(names):
            raise InputError(f"The table of inputs repeats a column name: {names}. Keep one column of each name.")
        lines = zip(*(column.tolist() for _, column in inputs.items()), strict=True)
        rows, many = [_row(dict(zip(names, line, strict=True))) for line in lines], True
    else:
        if isinstance(inputs, Iterator):
            inputs = list(inputs)
        listed = isinstance(inputs, list | tuple) or (isinstance(inputs, np.ndarray) and inputs.ndim > 1)
        many = listed and all(_is_row(item) for item in inputs)
        rows = [_row(item) for item in inputs] if many else [_row(inputs)]
    if not rows or not count(rows[0]):
        raise InputError("The Predictor's `inputs` are empty. Give one entry for each input of the model.")
    return rows, many


def count(row: Row) -> int:
    return sum(map(len, row.values())) if isinstance(row, dict) else len(row)


def in_model_order(row: Row, trained: TrainedModel, where: str, from_table: bool) -> list[Entry]:
    """The row's entries in the order of the model's flat input."""
    if isinstance(row, dict):
        row = _by_name(row, trained, where, from_table)
    if len(row) != trained.width:
        raise InputError(
            f"{trained.name} takes {trained.width} inputs, but {where} has {len(row)}. "
            "Give one entry for each input; for many rows, give a list of lists."
            + (f" {_CHOICE}" if trained.export.categories else "")
        )
    return _by_index(row, trained, where) if isinstance(row, Entries) and row.groups else row


def _by_index(row: Entries, trained: TrainedModel, where: str) -> list[Entry]:
    """Members whose indices are the model's column names go to those columns. The others keep their order."""
    names = [name for name, width in trained.input_names or () if width == 1]
    column_of = {name: column for column, name in enumerate(names)} if len(names) == trained.width else {}
    places: dict[int, int] = {}
    for group in row.groups:
        group_places = range(group.start, group.start + len(group.indices))
        columns: list[Any] = _named_columns(group.indices, column_of) if column_of else [None]
        if None not in columns and len(set(columns)) == len(columns):
            places |= dict(zip(group_places, columns, strict=True))
            continue
        _require_ordered(group)
        if len(columns) > 1 and any(column not in (None, at) for at, column in zip(group_places, columns, strict=True)):
            raise InputError(
                f"In {where}, the indices {group.indices[:20]} are only in part the column names of {trained.name}, "
                f"{names[:20]}, and in another order. Use those names, or give a list in the model's order."
            )
    if len(set(places.values())) < len(places):
        # Two components share their names, as this year's and last year's may. So names say only part of the truth.
        for group in (group for group in row.groups if group.start in places):
            group_places = range(group.start, group.start + len(group.indices))
            if {places[at] for at in group_places} != set(group_places):
                _require_ordered(group)
                places |= {at: at for at in group_places}
    named = {column: row[at] for at, column in places.items()}
    others = (entry for at, entry in enumerate(row) if at not in places)
    return [named[column] if column in named else next(others) for column in range(len(row))]


def _named_columns(indices: list[Any], column_of: dict[str, int]) -> list[Any]:
    """The column, or None, that each index names, by the part of the indices that names the most."""
    parts = zip_longest(*(index if type(index) is tuple else (index,) for index in indices))
    found = [
        [column_of.get(name, column_of.get(name.replace(" ", "_"))) if isinstance(name, str) else None for name in part]
        for part in parts
        if len(set(part)) == len(indices)
    ]
    return min(found, key=lambda columns: columns.count(None), default=[None] * len(indices))


def _by_name(row: dict[str, list[Entry]], trained: TrainedModel, where: str, from_table: bool) -> list[Entry]:
    widths = dict(trained.input_names or ())
    nameless = not widths or (len(widths) == 1 and row.keys() != widths.keys() and trained.width > 1)
    if from_table and (nameless or (len(widths) == 1 == len(row))):
        return [entry for group in row.values() for entry in group]
    if nameless:
        raise InputError(
            f"{trained.name} has no column names, so {where} cannot be matched by name. "
            "Give a list in the order of the training data."
        )
    # LightGBM and ONNX exporters keep names with underscores in place of spaces.
    row = {
        name if name in widths or name.replace(" ", "_") not in widths else name.replace(" ", "_"): row[name]
        for name in row
    }
    for name in row.keys() - widths.keys():
        raise InputError(f"{trained.name} has no input {name!r}, which {where} names. {suggestion(name, list(widths))}")
    for name, width in widths.items():
        if name not in row:
            raise InputError(f"{trained.name} needs the input {name!r}, which {where} lacks. Add it.")
        if width == 1 < len(row[name]) and (choice := _by_label(row[name])):
            row[name] = [choice]
        if len(row[name]) != width:
            raise InputError(
                f"The input {name!r} of {trained.name} has {width} entries, but {where} gives {len(row[name])}. "
                + (_ONE_COLUMN if width == 1 else "Give one for each, flat in C order.")
            )
    return [entry for name in widths for entry in row[name]]


def _by_label(entries: list[Entry]) -> dict[str, VarData]:
    """Binaries whose indices differ in a text label alone, as in `m.colour` or `m.colour[row, :]`. Else nothing."""
    if not all(isinstance(entry, VarData) and entry.is_binary() for entry in entries):
        return {}
    indices = [index if isinstance(index := entry.index(), tuple) else (index,) for entry in entries]
    varying = [part for part in zip_longest(*indices) if len(set(part)) > 1]
    if len(varying) != 1 or len({label for label in varying[0] if isinstance(label, str)}) < len(entries):
        return {}
    return dict(zip(varying[0], entries, strict=True))


def read_outputs(outputs: Any, inputs: Any, rows: int, trained: TrainedModel) -> list[list[VarData]]:
    """The output variables, row by row."""
    width = trained.graph.output_size
    flat = Entries().collect(outputs)
    by_name = _outputs_by_name(flat, list(inputs.index) if is_table(inputs) else [], trained)
    for variable in flat:
        if not isinstance(variable, VarData):
            raise InputError(
                f"The outputs of {trained.name} must be Vars, but one is {variable}. "
                "Give Vars, or leave `outputs` out and use the Predictor's `output`."
            )
    if len(flat) != rows * width or (not by_name and _is_transposed(outputs, rows, width)):
        raise InputError(
            f"{trained.name} gives {width} outputs for each of {rows} rows, but `outputs` has {len(flat)} Vars"
            f"{' in another shape' if len(flat) == rows * width else ''}. Give one for each, row by row."
        )
    return [flat[row * width : (row + 1) * width] for row in range(rows)]


def _outputs_by_name(flat: Entries, row_labels: list[Any], trained: TrainedModel) -> bool:
    """Sorts each group by the outputs' names, and by the text labels of a table's rows. True if names were found."""
    width = trained.graph.output_size
    tensors = [output.name for output in trained.export.model.graph.output]
    choices = [list(names) for names in (trained.export.classes or (), tensors) if len(names) == width > 1]
    row_of = {label if type(label) is tuple else (label,): row for row, label in enumerate(row_labels)}
    if len(row_of) < len(row_labels) or all(isinstance(label, Real) for label in row_labels):
        row_of = {}
    found = False
    for group in flat.groups:
        indices = [index if type(index) is tuple else (index,) for index in group.indices]
        places = _output_places(indices, choices, width)
        found = found or places is not None
        if places is None and row_of:
            places = [(index if width == 1 else index[:-1], at) for at, index in enumerate(indices)]
        if places is not None and {row for row, _ in places} == row_of.keys():
            keys = [(row_of[row], position) for row, position in places]
        elif places is not None and found:
            first_seen = {row: number for number, row in enumerate(dict.fromkeys(row for row, _ in places))}
            keys = [(first_seen[row], position) for row, position in places]
            if len(first_seen) > 1:
                _require_ordered(group)
        else:
            _require_ordered(group)
            continue
        order = sorted(range(len(keys)), key=keys.__getitem__)
        flat[group.start : group.start + len(keys)] = [flat[group.start + at] for at in order]
    return found


def _output_places(indices: list[Any], choices: list[list[Any]], width: int) -> list[tuple[Any, int]] | None:
    """The rest of each index, and the position of the output that one part of it names."""
    if not indices or len(indices) % width or len(set(map(len, indices))) > 1:
        return None
    for part, names in product(reversed(range(len(indices[0]))), choices):
        # Numbers in an earlier part are more likely to count the rows than to be classes.
        may_name = part == len(indices[0]) - 1 or all(isinstance(name, str) for name in names)
        if may_name and {index[part] for index in indices} == set(names):
            return [(index[:part] + index[part + 1 :], names.index(index[part])) for index in indices]
    return None


def _is_transposed(outputs: Any, rows: int, width: int) -> bool:
    if rows == 1 or width == 1:
        return False
    if isinstance(outputs, IndexedComponent):
        return bool(outputs.dim() == 2 and len({key[0] for key in outputs}) != rows)
    return isinstance(outputs, list | tuple | np.ndarray) and len(outputs) not in (rows, rows * width)
