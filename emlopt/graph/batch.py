"""A batch: evaluations of one graph that differ only in their constants and columns, and are handled together.

An evaluation is one use of a trained model, which the manual calls a row of a Predictor.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.evaluate import evaluate, gradient, node_values
from emlopt.graph.nodes import Graph, Trees
from emlopt.solvers.arrays import Bools, Floats, Ints, chunks

Evaluations: TypeAlias = Ints | slice
# Numbers in the largest temporary array of a batched step: small enough to stay in the cache.
CHUNK = 1 << 17


@dataclass(frozen=True, eq=False)
class Batch:
    """`x[outputs[r]] == graph(offset[r] + terms)`, where the columns `inputs[r]` are the decisions of evaluation r.

    Term k adds `coefficients[r, k] * x[inputs[r, term_decision[k]]]` to the graph's input `term_position[k]`.
    """

    graph: Graph
    offset: Floats
    term_position: Ints
    term_decision: Ints
    coefficients: Floats
    inputs: Ints
    outputs: Ints

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def dimension(self) -> int:
        return int(self.inputs.shape[1])

    def take(self, evaluations: Evaluations) -> "Batch":
        """These evaluations only. One may be named several times, to pair it with several points or boxes."""
        return replace(
            self,
            offset=self.offset[evaluations],
            coefficients=self.coefficients[evaluations],
            inputs=self.inputs[evaluations],
            outputs=self.outputs[evaluations],
        )

    @cached_property
    def nonlinear(self) -> Bools:
        """The decisions that reach a nonlinear node. Only these need bounds."""
        return self._reaching(self.graph.reads(-1))

    @cached_property
    def read(self) -> Bools:
        """The decisions that the outputs depend on at all."""
        return self._reaching(self.graph.reads())

    def _reaching(self, reached: Bools) -> Bools:
        return np.isin(np.arange(self.dimension), self.term_decision[reached[self.term_position]])

    @property
    def nonlinear_inputs(self) -> Ints:
        return self.inputs[:, self.nonlinear]

    @cached_property
    def rescaled(self) -> Ints:
        changed = (self.offset[:, self.term_position] != 0) | (np.abs(self.coefficients) != 1)
        return np.extract(changed & self.graph.has_jumps, self.inputs[:, self.term_decision])

    @property
    def widest_node(self) -> int:
        return max(node.size for node in self.graph.nodes)

    @property
    def neurons(self) -> int:
        return sum(node.size for node in self.graph.nodes if not node.traits.is_affine)

    @property
    def tree_nodes(self) -> int:
        return sum(len(node.forest.end) for node in self.graph.nodes if isinstance(node, Trees))

    def graph_inputs(self, points: Floats) -> Floats:
        """What the graph is given, at one point in the decisions for each evaluation."""
        terms = self.coefficients * points[:, self.term_decision]
        return self.offset + self.placed(terms)

    def placed(self, terms: Floats) -> Floats:
        """Values of the terms, summed into the graph's inputs."""
        return _gather_sums(terms, self.term_position, self.graph.input_size)

    def pull_back(self, weights: Floats) -> Floats:
        """Weights (evaluations, lines, graph inputs) as weights (evaluations, lines, decisions)."""
        terms = weights[..., self.term_position] * self.coefficients[:, None]
        return _gather_sums(terms, self.term_decision, self.dimension)

    def values(self, points: Floats) -> Floats:
        inputs = self.graph_inputs(points)
        values = np.empty(self.outputs.shape)
        for part in chunks(len(self), CHUNK // self.widest_node):
            values[part] = evaluate(self.graph, inputs[part])
        return values

    def jacobians(self, points: Floats) -> Floats:
        values = node_values(self.graph, self.graph_inputs(points))
        lines = [gradient(self.graph, values, unit) for unit in np.eye(self.graph.output_size)]
        return self.pull_back(np.stack(lines, axis=1))


def nonlinear_batches(batches: list[Batch]) -> list[Batch]:
    return [batch for batch in batches if batch.nonlinear.any()]


def _gather_sums(terms: Floats, targets: Ints, count: int) -> Floats:
    """Sum the last axis of `terms` into `count` targets."""
    if np.bincount(targets, minlength=1).max() <= 1:
        sums = np.zeros((*terms.shape[:-1], count))
        sums[..., targets] = terms
        return sums
    scatter = csr_array((np.ones(len(targets)), (np.arange(len(targets)), targets)), (len(targets), count))
    return np.reshape(terms.reshape(-1, len(targets)) @ scatter, (*terms.shape[:-1], count))
