"""Margins that turn the strict inequalities of tree splits into ones that a MILP solver can keep.

A solver may pass a bound by its feasibility tolerance, and so land on the wrong side of a threshold. Where nobody
moves the solution into its cell afterwards, each side of a split keeps a margin from the threshold. A margin stops
short of the next threshold, so that it closes no cell.
"""

from typing import NamedTuple

import numpy as np

from emlopt import tolerances
from emlopt.solvers.arrays import Floats, Ints, run_starts
from emlopt.solvers.program.builder import Builder, Names
from emlopt.solvers.program.linear import Linear

# The sorted values of columns that take only these. A margin stops at them.
Levels = dict[int, list[float]]


class Margins(NamedTuple):
    # Of the column's range.
    share: float
    levels: Levels
    # The sorted thresholds that other encodings have on a column. A margin stops halfway to them.
    neighbours: dict[int, Floats]


class Splits(NamedTuple):
    """Sorted by column and threshold: where the left side ends and the right side starts, and the column's bounds."""

    column: Ints
    below: Floats
    above: Floats
    low: Floats
    high: Floats


class Anchors(NamedTuple):
    """The splits that are right beside an `exact` value, with their binaries and their indices."""

    exact: Floats
    splits: Splits
    is_left: Linear
    names: Ints


def with_margins(
    builder: Builder, splits: Splits, is_left: Linear, margins: Margins, names: Ints
) -> tuple[Splits, Anchors]:
    """The sides for the rows of `splits`, each its margin away from its threshold.

    The caller writes those rows, and then hands the anchors to `hold_at`.
    """
    column, below, above, low, high = splits
    share, levels, neighbours = margins
    first = run_starts(column)
    # The two sides of a split on an integer are a whole unit apart, and need no margin.
    is_real = above - below < 0.5
    wanted = np.where(is_real, np.maximum(share * (high - low), tolerances.LEAST_SPLIT_MARGIN), 0.0)
    distinct = np.flatnonzero(first | (below != np.roll(below, 1)))
    distinct_split = np.searchsorted(distinct, np.arange(len(below)), side="right") - 1
    before = np.where(first[distinct], low[distinct], np.roll(above[distinct], 1))[distinct_split]
    after = np.where(np.roll(first[distinct], -1), high[distinct], np.roll(below[distinct], -1))[distinct_split]
    left = np.minimum(wanted, (below - before) / 2)
    right = np.minimum(wanted, (after - above) / 2)
    sliver = tolerances.THIN_CELL_TOLERANCE * np.maximum(np.abs(low), np.abs(high))
    for shared, thresholds in neighbours.items():
        at = column == shared
        padded = np.concatenate([[-np.inf], thresholds, [np.inf]])
        earlier = np.searchsorted(padded, below[at] - sliver[at])
        later = np.searchsorted(padded, below[at] + sliver[at])
        left[at] = np.minimum(left[at], (below[at] - padded[earlier - 1]) / 2)
        right[at] = np.minimum(right[at], (padded[later] - below[at]) / 2)
    for listed, values in levels.items():
        at = column == listed
        padded = np.array([-np.inf, *values, np.inf])
        past = np.searchsorted(padded, below[at], side="right")
        left[at] = np.minimum(wanted[at], below[at] - padded[past - 1])
        right[at] = np.minimum(wanted[at], padded[past] - above[at])
    is_real &= ~np.isin(column, list(levels))

    # Zero and the bounds are values that a solver returns exactly, so they need no margin. LightGBM splits at 1e-35.
    exact = np.where(below - low <= sliver, low, np.where(high - below <= sliver, high, 0.0))
    anchored = is_real & (np.abs(exact - below) <= sliver) & (low <= exact) & (exact <= high)
    on_left = anchored & (exact <= below)
    on_right = anchored & (exact > below)
    anchors = Anchors(
        exact[anchored], Splits._make(side[anchored] for side in splits), is_left[anchored], names[anchored]
    )
    # `hold_at` holds the column there. The sums over all splits would round, so they get slack.
    left = np.where(on_left, -wanted / 2, left)
    right = np.where(on_right, -wanted / 2, right)
    at_low = np.isin(column, column[anchored & (exact == low)])
    at_high = np.isin(column, column[anchored & (exact == high)])
    width = high - low
    low = low - at_low * share * width
    high = high + at_high * share * width

    following = np.minimum(np.arange(len(column)) + 1, len(column) - 1)
    is_inner = ~np.roll(first, -1) & (below[following] > below)
    lost = is_inner & is_real & (after - above <= sliver) & ~(on_right | on_left[following])
    if lost.any():
        builder.at_most(is_left[following[lost]], is_left[lost], Names("between_close_splits", names[lost]))
    return Splits(column, below - left, above + right, low, high), anchors


def hold_at(builder: Builder, anchors: Anchors) -> None:
    """On the side of each split that holds its exact value, keep the column from passing that value at all.

    In all rows so far, the column becomes that value plus a rise less a fall, each of which is zero with a binary of
    its own. Rows with a constant, such as `x <= 1 - z`, come out of HiGHS's presolve with a rounding error, which
    would cross the split.
    """
    exact, splits, is_left, names = anchors
    _, first, owner = np.unique(splits.column + 1j * exact, return_index=True, return_inverse=True)
    anchor_names = Names("from_exact", names[first])
    on_left = exact <= splits.below
    rise = builder.add_fractions(len(first), anchor_names.called("rise"))
    fall = builder.add_fractions(len(first), anchor_names.called("fall"))
    value = Linear.fixed(exact[first]) + rise * (splits.high - exact)[first] - fall * (exact - splits.low)[first]
    is_right = builder.add_binaries(np.full(on_left.sum(), np.nan), Names("is_right", names[on_left]))
    columns, once = np.unique(splits.column[first], return_index=True)
    complements = Linear.fixed(np.ones(len(is_right))) - is_right
    builder.substitute(np.append(columns, is_left[on_left].matrix.indices), Linear.stacked([value[once], complements]))
    builder.equate(Linear.of(splits.column[first]), value, anchor_names)
    builder.at_most(fall[owner[~on_left]], is_left[~on_left], Names("falls_if_left", names[~on_left]))
    builder.at_most(rise[owner[on_left]], is_right, Names("rises_if_right", names[on_left]))
