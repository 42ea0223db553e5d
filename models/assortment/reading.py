"""Tables of items and of history -> ids, numbers and features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import emlopt
from emlopt.models.assortment.learning import History
from emlopt.models.tables import Dialect, Table, read_table
from emlopt.models.tables.dialect import plain
from emlopt.models.tables.filters import Condition
from emlopt.models.tables.reading import require_mapping_used
from emlopt.solvers.arrays import Floats

FEWEST_ITEMS = 30
# A label needs this many lines in the history to be a feature.
FEWEST_LINES, MOST_LABELS = 3, 100
OWN_COLUMNS = ("item", "revenue", "satisfaction")
SCALES = (1.0, 10.0, 100.0, np.inf)


def read_items(source: Any, dialect: Dialect | None) -> Table:
    """Items that have their own revenue and satisfaction."""
    items = read_table(source, OWN_COLUMNS, dialect)
    require_mapping_used([items], [*OWN_COLUMNS, "space", "category"])
    return items.without_totals(["revenue"], ["item"])


def read_items_and_history(
    source: Any, history: Any, price: str | None, dialect: Dialect | None
) -> tuple[Table, Table]:
    """A condition chooses among the items if they have its column, and otherwise among the lines of the history."""
    conditions, dialect = dialect.where if dialect else (), replace(dialect or Dialect(), where=())
    items = read_table(source, ["item"], dialect)
    past = read_table(history, ["revenue", "satisfaction", *([price] if price else [])], dialect)
    require_mapping_used([items, past])
    on_past = [own for own in conditions if past.has(column := Condition.of(own).column) and not items.has(column)]
    items, past = items.where([own for own in conditions if own not in on_past]), past.where(on_past)
    return (
        items.without_totals([column for column in ("revenue", "space") if items.has(column)], ["item"]),
        past.without_totals(["revenue"], ["item"] if past.has("item") else []),
    )


def read_satisfaction(table: Table, min_satisfaction: float) -> Floats:
    """Its scale, up to 1, 10 or 100, must be that of the threshold."""
    values = table.numbers("satisfaction")
    top = SCALES[int(np.searchsorted(SCALES, min_satisfaction))]
    too_high = values > 1.5 * top
    # Among percentages, a fraction was meant as a share.
    fractions = (values > 0) & (values < 1) & (min_satisfaction > 10) & (values.min() >= 0)
    remedy = "Write the threshold as the column is written: 0.9 for cells such as 0.95 or 95%, and 90 for 95."
    if values.max() <= top / 10 < min_satisfaction and top > 1:
        raise emlopt.InputError(
            f"{table.name} has satisfactions up to {values.max():g}, so no item meets the threshold "
            f"{min_satisfaction:g}, which is on another scale. {remedy}"
        )
    # A threshold that lies among the values is on their scale, unless they are of two scales themselves.
    among = min_satisfaction <= 0 or (min_satisfaction >= 1 and values.min() <= min_satisfaction)
    for row in np.flatnonzero((too_high & (not among)) | fractions).tolist():
        raise table.error(row, "satisfaction", f"is on another scale than the threshold {min_satisfaction:g}", remedy)
    if values.max() < min_satisfaction:
        raise emlopt.InputError(
            f"No item meets the threshold {min_satisfaction:g}: the highest satisfaction in {table.name[0].lower()}"
            f"{table.name[1:]} is {values.max():g}. Lower the threshold."
        )
    return values


@dataclass(frozen=True, eq=False)
class Described:
    """The history and the items on offer, by the same features. `columns` has the first feature of each column."""

    history: History
    features: Floats
    columns: dict[str, int]


def read_features(items: Table, past: Table, min_satisfaction: float, columns: Sequence[str] | None) -> Described:
    """By default the features are all columns that the two tables share."""
    item = np.unique(past.filled("item"), return_inverse=True)[1] if past.has("item") else np.arange(len(past))
    if (count := len(np.unique(item))) < FEWEST_ITEMS:
        raise emlopt.InputError(f"{past.name} has {count} items, too few to learn from. Give at least {FEWEST_ITEMS}.")
    columns = [column for column in items.columns if past.has(column)] if columns is None else columns
    columns = [column for column in map(items.find, columns) if plain(column) not in OWN_COLUMNS]
    numbers, dates = (
        [column for column in columns if _kind(past, items, column) == kind] for kind in ("number", "date")
    )
    past.require_cells(["revenue", "satisfaction", *numbers], dates)
    items.require_cells(numbers, dates)
    satisfaction = read_satisfaction(past, min_satisfaction)
    blocks = {column: _encoded(past, items, column, satisfaction) for column in columns}
    blocks = {column: block for column, block in blocks.items() if block.size}
    if not blocks:
        raise emlopt.InputError(
            f"{past.name} shares no usable feature with the items. Give both tables columns such as price or brand."
        )
    known, features = np.split(np.hstack(list(blocks.values())), [len(past)])
    starts = np.cumsum([0, *(block.shape[1] for block in blocks.values())]).tolist()
    history = History(known, past.numbers("revenue"), satisfaction, item)
    return Described(history, features, dict(zip(blocks, starts, strict=False)))


def _kind(past: Table, items: Table, column: str) -> str:
    """Numbers in the history are a spreadsheet's serial dates if the items have dates."""
    return "date" if (past.kind(column), items.kind(column)) == ("number", "date") else past.kind(column)


def _encoded(past: Table, items: Table, column: str, satisfaction: Floats) -> Floats:
    """The lines of the history, and then those of the items. Rare labels count as one."""
    if (kind := _kind(past, items, column)) == "number":
        return np.append(past.numbers(column), items.numbers(column))[:, None]
    if kind == "date":
        return np.asarray(np.append(past.dates(column), items.dates(column)).astype(float)[:, None] / 86400)
    cells = [plain(cell) for table in (past, items) for cell in table.text(column)]
    common = Counter(cells[: len(past)]).most_common(MOST_LABELS)
    place = {label: position for position, (label, lines) in enumerate(common) if lines >= FEWEST_LINES}
    codes = np.array([place.get(cell, len(place)) for cell in cells])
    lines = np.bincount(codes[: len(past)])
    # Nothing vouches for a new label, so it counts as the least satisfying one.
    new = ~np.isin(cells, cells[: len(past)])
    codes[new] = (np.bincount(codes[: len(past)], satisfaction) / lines).argmin()
    return np.asarray(np.eye(len(lines), len(lines) * (len(lines) > 1))[codes])
