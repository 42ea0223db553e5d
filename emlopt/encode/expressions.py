"""The linear nodes of a batch as expressions over a program's columns, flat over evaluations, then entries."""

import numpy as np
from scipy.sparse import csr_array, eye_array, kron

from emlopt.graph.batch import Batch
from emlopt.graph.nodes import Affine
from emlopt.solvers.program.linear import Linear


def input_expressions(batch: Batch) -> Linear:
    terms = Linear.of(batch.inputs[:, batch.term_decision]) * batch.coefficients.ravel()
    targets = np.arange(len(batch))[:, None] * batch.graph.input_size + batch.term_position
    return Linear.fixed(batch.offset) + terms.summed(targets.ravel(), batch.offset.size)


def affine_expressions(node: Affine, values: list[Linear], evaluations: int) -> Linear:
    total = Linear.fixed(np.tile(node.bias, evaluations))
    for parent, weight in zip(node.parents, node.weights, strict=True):
        repeated = csr_array(
            weight if evaluations == 1 else kron(eye_array(evaluations), csr_array(weight), format="csr")
        )
        total += values[parent].mapped(repeated)
    return total
