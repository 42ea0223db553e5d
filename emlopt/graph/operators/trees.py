"""Tree ensembles."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.forest import LEAF
from emlopt.graph.limits import checked_shape
from emlopt.graph.operators.call import Call, Operator
from emlopt.graph.splits import Splits, tree_sums
from emlopt.graph.tensor import Constant, Tensor, add
from emlopt.solvers.arrays import Ints


def _numbers(call: Call, name: str, default: float | tuple[()] = ()) -> Constant:
    return call.floats(f"{name}_as_tensor" if f"{name}_as_tensor" in call.attributes else name, default)


def _integers(call: Call, name: str) -> Ints:
    return np.asarray(call.attributes[name], dtype=np.int64)


def _regressor(call: Call) -> Tensor:
    call.require("aggregate_function", "SUM")
    call.require("post_transform", "NONE")
    (outputs,) = checked_shape([call.get("n_targets", 1)])
    tree, modes = _integers(call, "nodes_treeids"), np.array(call.attributes["nodes_modes"])
    keys = (tree << 32) + _integers(call, "nodes_nodeids")
    order = np.argsort(keys, kind="stable")

    def find(trees: Ints, name: str) -> Ints:
        wanted = (trees << 32) + _integers(call, name)
        found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
        return np.where(keys[found] == wanted, found, -1)

    leaves = find(_integers(call, "target_treeids"), "target_nodeids"), _integers(call, "target_ids")
    threshold = _numbers(call, "nodes_values")
    splits = Splits(
        roots=np.sort(np.unique(tree, return_index=True)[1]),
        feature=np.where(modes == "LEAF", LEAF, _integers(call, "nodes_featureids")),
        threshold=np.where(modes == "BRANCH_LT", np.nextafter(threshold, -np.inf), threshold),
        left=find(tree, "nodes_truenodeids"),
        right=find(tree, "nodes_falsenodeids"),
        missing_left=np.broadcast_to(call.floats("nodes_missing_value_tracks_true", 0.0) > 0, len(tree)),
        values=csr_array((_numbers(call, "target_weights"), leaves), (len(tree), outputs)),
    )
    sums = tree_sums(call.tape, call.tensor(), splits)
    return add(replace(sums, shape=(1, outputs)), _numbers(call, "base_values", 0.0))


OPERATORS: dict[str, Operator] = {"TreeEnsembleRegressor": _regressor}
# Where one of these occurs, the reader keeps the exact steps from each input.
COMPARING = frozenset(OPERATORS)
