"""One row of entries, as the user gave them -> the graph's flat input, with its categories and missing values."""

import difflib
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from pyomo.core.base.var import VarData
from pyomo.core.expr.numvalue import NumericValue

from emlopt.importers.layout import Domain, Given
from emlopt.importers.source import Category, as_label
from emlopt.importers.trained import TrainedModel
from emlopt.solvers.errors import EmloptError, InputError

# A number, or a Pyomo Var, Param or expression.
Entry: TypeAlias = Any


@dataclass
class Code:
    """An expression that must equal one of a category's numbers. Their zeros and ones are at `positions`."""

    expression: Entry
    numbers: list[float]
    positions: list[int]


@dataclass
class FlatRow:
    entries: list[Entry]
    missing: tuple[int, ...] = ()
    # Binaries of which exactly one is set.
    choices: list[list[VarData]] = field(default_factory=list)
    codes: list[Code] = field(default_factory=list)


def settle(trained: TrainedModel, rows: Sequence[list[Entry]], tables: Sequence[Any]) -> TrainedModel:
    """The model as it reads these rows, which are in its order. Any DataFrame among `tables` adds its dtypes."""
    if not trained.open_columns:
        return trained
    given = [Given() for _ in range(trained.width)]
    for column in trained.open_columns:
        for row in rows:
            _note(row[column], given[column])
    places = {name.replace(" ", "_"): column for column, name in enumerate(trained.column_names)}
    for table in (table for table in tables if hasattr(table, "columns")):
        for position, (name, dtype) in enumerate(zip(table.columns, table.dtypes, strict=True)):
            place = places.get(str(name).replace(" ", "_"), trained.width) if places else position
            if str(dtype) == "category" and place < trained.width:
                given[place].has_category_dtype = True
    return trained.settled(given)


def _note(entry: Entry, given: Given) -> None:
    if isinstance(entry, Mapping):
        given.labels.update(dict.fromkeys(map(as_label, entry)))
    elif not isinstance(entry, NumericValue):
        if isinstance(label := as_label(entry), Hashable):
            given.labels[label] = None
    else:
        if entry.is_fixed() and (number := entry(exception=False)) is not None:
            given.labels[as_label(number)] = None
        if not entry.is_constant():
            lower, upper = entry.bounds if isinstance(entry, VarData) else (None, None)
            is_integer = isinstance(entry, VarData) and entry.is_integer()
            given.domains.add(
                Domain(-math.inf if lower is None else lower, math.inf if upper is None else upper, is_integer)
            )


def flatten(given: list[Entry], trained: TrainedModel, where: str) -> FlatRow:
    row, categories = FlatRow(list(given)), trained.export.categories
    categorical = {category.column for category in categories}

    def what(column: int) -> str:
        names = [name for name, width in trained.input_names or () if width == 1]
        return f"Entry {repr(names[column]) if len(names) == trained.width else column} of {where} for {trained.name}"

    for column, entry in enumerate(given):
        if column in categorical or isinstance(entry, NumericValue):
            continue
        if isinstance(entry, Mapping) and all(isinstance(label, Real) for label in entry):
            row.choices.append(_binaries(entry, what(column)))
            row.entries[column] = sum(float(label) * binary for label, binary in entry.items())
        elif isinstance(entry, Real | np.bool_) and math.isfinite(entry):
            row.entries[column] = float(entry)
        elif as_label(entry) is None:
            row.entries[column], row.missing = 0.0, (*row.missing, column)
        elif trained.input_names and not trained.scored.reads()[column]:
            # Such as an id, which a pipeline drops.
            row.entries[column] = 0.0
        elif isinstance(entry, Real):
            raise InputError(f"{what(column)} is {entry}. Give a finite number.")
        else:
            raise InputError(f"{what(column)} is {entry!r}. Give a Var, a linear expression, a Param or a number.")
    for category in categories:
        _add_category(row, category, given[category.column], what(category.column))
    try:
        trained.without(row.missing)
    except EmloptError:
        raise InputError(
            f"{what(row.missing[0])} is {given[row.missing[0]]}, and the model does not take the missing values of "
            "that row. Give a finite number, or train the model with an imputer."
        ) from None
    return row


def _add_category(row: FlatRow, category: Category, entry: Entry, what: str) -> None:
    start, one_hot = len(row.entries), [0.0] * len(category.labels)
    if isinstance(entry, NumericValue) and entry.is_constant():
        entry = entry()
    if isinstance(entry, Mapping):
        row.choices.append(_binaries(entry, what))
        for label, binary in entry.items():
            one_hot[label_position(label, category.labels, what)] = binary
        number: Entry = sum(n * binary for n, binary in zip(category.numbers, one_hot, strict=True) if n) + 0.0
    elif not isinstance(entry, NumericValue):
        chosen = label_position(entry, category.labels, what)
        one_hot[chosen], number = 1.0, category.numbers[chosen]
    elif category.is_numeric:
        # A decision chooses among the labels that the model was trained on.
        left_out = (None,) if entry.is_fixed() else (None, *category.unseen)
        known = [i for i, label in enumerate(category.labels) if label not in left_out]
        row.codes.append(Code(entry, [category.numbers[i] for i in known], [start + i for i in known]))
        number = entry
    else:
        raise InputError(f"{what} is a category, but is given {entry}. Give a label, or a dict {{label: binary Var}}.")
    row.entries[category.column] = number
    row.entries += one_hot


def _binaries(choice: Mapping[Any, Any], what: str) -> list[VarData]:
    for label, binary in choice.items():
        if not (isinstance(binary, VarData) and binary.is_binary()):
            raise InputError(f"{what} gives {binary} for the label {label!r}. Give a Var with domain=Binary.")
    if not choice:
        raise InputError(f"{what} is an empty dict. Give a binary Var for each label that may be chosen.")
    return list(choice.values())


def label_position(value: Any, labels: Sequence[Hashable], what: str) -> int:
    if (label := as_label(value)) in labels:
        return labels.index(label)
    hint = suggestion(label, [known for known in labels if known is not None])
    raise InputError(f"{what} is {value!r}, a label that the model was not trained on. {hint}")


def suggestion(name: object, known: Sequence[object]) -> str:
    by_lower_case = {str(candidate).lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1) if isinstance(name, str) else []
    listing = ", ".join(map(repr, known[:20])) + (", ..." if len(known) > 20 else "")
    return f"Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"Choose among {listing}."
