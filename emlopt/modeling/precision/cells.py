"""The cell of a point: the box of a graph's inputs in which all its trees end at the same leaves."""

import numpy as np

from emlopt import tuning
from emlopt.graph.evaluate import node_values
from emlopt.graph.forest import LEAF, Forest
from emlopt.graph.nodes import Graph, Trees
from emlopt.graph.splits import plain_features
from emlopt.solvers.arrays import Floats, chunks


def leaf_sums(graph: Graph, points: Floats) -> Floats:
    """The values of all nodes of trees, side by side."""
    values = node_values(graph, points)
    sums = [value for node, value in zip(graph.nodes, values, strict=True) if isinstance(node, Trees)]
    return np.hstack([points[:, :0], *sums])


def cell_of(graph: Graph, points: Floats) -> tuple[Floats, Floats]:
    """For each point and input, the first and the last value of the cell. Only splits on one input alone count."""
    lower = np.full(points.shape, -np.inf)
    upper = np.full(points.shape, np.inf)
    values = node_values(graph, points)
    for node in graph.nodes:
        if not isinstance(node, Trees):
            continue
        features = values[node.parents[0]]
        source, sign = plain_features(graph, node)
        for chunk in chunks(len(points), tuning.CELL_CHUNK_ENTRIES // node.tree_count):
            first, last = _feature_cell(node.forest, features[chunk])
            np.maximum.at(lower[chunk].T, source[sign != 0], np.where(sign > 0, first, -last).T[sign != 0])
            np.minimum.at(upper[chunk].T, source[sign != 0], np.where(sign > 0, last, -first).T[sign != 0])
    return lower, upper


def _feature_cell(forest: Forest, features: Floats) -> tuple[Floats, Floats]:
    roots = forest.roots()
    first = np.full(features.shape, -np.inf)
    last = np.full(features.shape, np.inf)
    point = np.repeat(np.arange(len(features)), len(roots))
    node = np.tile(roots, len(features))
    while (inner := forest.feature[node] != LEAF).any():
        point = point[inner]
        node = node[inner]
        feature = forest.feature[node]
        threshold = forest.threshold[node]
        left = features[point, feature] <= threshold
        np.minimum.at(last, (point[left], feature[left]), threshold[left])
        np.maximum.at(first, (point[~left], feature[~left]), np.nextafter(threshold[~left], np.inf))
        node = np.where(left, node + 1, forest.end[node + 1])
    return first, last
