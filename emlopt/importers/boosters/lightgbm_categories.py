"""Which columns of a LightGBM model can have been its pandas categories, by what its text says of their values."""

import math
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np

from emlopt.importers.boosters.lightgbm_trees import Fields, field_numbers
from emlopt.importers.layout import Candidate, Readings
from emlopt.importers.table import Raw, Table
from emlopt.solvers.errors import UnsupportedError

# A category's codes, a number's least and greatest value, or () for a column that was of no use.
Seen: TypeAlias = set[int] | tuple[float, ...]


def seen_values(info: str) -> Seen:
    if info == "none":
        return ()
    if info.startswith("["):
        return tuple(map(float, info[1:-1].split(":")))
    return set(map(int, info.split(":")))


def pandas_columns(
    categories: Sequence[Sequence[Hashable]], seen: Sequence[Seen], blocks: list[Fields], table: Table, name: str
) -> dict[int, Sequence[Hashable]]:
    """The labels of each such column. If several readings fit, they are left with the writer to be settled.

    Being declared a category proves nothing: an ordered category counts as a number, and integers can be declared.
    """
    if not categories:
        return {}
    features = field_numbers(blocks, "split_feature")
    used = {*features.tolist(), *field_numbers(blocks, "leaf_features").tolist()}
    # A threshold between two codes is their mean. A huge one sets the missing values apart.
    doubled = 2 * field_numbers(blocks, "threshold", float).clip(-1e9, 1e9)
    fractional = set(features[np.abs(doubled - doubled.round()) > 1e-6].tolist())
    # A column that an earlier step computed is no pandas category.
    inputs = {column: origin.column for column, origin in enumerate(table.origins) if isinstance(origin, Raw)}
    candidates = []
    for labels in categories:
        fitting = {}
        for column in sorted(inputs.keys() - fractional):
            values, top = seen[column], len(labels) - 1
            is_declared = isinstance(values, set)
            if all(-is_declared <= value <= top and value % 1 == 0 for value in values):
                span = max(min(values, default=-math.inf), 0), max(values, default=math.inf)
                likelihood = (len(categories) + 1) * is_declared + (top in values)
                fitting[column] = Candidate(span, column in used, likelihood)
        candidates.append(fitting)
    readings = Readings(name, categories, candidates, inputs)
    settled = table.writer.layout.pandas_columns
    chosen = readings.likeliest(settled if readings.is_ambiguous() else None)
    if chosen is None:
        raise UnsupportedError(
            f"{name} was trained on {len(categories)} pandas categories, which fit none of the columns that it is "
            "given. Give it the columns of its training DataFrame, or encode them with an OrdinalEncoder in a Pipeline."
        )
    if readings.is_ambiguous():
        table.writer.readings.append(readings)
    return dict(zip(chosen, categories, strict=True))
