"""scikit-learn's encoders and its imputer."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emlopt.importers.sklearn.dispatch import as_dense, refusal, transforms
from emlopt.importers.source import as_label
from emlopt.importers.table import Gap, Lookup, Origin, Raw, Table


@transforms("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
def _encoder(encoder: Any, table: Table) -> Table:
    """Asks the encoder itself what it makes of each label."""
    levels = [_levels(encoder, table, column) for column in range(table.width)]
    rows = lookup_rows(levels, [None if _holds_none(labels) else np.nan for labels in encoder.categories_])
    with warnings.catch_warnings(action="ignore"):
        encoded = as_dense(encoder.transform(rows))
    widths = getattr(encoder, "_n_features_outs", [encoded.shape[1] // table.width] * table.width)
    blocks = np.split(encoded, np.cumsum(widths)[:-1], axis=1)
    parts = [table.looked_up(own, block[: len(own.values)]) for own, block in zip(levels, blocks, strict=True)]
    result = replace(Table.beside(parts), sparse=getattr(encoder, "sparse_output", False))
    return replace(result.rounded_to_float32(), is_float32=True) if encoded.dtype == np.float32 else result


def lookup_rows(levels: Sequence[Lookup], missing: Sequence[Any]) -> NDArray[Any]:
    """A column that starts with the values of each lookup, in which a missing value is spelled as in `missing`."""
    rows = np.empty((max(len(own.values) for own in levels), len(levels)), dtype=object)
    for column, own in enumerate(levels):
        labels = [missing[column] if label is None else label for label in own.values]
        rows[:, column] = labels + labels[:1] * (len(rows) - len(labels))
    return rows


def _holds_none(labels: Sequence[Any]) -> bool:
    return any(label is None for label in labels)


def _levels(encoder: Any, table: Table, column: int) -> Lookup:
    labels, origin = encoder.categories_[column], table.origins[column]
    if sum(as_label(label) is None for label in labels) > 1:
        cause = f"has both None and NaN as categories of its column {column}"
        raise refusal(encoder, cause, "Spell a missing value in one way, and fit it again.")
    levels = Table.levels if getattr(encoder, "handle_unknown", None) == "error" else Table.open_levels
    if isinstance(origin, Raw) and _holds_none(labels):
        # None has passed any imputer untouched.
        table.writer.missing_as_none.add(origin.column)
        return levels(replace(table, origins=(Raw(origin.column),)), 0, labels)
    return levels(table, column, labels)


@transforms("SimpleImputer")
def _imputer(imputer: Any, table: Table) -> Table:
    if as_label(imputer.missing_values) is not None:
        cause = f"takes {imputer.missing_values!r} as the missing value"
        raise refusal(imputer, cause, "Replace that by NaN in the data, and fit it again.")
    if imputer.missing_values is None:
        table.writer.missing_as_none.update(origin.column for origin in table.origins if isinstance(origin, Raw))
    statistics = imputer.statistics_
    kept = [i for i, value in enumerate(statistics) if imputer.keep_empty_features or as_label(value) is not None]
    fills = [as_label(value) for value in statistics[kept].astype(imputer._fill_dtype)]
    parts = [_filled(table.take(kept), fills)]
    if imputer.add_indicator and len(imputer.indicator_.features_):
        parts.append(_indicators(table.take(imputer.indicator_.features_.tolist())))
    return replace(Table.beside(parts), sparse=table.sparse, is_float32=table.is_float32)


def _filled(table: Table, fills: Sequence[Any]) -> Table:
    writer = table.writer
    # A label is no number. It takes effect through the column's origin.
    numbers = writer.constant([float(fill) if isinstance(fill, Real) else 0.0 for fill in fills])
    tensor = writer.node("Where", writer.node("IsNaN", table.tensor), numbers, table.tensor)
    origins = tuple(
        Raw(origin.column, fill) if isinstance(origin, Raw) and origin.fill is None else origin
        for origin, fill in zip(table.origins, fills, strict=True)
    )
    lines = {
        column: (own, [fills[column] if value is None else value for value in own.values])
        for column, own in enumerate(table.origins)
        if isinstance(own, Lookup) and None in own.values
    }
    return _with_lookups(Table(writer, tensor, origins), lines)


def _indicators(table: Table) -> Table:
    writer = table.writer
    tensor = writer.node("Where", writer.node("IsNaN", table.tensor), writer.constant(1.0), writer.constant(0.0))
    origins: tuple[Origin, ...] = tuple(
        Gap(origin.column) if isinstance(origin, Raw) and origin.fill is None else None for origin in table.origins
    )
    lines = {
        column: (own, [value is None for value in own.values])
        for column, own in enumerate(table.origins)
        if isinstance(own, Lookup)
    }
    return _with_lookups(Table(writer, tensor, origins), lines)


def _with_lookups(table: Table, lines: dict[int, tuple[Lookup, list[Any]]]) -> Table:
    """Replaces some columns, each by a number for every value of a category."""
    added = [table.looked_up(own, np.array(numbers)[:, None]) for own, numbers in lines.values()]
    order = np.arange(table.width)
    order[list(lines)] = table.width + np.arange(len(lines))
    return Table.beside([table, *added]).take(order.tolist())
