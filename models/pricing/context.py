"""The columns besides the price that explain demand, as numbers to learn from."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emlopt
from emlopt.models.tables import Dialect, Table, read_table
from emlopt.solvers.arrays import Floats, Ints

MOST_LABELS = 40
DAYS_A_YEAR = 365.2425


@dataclass(frozen=True, eq=False)
class Context:
    # (rows, features), and (products, features) for the plan.
    past: Floats
    planned: Floats
    # Each product's last row, and each row's date if there is a column of them.
    latest: Ints
    dates: NDArray[np.datetime64] | None
    used: list[str]
    # The columns that were left out, and why.
    ignored: dict[str, str]


def read_context(
    table: Table,
    columns: Sequence[str] | None,
    at: Mapping[str, Any],
    taken: set[str],
    product: Ints,
    price: Floats,
    units: Floats,
) -> Context:
    """By default every column is context. The plan is for each product's latest row, but for the values in `at`."""
    others = [column for column in table.columns if column not in taken]
    chosen = others if columns is None else [table.find(column) for column in columns]
    dialect = Dialect(day_first=table.dialect.day_first)
    planned_values = {table.find(column): read_table({column: [value]}, (), dialect) for column, value in at.items()}
    for column in (*chosen, *planned_values):
        if column in taken or column not in chosen:
            raise emlopt.InputError(f"The column {column!r} is not among the context. Name another column.")
    kinds = {column: table.kind(column) for column in others}
    dates = next((table.dates(column) for column in others if kinds[column] == "date"), None)
    order = np.lexsort((np.arange(len(product)) if dates is None else dates, product))
    latest = order[np.diff(product[order], append=-1) != 0]

    blocks, used, ignored = [np.empty((len(product) + len(latest), 0))], [], {}
    for column in chosen:
        values, given = _values(table, column, kinds[column]), planned_values.get(column)
        if columns is None and given is None and (reason := _reason_to_ignore(values, product, price, units)):
            ignored[column] = reason
            continue
        planned = values[latest] if given is None else np.repeat(_planned(given, column, values), len(latest))
        both = np.concatenate([values, planned])
        blocks.append(_FEATURES[kinds[column]](both, len(values)))
        used.append(column)
    features = np.hstack(blocks)
    features = features[:, np.ptp(features[: len(product)], axis=0) > 1e-12]
    features = (features - features[: len(product)].mean(axis=0)) / features[: len(product)].std(axis=0)
    return Context(features[: len(product)], features[len(product) :], latest, dates, used, ignored)


def _values(table: Table, column: str, kind: str) -> NDArray[Any]:
    if kind == "number":
        return table.numbers(column, optional=True)
    return table.dates(column) if kind == "date" else np.array(table.text(column), dtype=object)


def _planned(given: Table, column: str, values: NDArray[Any]) -> NDArray[Any]:
    given.name = "The context to plan for"
    if values.dtype != object:
        if not len(given):
            raise emlopt.InputError(f"{given.name} has no value for the column {column!r}. Give one.")
        return given.dates(column) if values.dtype.kind == "M" else given.numbers(column)
    labels = {label.casefold(): label for label in values.tolist()}
    if (label := given.text(column)[0] if len(given) else "").casefold() not in labels:
        raise emlopt.InputError(
            f"The column {column!r} never holds {label!r}. Plan for one of {list(labels.values())[:20]}."
        )
    return np.array([labels[label.casefold()]], dtype=object)


def _reason_to_ignore(values: NDArray[Any], product: Ints, price: Floats, units: Floats) -> str | None:
    if values.dtype == object:
        distinct = len(set(values.tolist()))
        if distinct > max(len(values) / 4, 12):
            return "it has a new value on most rows"
        return (
            "it is the same on all of a product's rows"
            if len(set(zip(product, values, strict=True))) == product.max() + 1
            else None
        )
    if values.dtype.kind == "M":
        return None
    if np.isnan(values).all():
        return "it is empty"
    # A model that is shown revenue, or a discount, would explain the sales by that and not by the price.
    known = ~np.isnan(values)
    values, product, price, units = values[known], product[known], price[known], units[known]
    one, own_mean = np.ones(len(values)), (np.bincount(product, values) / np.maximum(np.bincount(product), 1))[product]
    spread = ((values - own_mean) ** 2).sum()
    if spread <= 1e-20 * (values**2).sum():
        return "it is the same on all of a product's rows"
    for reason, terms in (
        ("it follows from the price", (one, price)),
        ("it follows from the sales", (units, price * units)),
    ):
        if _unexplained(values, np.column_stack(terms), product) < 1e-3 * spread:
            return reason
    return None


def _unexplained(values: Floats, terms: Floats, product: Ints) -> float:
    """The squared error that is left after a fit for each product."""
    count = product.max() + 1
    squares, moments = np.zeros((count, 2, 2)), np.zeros((count, 2, 1))
    terms = terms / np.maximum(np.abs(terms).max(axis=0), 1e-300)
    np.add.at(squares, product, terms[:, :, None] * terms[:, None])
    np.add.at(moments, product, (terms * values[:, None])[..., None])
    weights = (np.linalg.pinv(squares, 1e-12) @ moments)[product, :, 0]
    return float(((values - (terms * weights).sum(axis=1)) ** 2).sum())


def _number_features(values: Floats, past: int) -> Floats:
    missing = np.isnan(values)
    return np.column_stack(
        [np.where(missing, np.nan_to_num(values[:past]).sum() / max((~missing[:past]).sum(), 1), values), missing]
    )


def _label_features(values: NDArray[Any], past: int) -> Floats:
    common = sorted(label for label, _ in Counter(values[:past].tolist()).most_common(MOST_LABELS))
    return np.column_stack([values == label for label in common]).astype(float)


def _date_features(values: NDArray[np.datetime64], past: int) -> Floats:
    """A trend that stops where the data does, the season if there is more than a year of it, and the weekday."""
    days = values.astype("datetime64[s]").astype(np.int64) / 86400
    first, last = days[:past].min(), days[:past].max()
    features = [days.clip(first, last)]
    if last - first > 1.2 * DAYS_A_YEAR:
        features += [wave(2 * np.pi * turns * days / DAYS_A_YEAR) for turns in (1, 2) for wave in (np.sin, np.cos)]
    weekday = np.floor(days) % 7
    if len(np.unique(weekday[:past])) >= 5 and last - first >= 21:
        features += [(weekday == day).astype(float) for day in range(7)]
    return np.column_stack(features)


_FEATURES: dict[str, Callable[[Any, int], Floats]] = {
    "number": _number_features,
    "date": _date_features,
    "text": _label_features,
}
