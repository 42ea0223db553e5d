"""Keeping a Predictor's inputs near its training data, and telling when a solution is not."""

from collections.abc import Hashable
from numbers import Integral, Real
from typing import Any

import numpy as np
from pyomo.core import Binary, Block, ConstraintList, UnitInterval, VarList, quicksum

from emlopt.importers.source import as_label
from emlopt.importers.trained import TrainedModel
from emlopt.modeling.expressions import evaluate
from emlopt.modeling.predictor.arguments import in_model_order, is_table
from emlopt.modeling.predictor.entries import Entry, FlatRow
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError
from emlopt.solvers.numerics.hull import Hull

DEFAULT_CLUSTERS = 8
MOST_FACETS = 300
# As a share of a column's range.
OUTSIDE = 1e-5

# A row's constant labels, by column, and its inputs that are missing.
Kind = tuple[tuple[tuple[int, Hashable], ...], tuple[int, ...]]


def cluster_count(within: object) -> int:
    """1 for the hull, and 0 for the box."""
    names = {"box": 0, "hull": 1, "clusters": DEFAULT_CLUSTERS}
    if isinstance(within, Integral) and not isinstance(within, bool) and int(within) >= 1:
        return int(within)
    if isinstance(within, str) and within in names:
        return names[within]
    raise InputError(
        f"within is {within!r}. Give the training data, 'box', 'hull', 'clusters' or a number of clusters."
    )


class TrainingData:
    """The numeric columns, scaled to [0, 1]. A row with constant labels is compared with the lines that have them."""

    def __init__(self, columns: list[Any], trained: TrainedModel, idle: frozenset[int]) -> None:
        """The `idle` columns limit nothing."""
        self._categories = trained.one_hot_places()
        self._labels = {
            c.column: np.array([as_label(v) for v in columns[c.column]], object) for c, _ in self._categories
        }
        read = trained.scored.reads()
        kept: dict[int, Floats] = {}
        for column in (i for i in range(trained.width) if i not in self._labels and i not in idle):
            try:
                values = np.asarray(columns[column], dtype=float)
            except (TypeError, ValueError) as error:
                if not read[column]:
                    continue
                raise InputError(
                    f"Column {column} of the training data is not numeric: {error}. "
                    f"Give the table that {trained.name} was fitted on."
                ) from None
            if read[column] or not (np.isinf(values).any() or np.isnan(values).all()):
                kept[column] = values
        self.numeric = np.array(list(kept), dtype=np.int64)
        numbers = np.array(list(kept.values()), dtype=float).reshape(len(kept), len(columns[0])).T
        if np.isinf(numbers).any() or np.isnan(numbers).all(axis=0).any() or not len(numbers):
            raise InputError(
                f"The training data of {trained.name} has an infinite value or an empty column. Remove it."
            )
        self.origin = np.nanmin(numbers, axis=0)
        span = np.nanmax(numbers, axis=0) - self.origin
        self.unit = np.where(span > 0, span, np.maximum(np.abs(self.origin), 1.0))
        self._points = (numbers - self.origin) / self.unit
        self._hulls: dict[tuple[Kind, int], list[Hull]] = {}

    def _kind(self, row: FlatRow) -> Kind:
        labels = []
        for category, places in self._categories:
            one_hot = [row.entries[place] for place in places.tolist()]
            if all(type(entry) is float for entry in one_hot) and 1.0 in one_hot:
                labels.append((category.column, category.labels[one_hot.index(1.0)]))
        return tuple(labels), row.missing

    def _lines(self, kind: Kind) -> Floats:
        """With 0 in a missing input's column, which then limits nothing."""
        points = np.where(np.isin(self.numeric, kind[1]), 0.0, self._points)
        whole = ~np.isnan(points).any(axis=1)
        alike = np.all([whole, *(self._labels[column] == label for column, label in kind[0])], axis=0)
        return points[alike] if alike.any() else points[whole] if whole.any() else np.nan_to_num(points, nan=0.5)

    def hulls(self, row: FlatRow, count: int) -> list[Hull]:
        if (key := (self._kind(row), count)) not in self._hulls:
            points = self._lines(key[0])
            cluster = np.zeros(len(points), dtype=np.int64)
            if (count := min(count, len(np.unique(points, axis=0)))) > 1:
                from sklearn.cluster import KMeans

                cluster = KMeans(count, n_init=3, random_state=0).fit_predict(points)
            self._hulls[key] = [Hull(points[cluster == number]) for number in np.unique(cluster)]
        return self._hulls[key]

    def scaled(self, row: FlatRow) -> list[Entry]:
        parts = zip(self.numeric.tolist(), self.origin.tolist(), self.unit.tolist(), strict=True)
        return [
            0.0 if column in row.missing else (row.entries[column] - origin) / unit for column, origin, unit in parts
        ]

    def holds(self, row: FlatRow) -> bool:
        """Whether the row's present values are in the convex hull."""
        if not len(self.numeric):
            return True
        values = np.array([evaluate(row.entries[column]) for column in self.numeric.tolist()], dtype=float)
        point = (values - self.origin) / self.unit
        point[[column in row.missing for column in self.numeric.tolist()]] = 0.0
        return self.hulls(row, 1)[0].holds(point, OUTSIDE)

    def limits(self, rows: list[FlatRow], clusters: int) -> Block:
        """Constraints that keep the rows in the union of so many hulls, or with none in the box."""
        block = Block(concrete=True)
        block.weight, block.in_cluster, block.near = (
            VarList(domain=UnitInterval),
            VarList(domain=Binary),
            ConstraintList(),
        )
        for row in rows:
            entries = self.scaled(row)
            query = np.array([entry if isinstance(entry, Real) else np.nan for entry in entries], dtype=float)
            free = np.flatnonzero(np.isnan(query)).tolist()
            if free and clusters:
                _write_hulls(block, self.hulls(row, clusters), entries, query, free)
            elif free:
                points = self._lines(self._kind(row))
                for i in free:
                    block.near.add((float(points[:, i].min()), entries[i], float(points[:, i].max())))
        return block


def _write_hulls(block: Block, hulls: list[Hull], entries: list[Entry], query: Floats, free: list[int]) -> None:
    """Constants that no hull holds count as the nearest that one does, so that the decisions are still limited."""
    distances, nearest = zip(*(hull.nearest(query) for hull in hulls), strict=True)
    reached = [
        (hull, point)
        for hull, point, far in zip(hulls, nearest, distances, strict=True)
        if far <= min(distances) + 1e-9
    ]
    (hull, point), alone = reached[0], len(reached) == 1
    if alone and len(free) == 1:
        low, high = hull.extent(point, free[0])
        block.near.add((low, entries[free[0]], high))
        return
    if alone and hull.facets is not None and len(hull.facets) <= MOST_FACETS:
        for line in hull.facets[np.abs(hull.facets[:, free]).max(axis=1) > 1e-9]:
            room = 1e-9 - line[-1] - line[:-1] @ np.nan_to_num(point)
            block.near.add(quicksum(float(line[i]) * entries[i] for i in free) <= float(room))
        return
    chosen = [1.0] if alone else [block.in_cluster.add() for _ in reached]
    if not alone:
        block.near.add(sum(chosen) == 1)
    mixed: list[Any] = [0.0] * len(entries)
    for (hull, point), share in zip(reached, chosen, strict=True):
        weights = [block.weight.add() for _ in hull.points]
        block.near.add(quicksum(weights) == share)
        for i, column in enumerate(hull.points.T.tolist()):
            total = quicksum(x * weight for x, weight in zip(column, weights, strict=True))
            if i in free:
                mixed[i] += total
            elif np.ptp(column) > 0:
                block.near.add(total == float(point[i]) * share)
    for i in free:
        block.near.add(entries[i] == mixed[i])


def idle_columns(model: Any, trained: TrainedModel, rows: list[FlatRow]) -> frozenset[int]:
    """Those that a pipeline drops and that every row gives as a constant, such as an id. They are no features."""
    if not _drops_columns(model):
        return frozenset()
    unread = np.flatnonzero(~np.asarray(trained.scored.reads()[: trained.width])).tolist()
    return frozenset(column for column in unread if all(type(row.entries[column]) is float for row in rows))


def _drops_columns(model: Any) -> bool:
    inner = [step for _, step in getattr(model, "steps", ())] + list(getattr(model, "members", ()))
    if hasattr(model, "best_estimator_"):
        inner.append(model.best_estimator_)
    return any(how == "drop" for _, how, _ in getattr(model, "transformers_", ())) or any(map(_drops_columns, inner))


def columns_of(data: Any, trained: TrainedModel) -> list[Any]:
    """Copies of the columns, in the model's order."""
    if is_table(data):
        named = {str(name): [column.to_numpy(copy=True)] for name, column in data.items()}
        known = {name for name, _ in trained.input_names or ()}
        # Further columns, such as the target, do no harm where the model names its own.
        wanted = {name: column for name, column in named.items() if {name, name.replace(" ", "_")} & known}
        return in_model_order(wanted or named, trained, "the training data", True)
    table = np.asarray(data.detach() if hasattr(data, "detach") else data)
    if table.dtype.kind in "US":
        table = np.asarray(data, dtype=object)
    if not table.ndim or not table.size or table[0:1].size != trained.width:
        raise InputError(
            f"The training data has the shape {table.shape}, but {trained.name} takes {trained.width} inputs. "
            "Give one line for each observation, with the inputs alone."
        )
    return list(table.reshape(len(table), -1).T.copy())
