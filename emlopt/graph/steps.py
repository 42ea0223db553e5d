"""Outputs that are step functions of the inputs, as those of trees are, and how close to 0 they can come."""

import numpy as np

from emlopt.graph.forest import LEAF
from emlopt.graph.nodes import Graph, Trees
from emlopt.solvers.arrays import Floats

# Sums that are equal in exact arithmetic agree to so many decimals.
_DECIMALS = 12
_MOST_SUMS = 20_000


def is_stepwise(graph: Graph) -> bool:
    """Whether the inputs reach the outputs through trees alone."""
    continuous = {0}
    for index, node in enumerate(graph.nodes):
        if not node.traits.is_piecewise_constant and continuous.intersection(node.parents):
            continuous.add(index)
    return len(graph.nodes) - 1 not in continuous


def tree_terms(graph: Graph, weights: Floats) -> list[Floats] | None:
    """`weights @ outputs` as a sum with one term from each array, or None if it is no plain sum of trees."""
    last = graph.affine(len(graph.nodes) - 1)
    terms = [np.array([weights @ last.bias])]
    for parent, weight in zip(last.parents, last.weights, strict=True):
        node = graph.nodes[parent]
        factors = weights @ weight
        if not factors.any():
            continue
        if not isinstance(node, Trees):
            return None
        values = node.forest.leaf_values(node.size) @ factors
        is_leaf = node.forest.feature == LEAF
        for root in node.forest.roots():
            tree = slice(root, node.forest.end[root])
            terms.append(np.unique(values[tree][is_leaf[tree]]))
    return terms


def smallest_nonzero_sum(terms: list[Floats]) -> float | None:
    """In size, over all ways to take one term from each array. None if there are too many to list."""
    sums = np.zeros(1)
    for choices in terms:
        if len(sums) > 1 and len(sums) * len(choices) > _MOST_SUMS:
            return None
        sums = np.add.outer(sums, choices).ravel()
        sums = sums[np.unique(sums.round(_DECIMALS), return_index=True)[1]]
    return float(np.abs(sums[sums.round(_DECIMALS) != 0]).min(initial=np.inf))
