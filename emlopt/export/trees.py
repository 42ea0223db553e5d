"""Writing any library's trees as one ONNX node, in float64."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import numpy_helper

from emlopt.export.table import Lookup, Table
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


def write_trees(
    table: Table,
    trees: Sequence[Tree],
    outputs: int,
    *,
    strict: bool = False,
    float32: bool = False,
    levels: Mapping[int, Lookup] | None = None,
) -> Table:
    """The sums of the trees' leaves.

    Args:
        strict: A value goes left if it is below the threshold, not if it is at most that.
        float32: The library casts its input to float32 before it compares.
        levels: `table.levels` of each column that a node of `members` splits on.
    """
    writer, sizes = table.writer, [len(tree.left) for tree in trees]
    starts = np.cumsum([0, *sizes])
    tree_ids = np.repeat(np.arange(len(trees)), sizes)
    node_ids = np.arange(starts[-1]) - starts[tree_ids]
    feature, threshold, left, right, missing_left = (
        np.concatenate([getattr(tree, name) for tree in trees]).astype(kind)
        for name, kind in (("feature", int), ("threshold", float), ("left", int), ("right", int), ("missing_left", int))
    )
    members = {
        start + node: own for tree, start in zip(trees, starts, strict=False) for node, own in tree.members.items()
    }
    tensor = _with_categorical_splits(table, feature, threshold, missing_left, left >= 0, members, levels or {}).tensor
    if float32:
        tensor = writer.node("Cast", tensor, to=1)

    entries = []
    for number, tree in enumerate(trees):
        leaf, k = np.nonzero(np.where((tree.left < 0)[:, None], tree.values, 0.0))
        entries.append((np.full(len(leaf), number), leaf, np.asarray(tree.targets)[k], tree.values[leaf, k]))
    leaf_trees, leaves, targets, weights = map(np.concatenate, zip(*entries, strict=True))
    modes = np.array([b"BRANCH_LT" if strict else b"BRANCH_LEQ", b"LEAF"], dtype=object)[(left < 0).astype(int)]
    sums = writer.node(
        "TreeEnsembleRegressor",
        tensor,
        domain="ai.onnx.ml",
        n_targets=outputs,
        nodes_treeids=tree_ids,
        nodes_nodeids=node_ids,
        nodes_featureids=np.where(left < 0, 0, feature),
        nodes_modes=modes,
        nodes_values_as_tensor=numpy_helper.from_array(np.where(left < 0, 0.0, threshold)),
        nodes_truenodeids=np.maximum(left, 0),
        nodes_falsenodeids=np.where(left < 0, 0, right),
        nodes_missing_value_tracks_true=missing_left,
        target_treeids=leaf_trees,
        target_nodeids=leaves,
        target_ids=targets,
        target_weights_as_tensor=numpy_helper.from_array(weights.astype(np.float64)),
    )
    return table.computed(sums, outputs)


def _with_categorical_splits(
    table: Table,
    feature: Ints,
    threshold: Floats,
    missing_left: Ints,
    inner: Bools,
    members: Mapping[int, Collection[Hashable]],
    levels: Mapping[int, Lookup],
) -> Table:
    """Add a 0/1 column for each way in which a split parts a category's labels, and point the splits at those."""
    partings: dict[Lookup, dict[tuple[bool, ...], list[int]]] = {}
    # A number that is looked up may be a missing one, which its tensor cannot show.
    gappy = {i: o for i, o in enumerate(table.origins) if isinstance(o, Lookup) and None in o.values}
    for node in {*members, *np.flatnonzero(inner & np.isin(feature, list(gappy))).tolist()}:
        lookup = levels[feature[node]] if node in members else gappy[feature[node]]
        own = members.get(node)
        if own is None:
            own = {value for value in lookup.values if isinstance(value, float | int) and value <= threshold[node]}
        goes_right = tuple(not (missing_left[node] if value is None else value in own) for value in lookup.values)
        partings.setdefault(lookup, {}).setdefault(goes_right, []).append(node)
    parts, width = [table], table.width
    for lookup, nodes_of in partings.items():
        parts.append(table.looked_up(lookup, np.array(list(nodes_of)).T))
        for nodes in nodes_of.values():
            feature[nodes], threshold[nodes], width = width, 0.5, width + 1
    return Table.beside(parts) if partings else table
