"""The columns besides the price that explain demand, as numbers to learn from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emlopt
from emlopt.models.pricing.sales.leaks import Leaks
from emlopt.models.pricing.sales.names import unit_of_time
from emlopt.models.pricing.sales.periods import Periods
from emlopt.models.tables import Table
from emlopt.models.tables.dialect import label_key
from emlopt.solvers.arrays import Floats, Ints

MOST_LABELS = 40
# So few whole numbers may be codes, such as the kinds of promotion.
MOST_CODES = 8
CONSTANT = "it is the same on all of a product's rows"


@dataclass(frozen=True, eq=False)
class Variable:
    """A column's numbers or labels: those of the `past` observations, and the `planned` one of each product."""

    past: NDArray[Any]
    planned: NDArray[Any]

    @property
    def has_labels(self) -> bool:
        return bool(self.past.dtype == object)


@dataclass(frozen=True, eq=False)
class Context:
    """`past` and `planned` are the standardised features of the `variables`, for the observations and the products.

    Attributes:
        current: The observation that holds each product's current price.
        used: The columns that explain demand, with those that tell the time.
        ignored: The columns that were left out, and why.
    """

    variables: dict[str, Variable]
    past: Floats
    planned: Floats
    current: Ints
    used: list[str]
    ignored: dict[str, str]


def read_context(
    table: Table, periods: Periods, others: list[str], named: Sequence[str] | None, given: Mapping[str, Table]
) -> Context:
    """By default all `others` are context. The plan is for each product's latest values, but for those `given`."""
    clock = periods.calendar.columns if periods.calendar else ()
    chosen = others if named is None else list(dict.fromkeys(map(table.find, named)))
    for column in (*chosen, *given):
        if column not in clock and (column not in others or column not in chosen):
            raise emlopt.InputError(f"The column {column!r} is not among the context. Name another column.")
    current, leaks = _current(table, periods, given), Leaks(periods)
    variables, ignored = {}, {}
    for column in (column for column in chosen if column not in clock):
        by_row = _values(table, column)
        values, is_wanted = by_row[periods.row], named is not None or column in given
        if reason := _reason_to_ignore(table, column, by_row, periods, leaks, is_wanted):
            if column in given:
                raise emlopt.InputError(
                    f"The column {column!r} is no context, since {reason}. Do not set it with --at."
                )
            ignored[column] = reason
            continue
        planned = (
            _given_value(given[column], column, values).repeat(len(current)) if column in given else values[current]
        )
        variables[column] = Variable(values, planned)
    blocks = [_features(variable, column == periods.series) for column, variable in variables.items()]
    features = _standardised(np.hstack([np.empty((len(periods) + len(current), 0)), *blocks]), periods.product)
    return Context(
        variables, features[: len(periods)], features[len(periods) :], current, [*clock, *variables], ignored
    )


def _current(table: Table, periods: Periods, given: Mapping[str, Table]) -> Ints:
    """Each product's latest observation: of the series that the plan is for, if it has several."""
    current = periods.latest
    if periods.series is not None and periods.series in given:
        values = _values(table, periods.series)[periods.row]
        matching = np.flatnonzero(values == _given_value(given[periods.series], periods.series, values)[0])
        current[periods.product[matching]] = matching
    return current


def _values(table: Table, column: str) -> NDArray[Any]:
    if table.kind(column) == "number":
        return table.numbers(column, optional=True)
    return np.array(table.text(column), dtype=object)


def _given_value(given: Table, column: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype != object:
        return given.numbers(column)
    labels = {label_key(label): label for label in values.tolist()}
    if label_key(label := given.text(column)[0] if len(given) else "") not in labels:
        raise emlopt.InputError(
            f"The column {column!r} never holds {label!r}. Plan for one of {list(labels.values())[:20]}."
        )
    return np.array([labels[label_key(label)]], dtype=object)


def _reason_to_ignore(
    table: Table, column: str, by_row: NDArray[Any], periods: Periods, leaks: Leaks, is_wanted: bool
) -> str | None:
    values, has_labels = by_row[periods.row], by_row.dtype == object
    if not has_labels and np.isnan(values).all():
        return "it is empty"
    if not is_wanted:
        if periods.is_log and _differs(values[periods.owner], by_row).mean() > 0.1:
            return "it differs between the sales of a day"
        if not _differs(values, values[periods.latest][periods.product]).any():
            return CONSTANT
        if table.kind(column) == "date":
            return "another column holds the dates of the sales"
        if periods.calendar and periods.calendar.kind == "dates" and unit_of_time(column):
            return "it repeats the date"
    if has_labels:
        is_id = not is_wanted and len(set(values.tolist())) > max(len(values) / 4, 12)
        return "it has a new value on most rows" if is_id else None
    return leaks.certain(values) or (None if is_wanted or column == periods.series else leaks.likely(column, values))


def _differs(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """Two missing numbers count as equal."""
    return np.asarray((first != second) & ((first == first) | (second == second)), dtype=bool)


def _features(variable: Variable, is_series: bool) -> Floats:
    """A line for each observation, and then for each product. A missing number is NaN."""
    values = np.concatenate([variable.past, variable.planned])
    if variable.has_labels or is_series:
        common = [label for label, _ in Counter(variable.past.tolist()).most_common(MOST_LABELS + 1)]
        return np.array([values == label for label in sorted(common[1:])], dtype=float).reshape(-1, len(values)).T
    codes = np.unique(variable.past[~np.isnan(variable.past)])
    may_be_codes = len(codes) <= min(MOST_CODES, len(variable.past) / 10) and not (codes % 1).any()
    # The line through the first and the last code is the number itself.
    indicators = values[:, None] == codes[1 : -1 if may_be_codes else 1]
    # Demand tends to go with a power of such a size, as it does with the footfall or a competitor's price.
    if np.nanmin(values) > 0 and np.nanmax(variable.past) > 3 * np.nanmin(variable.past):
        values = np.log(values)
    return np.column_stack([values, np.isnan(values), indicators])


def _standardised(features: Floats, product: Ints) -> Floats:
    """Around each product's own mean, which also stands in for a missing value. Those that never vary are dropped."""
    owner, past = np.concatenate([product, np.arange(product.max() + 1)]), slice(len(product))
    columns = []
    for values in features.T:
        known = ~np.isnan(values[past])
        means = np.bincount(product, np.nan_to_num(values[past])) / np.maximum(np.bincount(product, known), 1)
        centred = np.nan_to_num(values - means[owner])
        if (spread := centred[past].std()) > 1e-9 * np.abs(means).max():
            columns.append(centred / spread)
    return np.array(columns).reshape(-1, len(owner)).T
