"""Writing any library's trees as one ONNX node, in float64."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto, numpy_helper

from emlopt.graph.trail import ROUND_TO_FLOAT32, last_at_most
from emlopt.importers.table import Lookup, Table
from emlopt.solvers.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Tree:
    """One entry for each node, with the root first. A leaf has a negative `left`."""

    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Bools
    # (nodes, k): what a leaf adds to each of the k `targets`.
    values: Floats
    targets: Sequence[int]
    # For each node that splits on a category: the values of its column that go left. A missing one follows the flag.
    members: Mapping[int, Collection[Hashable]] = field(default_factory=dict)
    # The nodes at which a value in the `blank` range of `onnx_trees` counts as missing.
    blank_is_missing: Bools | bool = False


@dataclass(frozen=True, eq=False)
class _Splits:
    """Of all trees, one after the other. A split is moved to an added 0/1 column by editing it in place."""

    feature: Ints
    # In float64, so that a value goes left if it is at most this, after any cast.
    threshold: Floats
    missing_left: Bools
    inner: Bools
    members: Mapping[int, Collection[Hashable]]
    blank_is_missing: Bools

    def distinct(self, nodes: Ints) -> tuple[Ints, Ints]:
        """One of the nodes for each different split among them, and which of those each node is."""
        keys = 2 * self.feature[nodes] + self.missing_left[nodes] + 1j * self.threshold[nodes].clip(-1e308, 1e308)
        _, first, which = np.unique(keys + 0.5 * self.blank_is_missing[nodes], return_index=True, return_inverse=True)
        return nodes[first], which

    def move(self, nodes: Ints, columns: Ints | int) -> None:
        self.feature[nodes], self.threshold[nodes], self.blank_is_missing[nodes] = columns, 0.5, False


def onnx_trees(
    table: Table,
    trees: Sequence[Tree],
    outputs: int,
    *,
    strict: bool = False,
    float32: bool = False,
    levels: Mapping[int, Lookup] | None = None,
    blank: tuple[float, float] | None = None,
) -> Table:
    """The sums of the trees' leaves.

    Args:
        strict: A value goes left if it is below the threshold, not if it is at most that.
        float32: The library casts its input to float32 before it compares.
        levels: `table.levels` of each column that a node of `members` splits on.
        blank: The least and greatest value that stand for a missing one. No threshold may part them.
    """
    writer, sizes = table.writer, [len(tree.left) for tree in trees]
    starts = np.cumsum([0, *sizes])
    tree_ids = np.repeat(np.arange(len(trees)), sizes)
    node_ids = np.arange(starts[-1]) - starts[tree_ids]
    feature, threshold, left, right, missing_left = (
        np.concatenate([getattr(tree, name) for tree in trees]).astype(kind)
        for name, kind in (
            ("feature", int),
            ("threshold", float),
            ("left", int),
            ("right", int),
            ("missing_left", bool),
        )
    )
    inner, blanked, members = left >= 0, np.zeros(len(left), bool), {}
    for tree, start in zip(trees, starts.tolist(), strict=False):
        blanked[start : start + len(tree.left)] = blank is not None and tree.blank_is_missing
        members.update({start + node: own for node, own in tree.members.items()})
    if strict:
        threshold = np.nextafter(threshold, -np.inf)
    splits = _Splits(
        np.where(inner, feature, 0), np.where(inner, threshold, 0.0), missing_left, inner, members, blanked
    )
    table = _with_categorical_splits(table, splits, levels or {}, float32, blank or (np.nan, np.nan))
    if blank is not None:
        table = _with_blank_splits(table, splits, float32, *blank)

    leaves, targets, weights = _leaf_entries(trees, ~inner, tree_ids)
    sums = writer.node(
        "TreeEnsembleRegressor",
        writer.node("Cast", table.tensor, to=TensorProto.FLOAT) if float32 else table.tensor,
        domain="ai.onnx.ml",
        n_targets=outputs,
        nodes_treeids=tree_ids,
        nodes_nodeids=node_ids,
        nodes_featureids=splits.feature,
        nodes_modes=np.array([b"LEAF", b"BRANCH_LEQ"], dtype=object)[inner.astype(int)],
        nodes_values_as_tensor=numpy_helper.from_array(splits.threshold),
        nodes_truenodeids=np.where(inner, left, 0),
        nodes_falsenodeids=np.where(inner, right, 0),
        nodes_missing_value_tracks_true=missing_left.astype(int),
        target_treeids=tree_ids[leaves],
        target_nodeids=node_ids[leaves],
        target_ids=targets,
        target_weights_as_tensor=numpy_helper.from_array(weights),
    )
    return table.computed(sums, outputs)


def _leaf_entries(trees: Sequence[Tree], is_leaf: Bools, tree_ids: Ints) -> tuple[Ints, Ints, Floats]:
    """The node, target and weight of all that a leaf adds."""
    counts = np.array([len(tree.targets) for tree in trees])
    values = np.concatenate([tree.values.ravel() for tree in trees]).astype(np.float64)
    widths = counts[tree_ids]
    (kept,) = np.nonzero(np.repeat(is_leaf, widths) & (values != 0))
    nodes = np.repeat(np.arange(len(widths)), widths)[kept]
    places = (np.cumsum(counts) - counts)[tree_ids[nodes]] + kept - (np.cumsum(widths) - widths)[nodes]
    return nodes, np.array([target for tree in trees for target in tree.targets])[places], values[kept]


def _with_categorical_splits(
    table: Table, splits: _Splits, levels: Mapping[int, Lookup], float32: bool, blank: tuple[float, float]
) -> Table:
    """Add a 0/1 column for each way in which a split parts a category's labels, and move the splits to those.

    That includes a split on a number that is looked up: its tensor cannot show a missing value, and a threshold
    may lie closer to a value than any solver can tell.
    """
    lookups = {i: origin for i, origin in enumerate(table.origins) if isinstance(origin, Lookup)}
    by_threshold = splits.inner & np.isin(splits.feature, list(lookups))
    by_threshold[list(splits.members)] = False
    nodes = np.flatnonzero(by_threshold)
    examples, which = splits.distinct(nodes)
    partings: dict[Lookup, dict[tuple[bool, ...], list[int]]] = {}

    def part(lookup: Lookup, node: int, goes_left: Iterable[bool], alike: list[int]) -> None:
        low, high = blank if splits.blank_is_missing[node] else (np.nan, np.nan)
        default = bool(splits.missing_left[node])
        goes_right = tuple(
            not (default if value is None or (isinstance(value, float | int) and low <= value <= high) else left)
            for value, left in zip(lookup.values, goes_left, strict=True)
        )
        partings.setdefault(lookup, {}).setdefault(goes_right, []).extend(alike)

    for node, own in splits.members.items():
        lookup = levels[splits.feature[node]]
        part(lookup, node, [value in own for value in lookup.values], [node])
    for number, node in enumerate(examples.tolist()):
        lookup = lookups[splits.feature[node]]
        values = np.array(lookup.values, dtype=np.float32 if float32 else float).astype(float)
        part(lookup, node, (values <= splits.threshold[node]).tolist(), nodes[which == number].tolist())

    parts, width = [table], table.width
    for lookup, nodes_of in partings.items():
        parts.append(table.looked_up(lookup, np.array(list(nodes_of)).T))
        for alike in nodes_of.values():
            splits.move(np.array(alike), width)
            width += 1
    return Table.beside(parts) if partings else table


def _with_blank_splits(table: Table, splits: _Splits, float32: bool, low: float, high: float) -> Table:
    """Add a 0/1 column, from a small tree, for each split that sends the blank range against its threshold.

    To test for the range within the trees would double both subtrees of each such split.
    """
    nodes = np.flatnonzero(splits.inner & splits.blank_is_missing & ((high <= splits.threshold) != splits.missing_left))
    if not len(nodes):
        return table
    examples, which = splits.distinct(nodes)
    threshold = splits.threshold[examples]
    if float32 and table.sparse:
        # Zeros are left out before the cast, so a value that only rounds to 0 is present.
        cast = np.array([[[ROUND_TO_FLOAT32, 0.0]]])
        threshold, float32 = last_at_most(cast, np.zeros(len(examples), np.int64), threshold), False
    # Node 0 has the threshold. On the range's side of it, nodes 1 and 2 single the range out as leaf 4.
    sides, trees = np.array([[1, 5, 4, -1, -1, -1], [3, 2, 5, -1, -1, -1]]), []
    for number, node in enumerate(examples):
        default = bool(splits.missing_left[node])
        left, right = sides.copy()
        if default:
            left[0], right[0] = right[0], left[0]
        thresholds = np.array([threshold[number], np.nextafter(low, -np.inf), high, 0, 0, 0])
        goes_right = np.array([[0, 0, 0, not default, not default, default]], dtype=float).T
        trees.append(
            Tree(np.full(6, splits.feature[node]), thresholds, left, right, np.full(6, default), goes_right, [number])
        )
    splits.move(nodes, table.width + which)
    return Table.beside([table, onnx_trees(table, trees, len(trees), float32=float32)])
