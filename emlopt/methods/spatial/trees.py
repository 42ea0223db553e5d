"""The trees of a circuit within one region: their bounds, and the split that should narrow them most."""

import math

import numpy as np

from emlopt.graph.forest import LEAF
from emlopt.methods.spatial.circuit import Circuit
from emlopt.solvers.arrays import Floats
from emlopt.solvers.jit.kernels import inner

_BUCKETS = 32


@inner
def choose_tree_split(circuit: Circuit, block: int, lower: Floats, upper: Floats, effect: Floats) -> tuple[int, float]:
    """A unit and a threshold, or -1. `effect` is how much each of the block's outputs matters.

    Each split that the region leaves open votes with the range of the leaves below it, halved for each open one above.
    """
    feature, threshold, end, first, target, weight = circuit.forest
    root, stop, start, width = (
        circuit.blocks[block, 0],
        circuit.blocks[block, 1],
        circuit.blocks[block, 2],
        circuit.blocks[block, 3],
    )
    units = circuit.features[start : start + width]
    votes, loudest, chosen = np.zeros((width, _BUCKETS)), np.zeros((width, _BUCKETS)), np.zeros((width, _BUCKETS))
    stack, opened = np.empty((stop - root, 2), np.int64), np.empty((stop - root, 2), np.int64)
    while root < stop:
        stack[0, 0], stack[0, 1], depth, count, least, most = root, 0, 1, 0, math.inf, -math.inf
        while depth:
            depth -= 1
            node, level = stack[depth, 0], stack[depth, 1]
            while feature[node] != LEAF:
                if lower[units[feature[node]]] > threshold[node]:
                    node = end[node + 1]
                    continue
                if upper[units[feature[node]]] > threshold[node]:
                    opened[count, 0], opened[count, 1] = node, level
                    level, count = level + 1, count + 1
                    stack[depth, 0], stack[depth, 1] = end[node + 1], level
                    depth += 1
                node += 1
            value = 0.0
            for k in range(first[node], first[node + 1]):
                value += effect[target[k]] * weight[k]
            least, most = min(least, value), max(most, value)
        for k in range(count):
            node, vote = opened[k, 0], (most - least + 1e-100) * 0.5 ** opened[k, 1]
            own = feature[node]
            low, high = lower[units[own]], upper[units[own]]
            bucket = min(int((threshold[node] - low) / (high - low) * _BUCKETS), _BUCKETS - 1)
            votes[own, bucket] += vote
            if vote > loudest[own, bucket]:
                loudest[own, bucket], chosen[own, bucket] = vote, threshold[node]
        root = end[root]
    at, cut, best = -1, 0.0, 0.0
    for own in range(width):
        total, passed = votes[own].sum(), 0.0
        for bucket in range(_BUCKETS):
            score = min(passed + votes[own, bucket], total - passed)
            passed += votes[own, bucket]
            if votes[own, bucket] > 0 and score > best:
                at, cut, best = units[own], chosen[own, bucket], score
    return at, cut
