"""The ordered split binaries of Mišić (2020), "Optimization of Tree Ensembles", tied to continuous columns as in
Mistry and others (2021), "Mixed-integer convex nonlinear optimization with gradient-boosted trees embedded".

All trees that split the same column share its binaries.

Sorted by threshold, a column `x` in `[L, U]` has binaries `z[k] = 1` for `x <= t[k]`. With `t+` the first value
past `t` that the column can take:

    z[k] <= z[k + 1]
    x <= U - sum (t[k + 1] - t[k]) z[k]            where t[K + 1] = U
    x >= t+[K] - sum (t+[k] - t+[k - 1]) z[k]      where t+[0] = L
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from emlopt import tolerances
from emlopt.encode.margins import Margins, Splits, hold_at, with_margins
from emlopt.solvers.arrays import Bools, Floats, Ints, run_starts
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds
from emlopt.solvers.program.builder import Builder, Names
from emlopt.solvers.program.linear import Linear


@dataclass(frozen=True, eq=False)
class Thresholds:
    column: Ints
    # The last value on the left and the first on the right.
    below: Floats
    above: Floats
    binary: Ints
    names: Ints


@dataclass(eq=False)
class SplitBook:
    """Collects the splits of every graph in one program, and then ties them to their columns.

    `margins` keep a column away from each threshold, for solvers whose result is not repaired.
    """

    margins: Margins | None = None
    # The sides that a solution could not be moved onto, as (column, threshold, whether it is the right side).
    retreated: set[tuple[int, float, bool]] = field(default_factory=set)
    _parts: list[Thresholds] = field(default_factory=list)
    # For the columns that stand for computed features: a function from a solution to their tangents there.
    _features: list[tuple[Ints, Callable[[Floats], Linear]]] = field(default_factory=list)

    def clear(self) -> None:
        self._parts = []
        self._features = []

    def add(self, builder: Builder, column: Ints, below: Floats, above: Floats, names: Names) -> Linear:
        """A binary for each of these distinct splits."""
        known = builder.start[column]
        binaries = builder.add_binaries(np.where(np.isnan(known), np.nan, known <= below), names)
        self._parts.append(Thresholds(column, below, above, binaries.matrix.indices.astype(np.int64), names.indices))
        return binaries

    def thresholds(self) -> tuple[Ints, Floats]:
        """The column of each split that was written, and the last value on its left."""
        return (self._sorted.column, self._sorted.below) if self._parts else (np.zeros(0, np.int64), np.zeros(0))

    def add_features(self, columns: Ints, tangents: Callable[[Floats], Linear]) -> None:
        self._features.append((columns, tangents))

    def write(self, builder: Builder) -> None:
        if not self._parts:
            return
        column, below, above, binary, indices = (
            np.concatenate([getattr(part, name) for part in self._parts])
            for name in ("column", "below", "above", "binary", "names")
        )
        order = np.lexsort((below, column))
        column = column[order]
        below = below[order]
        above = above[order]
        binary = binary[order]
        indices = indices[order]
        self._sorted = Thresholds(column, below, above, binary, indices)
        first = run_starts(column)
        last = np.roll(first, -1)
        owner = np.cumsum(first) - 1
        low = builder.lower[column]
        high = builder.upper[column]
        rows = np.column_stack([indices[:, 0], np.arange(len(column))])
        z = Linear.of(binary)
        inner = np.flatnonzero(~last)
        same = below[inner] == below[inner + 1]
        builder.add_rows(
            z[inner] - z[inner + 1], np.where(same, 0.0, -np.inf), 0.0, Names("splits_in_order", rows[inner])
        )

        anchors = None
        if self.margins:
            splits = Splits(column, below, above, low, high)
            kept_clear, anchors = with_margins(builder, splits, z, self.margins, rows)
            _, below, above, low, high = kept_clear
        else:
            below, above = self._after_retreats(low, high)
        ends = np.where(last, high, np.roll(below, -1))
        starts = np.where(first, low, np.roll(above, 1))
        x = Linear.of(column[first])
        count = int(first.sum())
        falls = (z * (ends - below)).summed(owner, count)
        drops = (z * (above - starts)).summed(owner, count)
        builder.add_rows(x + falls, -np.inf, high[first], Names("left_of_splits", rows[first]))
        builder.add_rows(x + drops, above[last], np.inf, Names("right_of_splits", rows[first]))
        if anchors and len(anchors.exact):
            hold_at(builder, anchors)

    def _after_retreats(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        column = self._sorted.column
        below = self._sorted.below.copy()
        above = self._sorted.above.copy()
        size = np.maximum(np.minimum(high - low, np.maximum(np.abs(below), 1.0)), np.abs(below))
        for retreated_column, threshold, is_right in self.retreated:
            at = (column == retreated_column) & (self._sorted.below == threshold)
            (above if is_right else below)[at] += (
                tolerances.THRESHOLD_RETREAT_MARGIN if is_right else -tolerances.THRESHOLD_RETREAT_MARGIN
            ) * size[at]
        return below, above

    def threshold_bounds(self, x: Floats, host_size: int) -> list[ThresholdBounds]:
        """The cell that the binaries in `x` choose."""
        if not self._parts:
            return []
        splits = self._sorted
        left = x[splits.binary] > 0.5
        columns, owner = np.unique(splits.column, return_inverse=True)
        lower = np.full(len(columns), -np.inf)
        upper = np.full(len(columns), np.inf)
        passed = np.full(len(columns), -np.inf)
        np.maximum.at(lower, owner[~left], splits.above[~left])
        np.maximum.at(passed, owner[~left], splits.below[~left])
        np.minimum.at(upper, owner[left], splits.below[left])
        expressions = Linear.of(np.minimum(columns, host_size - 1)) * (columns < host_size)
        for feature_columns, tangents in self._features:
            used = np.isin(feature_columns, columns)
            expressions += tangents(x)[used].summed(np.searchsorted(columns, feature_columns[used]), len(columns))
        # A feature that is a step function itself has no tangent, and follows the threshold bounds of its steps.
        kept = abs(expressions.matrix) @ np.ones(expressions.matrix.shape[1]) > 0

        def retreat(under: Bools, over: Bools) -> bool:
            count = len(self.retreated)
            for broken, thresholds, right in ((under, passed, True), (over, upper, False)):
                pairs = zip(columns[kept][broken].tolist(), thresholds[kept][broken].tolist(), strict=True)
                self.retreated.update((column, threshold, right) for column, threshold in pairs)
            return len(self.retreated) > count

        return [ThresholdBounds(expressions[kept], lower[kept], upper[kept], retreat)]
