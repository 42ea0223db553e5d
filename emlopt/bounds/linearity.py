"""Tests of piecewise linearity: whether a batch has only straight pieces and exact jumps, as some methods need."""

from typing import assert_never

import numpy as np

from emlopt.graph.batch import Batch
from emlopt.graph.nodes import Affine, Input, Product, Relu, Smooth, Trees
from emlopt.graph.splits import plain_features
from emlopt.solvers.arrays import Bools


def sloped_entries(batch: Batch) -> list[Bools]:
    """For each node, the entries that vary with the decisions other than in steps."""
    sloped: list[Bools] = []
    for node in batch.graph.nodes:
        has_slope = np.zeros(node.size, dtype=bool)
        match node:
            case Input():
                has_slope[batch.term_position] = True
            case Affine():
                for parent, weight in zip(node.parents, node.weights, strict=True):
                    has_slope |= abs(weight) @ sloped[parent] > 0
            case Relu() | Smooth() | Product():
                for parent in node.parents:
                    has_slope |= sloped[parent]
            case Trees():
                pass
            case _:
                assert_never(node)
        sloped.append(has_slope)
    return sloped


def has_exact_jumps(batch: Batch) -> bool:
    """Whether every tree splits only on inputs that hold one decision each, and on what is constant between jumps."""
    graph = batch.graph
    if not graph.has_jumps:
        return True
    sloped = sloped_entries(batch)
    term_counts = np.bincount(batch.term_position, minlength=graph.input_size)
    for node in graph.nodes:
        if not node.traits.has_jumps:
            continue
        # Only trees have thresholds that can be carried back to the decisions exactly.
        if not isinstance(node, Trees):
            return False
        source, sign = plain_features(graph, node)
        if (sloped[node.parents[0]] & ((sign == 0) | (term_counts[source] > 1))).any():
            return False
    return True


def is_piecewise_linear(batch: Batch) -> bool:
    """In the decisions. That can hold where the graph's own trait does not: a curve of a step function is one too."""
    if batch.graph.is_piecewise_linear:
        return True
    sloped = sloped_entries(batch)
    for node in batch.graph.nodes:
        if node.traits.is_piecewise_linear:
            continue
        arguments = [sloped[parent] for parent in node.parents]
        # A product is linear in one factor wherever the other is constant.
        bends = np.all(arguments, axis=0) if isinstance(node, Product) else np.concatenate(arguments)
        if bends.any():
            return False
    return True
