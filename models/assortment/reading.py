"""Tables of items and of history -> ids, numbers and features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import emlopt
from emlopt.models.assortment.learning import History
from emlopt.models.tables import Table
from emlopt.models.tables.dialect import plain
from emlopt.solvers.arrays import Floats

FEWEST_ITEMS = 30
# A label needs this many lines in the history to be a feature.
FEWEST_LINES, MOST_LABELS = 3, 100
OWN_COLUMNS = ("item", "revenue", "satisfaction")
SCALES = (1.0, 10.0, 100.0, np.inf)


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
    past.require_no_totals()
    item = np.unique(past.filled("item"), return_inverse=True)[1] if past.has("item") else np.arange(len(past))
    if (count := len(np.unique(item))) < FEWEST_ITEMS:
        raise emlopt.InputError(f"{past.name} has {count} items, too few to learn from. Give at least {FEWEST_ITEMS}.")
    satisfaction = read_satisfaction(past, min_satisfaction)
    columns = [column for column in items.columns if past.has(column)] if columns is None else columns
    blocks = {
        items.find(column): _encoded(past, items, column, satisfaction)
        for column in columns
        if plain(column) not in OWN_COLUMNS
    }
    blocks = {column: block for column, block in blocks.items() if block.size}
    if not blocks:
        raise emlopt.InputError(
            f"{past.name} shares no usable feature with the items. Give both tables columns such as price or brand."
        )
    known, features = np.split(np.hstack(list(blocks.values())), [len(past)])
    starts = np.cumsum([0, *(block.shape[1] for block in blocks.values())]).tolist()
    history = History(known, past.numbers("revenue"), satisfaction, item)
    return Described(history, features, dict(zip(blocks, starts, strict=False)))


def _encoded(past: Table, items: Table, column: str, satisfaction: Floats) -> Floats:
    """The lines of the history, and then those of the items. Rare labels count as one."""
    if (kind := past.kind(column)) == "number":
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
