"""Whether a batch is made of straight pieces and exact jumps, which some methods need."""

import numpy as np

from emlopt.graph.batch import Batch
from emlopt.graph.nodes import Affine, Input, Product, Smooth, Trees
from emlopt.graph.splits import plain_features
from emlopt.solvers.arrays import Bools


def sloped_entries(batch: Batch) -> list[Bools]:
    """For each node, the entries that vary with the decisions other than in steps."""
    sloped: list[Bools] = []
    for node in batch.graph.nodes:
        own = np.zeros(node.size, dtype=bool)
        if isinstance(node, Input):
            own[batch.term_position] = True
        elif isinstance(node, Affine):
            for parent, weight in zip(node.parents, node.weights, strict=True):
                own |= abs(weight) @ sloped[parent] > 0
        elif not isinstance(node, Trees):
            own = np.any([sloped[parent] for parent in node.parents], axis=0)
        sloped.append(own)
    return sloped


def has_exact_jumps(batch: Batch) -> bool:
    """Whether every tree splits only on inputs that hold one decision each, and on what is constant between jumps."""
    graph = batch.graph
    if not graph.has(Trees):
        return True
    sloped, terms = sloped_entries(batch), np.bincount(batch.term_position, minlength=graph.input_size)
    for node in graph.nodes:
        if isinstance(node, Trees):
            source, sign = plain_features(graph, node)
            if (sloped[node.parents[0]] & ((sign == 0) | (terms[source] > 1))).any():
                return False
    return True


def is_piecewise_linear(batch: Batch) -> bool:
    if not batch.graph.has(Smooth, Product):
        return True
    sloped, nodes = sloped_entries(batch), batch.graph.nodes
    return not any(
        np.all([sloped[p] for p in n.parents], axis=0).any() for n in nodes if isinstance(n, Smooth | Product)
    )
