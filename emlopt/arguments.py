"""The many ways to write a Predictor's `inputs` and `outputs` -> flat rows in the model's order."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from pyomo.core.base.component import Component
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.base.var import VarData
from pyomo.core.expr.numvalue import NumericValue

from emlopt.entries import Entry, suggestion
from emlopt.solvers.errors import InputError
from emlopt.trained import TrainedModel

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


def flat_entries(value: Any) -> Iterator[Entry]:
    if isinstance(value, Component) and not value.is_constructed():
        raise NotConstructedError
    if isinstance(value, NumericValue | Real | str | bytes):
        yield value
    elif isinstance(value, IndexedComponent):
        yield from _members(value) if value.is_indexed() else [value]
    elif isinstance(value, np.ndarray):
        yield from flat_entries(value.tolist())
    elif isinstance(value, IndexedComponent_slice | Iterable) and not isinstance(value, Mapping | set | frozenset):
        for item in value:
            yield from flat_entries(item)
    else:
        yield value


def _members(component: Any) -> list[Entry]:
    # Pyomo calls a product of ranges unordered, though each of its factors is ordered.
    index = component.index_set()
    if not index.isfinite() or len(component) < 2 or all(factor.isordered() for factor in index.subsets()):
        return list(component.values())
    raise InputError(
        f"{component.name} is indexed by a set or a dict, which Pyomo keeps in no fixed order. "
        "Index it by a list, or give its members as a list."
    )


def _row(value: Any) -> Row:
    if _is_series(value) and all(isinstance(name, str) for name in value.index):
        value = value.to_dict()
    if isinstance(value, Mapping) and not isinstance(value, Component):
        return {str(name): list(flat_entries(group)) for name, group in value.items()}
    return list(flat_entries(value))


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
    return row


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
    labels = list(inputs.index) if is_table(inputs) else []
    by_label = isinstance(outputs, IndexedComponent) and not all(isinstance(label, Real) for label in labels)
    if by_label and len(outputs) == rows and set(outputs) == set(labels):
        outputs = [outputs[label] for label in labels]
    flat = list(flat_entries(outputs))
    for variable in flat:
        if not isinstance(variable, VarData):
            raise InputError(
                f"The outputs of {trained.name} must be Vars, but one is {variable}. "
                "Give Vars, or leave `outputs` out and use the Predictor's `output`."
            )
    if len(flat) != rows * width or _is_transposed(outputs, rows, width):
        raise InputError(
            f"{trained.name} gives {width} outputs for each of {rows} rows, but `outputs` has {len(flat)} Vars"
            f"{' in another shape' if len(flat) == rows * width else ''}. Give one for each, row by row."
        )
    return [flat[row * width : (row + 1) * width] for row in range(rows)]


def _is_transposed(outputs: Any, rows: int, width: int) -> bool:
    if rows == 1 or width == 1:
        return False
    if isinstance(outputs, IndexedComponent):
        return bool(outputs.dim() == 2 and len({key[0] for key in outputs}) != rows)
    return isinstance(outputs, list | tuple | np.ndarray) and len(outputs) not in (rows, rows * width)
