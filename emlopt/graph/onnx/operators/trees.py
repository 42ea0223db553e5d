"""Tree ensembles, in the two old operators and the new one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.forest import LEAF
from emlopt.graph.limits import RefusalError, checked_shape
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.onnx.operators.classifiers import NO_LABEL, class_count, transformed, with_opposite
from emlopt.graph.onnx.operators.movement import chosen, concatenated
from emlopt.graph.splits import Splits, between, cut_to, tree_sums
from emlopt.graph.tensor import Constant, Symbolic, Tensor, add, joined, missing_entries, scale, subtract, symbolic
from emlopt.solvers.arrays import Bools, Floats, Ints

# In the order of the new operator's codes.
_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(len(_MODES))
# onnxruntime cuts a float to a whole number before it looks in a set that has a larger or a negative member.
_LARGEST_EXACT_MEMBER = 30
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Trees as ONNX states them, with branches and leaves in one numbering."""

    roots: Ints
    mode: Ints
    feature: Ints
    value: Floats
    if_true: Ints
    if_false: Ints
    missing_is_true: Bools
    # (nodes, outputs)
    weights: csr_array
    # The sets of the MEMBER nodes, in their order, each ended by a NaN.
    members: Floats

    def __post_init__(self) -> None:
        lists = (self.mode, self.feature, self.value, self.if_true, self.if_false, self.missing_is_true)
        if self.roots.ndim != 1 or any(part.shape != self.weights.shape[:1] for part in lists):
            raise ValueError("its lists of nodes differ in length")


def _sums(call: Call, nodes: _Nodes) -> Tensor:
    call.require("aggregate_function", "SUM", "AVERAGE")
    features, mode = symbolic(call.tensor()), nodes.mode
    if features.size != features.shape[-1]:
        raise RefusalError("takes several rows at once. Export the model with a batch axis that is free or 1.")
    if ((mode != _LEAF) & ((nodes.feature < 0) | (nodes.feature >= features.size))).any():
        raise ValueError("a tree splits on a feature that does not exist")
    feature = np.where(mode == _LEAF, LEAF, nodes.feature)
    threshold = np.where(np.isin(mode, (_LT, _GTE)), np.nextafter(nodes.value, -np.inf), nodes.value)
    if len(matching := np.flatnonzero(np.isin(mode, (_EQ, _NEQ, _MEMBER)))):
        matches, columns = _matches(call, features, nodes, matching)
        feature[matching], threshold[matching] = features.size + columns, 0.5
        features = joined([features, matches])
    true_is_left = np.isin(mode, (_LEQ, _LT, _NEQ))
    splits = Splits(
        roots=nodes.roots,
        feature=feature,
        threshold=threshold,
        left=np.where(true_is_left, nodes.if_true, nodes.if_false),
        right=np.where(true_is_left, nodes.if_false, nodes.if_true),
        # A missing value is unequal to everything.
        missing_left=(nodes.missing_is_true | (mode == _NEQ)) == true_is_left,
        values=nodes.weights,
    )
    sums = replace(tree_sums(call.builder, features, splits), shape=(1, nodes.weights.shape[1]))
    return scale(sums, 1 / len(nodes.roots)) if call.get("aggregate_function") == "AVERAGE" else sums


def _matches(call: Call, features: Symbolic, nodes: _Nodes, matching: Ints) -> tuple[Tensor, Ints]:
    """A 0/1 feature for each distinct test "the feature is in this set", and which of them each node makes."""
    sets = (part[~np.isnan(part)] for part in np.split(nodes.members, np.flatnonzero(np.isnan(nodes.members))))
    tests: dict[tuple[int, bool, frozenset[float]], int] = {}
    columns = []
    for node in matching:
        values, cuts = nodes.value[[node]], False
        if nodes.mode[node] == _MEMBER:
            if not len(values := next(sets, np.empty(0))):
                raise ValueError("a membership split has no values")
            cuts = bool((values % 1 == 0).all() and (values.min() < 0 or values.max() > _LARGEST_EXACT_MEMBER))
        columns.append(tests.setdefault((nodes.feature[node], cuts, frozenset(values.tolist())), len(tests)))
    test, *keys = np.array([(i, f, cuts, v) for (f, cuts, values), i in tests.items() for v in values]).T
    (feature, is_cut, value), pair = np.unique(np.stack(keys), axis=1, return_inverse=True)
    above, last = np.where(is_cut, cut_to(value), (np.nextafter(value, -np.inf), value))
    equal = between(call.builder, features.taken(feature.astype(np.int64)), above, last)
    matches = equal.mapped(csr_array((np.ones(len(test)), (test.astype(np.int64), pair.ravel()))), (len(tests),))
    missing = missing_entries(features).ravel()[[feature for feature, _, _ in tests]]
    return chosen(missing, np.array(np.nan), matches), np.array(columns)


def _numbers(call: Call, name: str, default: float | tuple[()] = ()) -> Constant:
    return call.floats(f"{name}_as_tensor" if f"{name}_as_tensor" in call.attributes else name, default)


def _integers(call: Call, name: str) -> Ints:
    return np.asarray(call.attributes[name], dtype=np.int64)


def _missing_is_true(call: Call, count: int) -> Bools:
    flags = call.floats("nodes_missing_value_tracks_true") > 0
    return flags if flags.size else np.zeros(count, dtype=bool)


def _old_nodes(call: Call, prefix: str, outputs: int) -> _Nodes:
    """`prefix` starts the names of the attributes that hold the leaves."""
    tree, codes = _integers(call, "nodes_treeids"), {name: code for code, name in enumerate(_MODES)}
    if unknown := set(call.attributes["nodes_modes"]) - codes.keys():
        raise RefusalError(f"has a split of the unknown mode {min(unknown)!r}. Export the model again.")
    keys = (tree << 32) + _integers(call, "nodes_nodeids")
    order = np.argsort(keys, kind="stable")
    if (np.diff(keys[order]) == 0).any():
        raise ValueError("two nodes of a tree have the same number")

    def find(trees: Ints, name: str) -> Ints:
        wanted = (trees << 32) + _integers(call, name)
        found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
        return np.where(keys[found] == wanted, found, -1)

    leaves = find(_integers(call, f"{prefix}_treeids"), f"{prefix}_nodeids"), _integers(call, f"{prefix}_ids")
    if (leaves[0] < 0).any():
        raise ValueError("a weight belongs to a leaf that does not exist")
    if outputs == 1 and np.bincount(leaves[0]).max(initial=0) > 1:
        raise RefusalError("has several weights on one leaf, on which runtimes disagree. Export it with their sum.")
    return _Nodes(
        roots=np.sort(np.unique(tree, return_index=True)[1]),
        mode=np.array([codes[name] for name in call.attributes["nodes_modes"]]),
        feature=_integers(call, "nodes_featureids"),
        value=_numbers(call, "nodes_values"),
        if_true=find(tree, "nodes_truenodeids"),
        if_false=find(tree, "nodes_falsenodeids"),
        missing_is_true=_missing_is_true(call, len(tree)),
        weights=csr_array((_numbers(call, f"{prefix}_weights"), leaves), (len(tree), *checked_shape([outputs]))),
        members=np.empty(0),
    )


def _base_values(call: Call) -> Floats:
    values = _numbers(call, "base_values").ravel()
    return values if values.size else np.zeros(1)


def _regressor(call: Call) -> Tensor:
    sums = _sums(call, _old_nodes(call, "target", call.get("n_targets", 1)))
    return transformed(call, add(sums, _base_values(call)))


def _classifier(call: Call) -> list[Tensor]:
    classes, base = class_count(call), _base_values(call)
    nodes = _old_nodes(call, "class", classes)
    weighted = np.unique(_integers(call, "class_ids")).tolist()
    if classes == 2 and (weighted == [1] or len(base) == 2):
        raise RefusalError(
            "has two classes in a form on which runtimes disagree: weights under the second class alone, or two "
            "base values. Give the trained model itself."
        )
    if classes != 2 or weighted != [0]:
        if len(base) != classes and base.any():
            raise ValueError(f"it has {len(base)} base values for {classes} classes")
        return [NO_LABEL, transformed(call, add(_sums(call, nodes), base))]
    # With two classes, weights that are all kept under the first are those of the second.
    call.require("post_transform", "NONE", "LOGISTIC")
    second = add(_sums(call, replace(nodes, weights=nodes.weights[:, :1])), base)
    if call.get("post_transform", "NONE") == "NONE" and (_numbers(call, "class_weights") >= 0).all():
        return [NO_LABEL, concatenated([subtract(np.ones(1), second), second], 1)]
    return [NO_LABEL, transformed(call, with_opposite(second))]


def _ensemble(call: Call) -> Tensor:
    mode, targets, roots = (_integers(call, name) for name in ("nodes_modes", "leaf_targetids", "tree_roots"))
    branches, leaves = len(mode), len(targets)
    if ((mode < 0) | (mode > _MEMBER)).any():
        raise RefusalError("has a split of an unknown mode. Export the model again.")

    def padded(values: Constant, fill: int = 0) -> Constant:
        return np.append(values, np.full(leaves, fill, dtype=values.dtype))

    def numbered(ids: Ints, is_leaf: Bools) -> Ints:
        exists = (ids >= 0) & (ids < np.where(is_leaf, leaves, branches))
        return np.where(exists, ids + branches * is_leaf, -1)

    if_true, if_false = (
        padded(numbered(_integers(call, f"nodes_{side}nodeids"), _integers(call, f"nodes_{side}leafs") != 0))
        for side in ("true", "false")
    )
    shape = (branches + leaves, *checked_shape([call.get("n_targets", 1)]))
    nodes = _Nodes(
        roots=numbered(roots, np.zeros(len(roots), dtype=bool)),
        mode=padded(mode, _LEAF),
        feature=padded(_integers(call, "nodes_featureids")),
        value=padded(call.floats("nodes_splits")),
        if_true=if_true,
        if_false=if_false,
        missing_is_true=padded(_missing_is_true(call, branches)),
        weights=csr_array((call.floats("leaf_weights"), (branches + np.arange(leaves), targets)), shape),
        members=call.floats("membership_values").ravel(),
    )
    named = {
        "aggregate_function": dict(enumerate(_AGGREGATES))[call.get("aggregate_function", 1)],
        "post_transform": dict(enumerate(_TRANSFORMS))[call.get("post_transform", 0)],
    }
    call = replace(call, attributes=named)
    return transformed(call, _sums(call, nodes))


OPERATORS: dict[str, Operator] = {
    "TreeEnsembleRegressor": _regressor,
    "TreeEnsembleClassifier": _classifier,
    "TreeEnsemble": _ensemble,
}
