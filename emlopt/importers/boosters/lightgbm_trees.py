"""The trees of LightGBM's model text, with the decisions of its predictor."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emlopt.importers.boosters.boosting import zero_filled
from emlopt.importers.table import Lookup, Table
from emlopt.importers.trees import Tree, onnx_trees
from emlopt.solvers.arrays import Ints

# The predictor reads any value up to this size as 0.
_ZERO = float(np.float32(1e-35))
# The bits of a split's `decision_type`. The two above these say what counts as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING = 0, 1

Fields = dict[str, str]


def write_sums(table: Table, blocks: list[Fields], outputs: int, levels: Mapping[int, Lookup]) -> Table:
    """The raw scores. Trees take turns among the outputs."""
    trees = _trees(blocks, outputs, levels)
    columns = np.unique(field_numbers(blocks, "leaf_features"))
    terms = 1 + len(columns)
    trees = [_linear(t, b, columns) if "leaf_const" in b else t for t, b in zip(trees, blocks, strict=True)]
    sums = onnx_trees(table, trees, outputs * terms, levels=levels, blank=(-_ZERO, _ZERO))
    if not len(columns):
        return sums
    # The trees give each output's constant, then its slope in each column.
    positions = np.arange(outputs * terms).reshape(outputs, terms)
    slopes, features = sums.take(positions[:, 1:].ravel().tolist()), table.take(columns.tolist() * outputs)
    total = slopes.apply("Mul", zero_filled(features)).linear(np.repeat(np.eye(outputs), len(columns), axis=0))
    return total.apply("Add", sums.take(positions[:, 0].tolist()))


def field_numbers(blocks: list[Fields], key: str, dtype: type = np.int64) -> NDArray[Any]:
    text = " ".join([block.get(key, "") for block in blocks]).strip()
    return np.fromstring(text, dtype, sep=" ") if text else np.empty(0, dtype)


def _trees(blocks: list[Fields], outputs: int, levels: Mapping[int, Lookup]) -> list[Tree]:
    """Each has its splits first, then its leaves."""
    splits = field_numbers(blocks, "num_leaves") - 1
    inner = np.repeat(np.tile([True, False], len(blocks)), np.column_stack([splits, splits + 1]).ravel())

    def by_node(values: NDArray[Any], elsewhere: int = 0, where: NDArray[Any] = inner) -> NDArray[Any]:
        spread = np.full(len(inner), elsewhere, values.dtype)
        spread[where] = values
        return spread

    left, right = (
        by_node(np.where(child < 0, np.repeat(splits, splits) + ~child, child), -1)
        for child in (field_numbers(blocks, "left_child"), field_numbers(blocks, "right_child"))
    )
    feature, decision = by_node(field_numbers(blocks, "split_feature")), by_node(field_numbers(blocks, "decision_type"))
    original = by_node(field_numbers(blocks, "threshold", float))
    values = by_node(field_numbers(blocks, "leaf_value", float), where=~inner)[:, None]
    categorical, missing = (decision & _CATEGORICAL) > 0, decision >> 2
    threshold = np.where(np.abs(original) > _ZERO, original, np.where(original < 0, np.nextafter(-_ZERO, -1), _ZERO))
    missing_left = ~categorical & np.where(missing == _NOTHING_MISSING, original >= 0, (decision & _DEFAULT_LEFT) > 0)
    zero_missing = ~categorical & (missing == _ZERO_MISSING)

    trees, start = [], 0
    for number, (block, stop) in enumerate(zip(blocks, np.cumsum(2 * splits + 1).tolist(), strict=True)):
        own, start = slice(start, stop), stop
        members = _members(block, np.flatnonzero(categorical[own]), feature[own], original[own], levels)
        arrays = feature[own], threshold[own], left[own], right[own], missing_left[own], values[own]
        trees.append(Tree(*arrays, [number % outputs], members, zero_missing[own]))
    return trees


def _members(
    block: Fields, nodes: Ints, feature: Ints, bitset: NDArray[Any], levels: Mapping[int, Lookup]
) -> dict[int, set[Hashable]]:
    if not len(nodes):
        return {}
    bounds, words = field_numbers([block], "cat_boundaries"), field_numbers([block], "cat_threshold").astype("<u4")
    members: dict[int, set[Hashable]] = {}
    for node in nodes.tolist():
        own = words[bounds[int(bitset[node])] : bounds[int(bitset[node]) + 1]]
        codes = set(np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little")).tolist())
        members[node] = {v for v in levels[feature[node]].values if isinstance(v, float) and int(v) in codes}
    return members


def _linear(tree: Tree, block: Fields, columns: Ints) -> Tree:
    """A leaf is linear only if all of its features are present, so a split asks that of each in turn."""
    counts, features = field_numbers([block], "num_features"), field_numbers([block], "leaf_features")
    size, leaves, terms = len(tree.left), len(counts), 1 + len(columns)
    # After the tree's own nodes come the added splits, then a linear leaf for each of its leaves.
    owner, first_leaf, first_linear = np.repeat(np.arange(leaves), counts), size - leaves, size + len(features)
    last = np.diff(owner, append=leaves) > 0
    present = np.where(last, first_linear + owner, size + 1 + np.arange(len(features)))
    entry = np.where(counts > 0, size + np.cumsum(counts) - counts, first_linear + np.arange(leaves))
    redirected = np.concatenate([np.arange(first_leaf), entry, [-1]])
    values = np.zeros((first_linear + leaves, terms))
    values[:size, :1], values[first_linear:, 0] = tree.values, field_numbers([block], "leaf_const", float)
    values[first_linear + owner, 1 + np.searchsorted(columns, features)] = field_numbers([block], "leaf_coeff", float)
    if size == 1:
        values[0] = values[first_linear]
    unflagged, none = np.zeros(len(features) + leaves, bool), np.full(leaves, -1)
    return replace(
        tree,
        feature=np.concatenate([tree.feature, features, none]),
        threshold=np.append(tree.threshold, np.full(len(unflagged), np.inf)),
        left=np.concatenate([redirected[tree.left], present, none]),
        right=np.concatenate([redirected[tree.right], first_leaf + owner, none]),
        missing_left=np.append(tree.missing_left, unflagged),
        values=values,
        targets=range(tree.targets[0] * terms, (tree.targets[0] + 1) * terms),
        blank_is_missing=np.append(np.broadcast_to(tree.blank_is_missing, size), unflagged),
    )
