"""Forward evaluation and reverse-mode automatic differentiation of a graph, for many points at once.

The forward pass keeps the value of every node. The reverse pass hands each node's adjoint on to its parents by the
chain rule. Trees pass on nothing, and a ReLU has slope 0 at its kink. See Griewank and Walther (2008), "Evaluating
Derivatives: Principles and Techniques of Algorithmic Differentiation".
"""

from typing import assert_never

import numpy as np

from emlopt.graph.curves import values_and_slopes
from emlopt.graph.forest import extremes
from emlopt.graph.nodes import Affine, Graph, Input, Product, Relu, Smooth, Trees
from emlopt.solvers.arrays import Floats


def apply_affine(node: Affine, values: list[Floats]) -> Floats:
    """The node's value, given those of the nodes before it."""
    total = np.tile(node.bias, (len(values[0]), 1))
    for parent, weight in zip(node.parents, node.weights, strict=True):
        total += values[parent] @ weight.T
    return total


def node_values(graph: Graph, points: Floats) -> list[Floats]:
    """The value of every node, with one line for each line of `points`."""
    values: list[Floats] = []
    for node in graph.nodes:
        match node:
            case Input():
                values.append(points)
            case Affine():
                values.append(apply_affine(node, values))
            case Relu():
                values.append(np.maximum(values[node.parents[0]], 0.0))
            case Smooth():
                values.append(values_and_slopes(node.curve, values[node.parents[0]])[0])
            case Product():
                values.append(values[node.parents[0]] * values[node.parents[1]])
            case Trees():
                features = values[node.parents[0]]
                values.append(extremes(node.forest, node.size, features, features)[0])
            case _:
                assert_never(node)
    return values


def evaluate(graph: Graph, points: Floats) -> Floats:
    return node_values(graph, points)[-1]


def gradient(graph: Graph, values: list[Floats], output_weights: Floats) -> Floats:
    """The gradient of `output_weights . output` at each point, from that point's `node_values`."""
    adjoints = [np.zeros_like(value) for value in values]
    adjoints[-1] += output_weights
    for node, adjoint in zip(reversed(graph.nodes), reversed(adjoints), strict=True):
        match node:
            case Input() | Trees():
                pass
            case Affine():
                for parent, weight in zip(node.parents, node.weights, strict=True):
                    adjoints[parent] += adjoint @ weight
            case Relu():
                adjoints[node.parents[0]] += adjoint * (values[node.parents[0]] > 0)
            case Smooth():
                adjoints[node.parents[0]] += adjoint * values_and_slopes(node.curve, values[node.parents[0]])[1]
            case Product():
                for factor, other in (node.parents, node.parents[::-1]):
                    adjoints[factor] += adjoint * values[other]
            case _:
                assert_never(node)
    return adjoints[0]
