"""Activation functions."""

from dataclasses import replace

import numpy as np

from emlopt.graph.curves import Curve
from emlopt.graph.operators.call import Call, Operator
from emlopt.graph.tape import Tape
from emlopt.graph.tensor import Symbolic, Tensor, add, joined, subtract, symbolic


def _curve(curve: Curve) -> Operator:
    return lambda call: call.tape.smooth(curve, call.tensor())


def _sigmoid(call: Call) -> Tensor:
    tensor = call.tensor()
    result = call.tape.smooth(Curve.sigmoid, tensor)
    return replace(result, scores=symbolic(tensor)) if isinstance(result, Symbolic) else result


def _running_log_sums(tape: Tape, terms: list[Tensor]) -> list[Tensor]:
    """The log of the sum of the exponentials of the first term, of the first two, and so on."""
    sums = terms[:1]
    for term in terms[1:]:
        sums.append(_log_sum(tape, sums[-1], term))
    return sums


def _log_sum(tape: Tape, first: Tensor, second: Tensor) -> Tensor:
    return add(first, tape.smooth(Curve.softplus, subtract(second, first)))


def softmax(tape: Tape, scores: Tensor, axis: int = -1) -> Symbolic:
    """Each probability is the sigmoid of its score less the others' log-sum, so that no bound on it can overflow."""
    scores = symbolic(scores)
    positions = np.moveaxis(scores.positions, axis, 0)
    terms: list[Tensor] = [scores.taken(np.atleast_1d(line)) for line in positions]
    if len(terms) == 1:
        return symbolic(np.ones(scores.shape))
    if len(terms) == 2:
        second = tape.smooth(Curve.sigmoid, subtract(terms[1], terms[0]))
        shares = joined([subtract(np.ones(1), second), second])
    else:
        before, after = _running_log_sums(tape, terms[:-1]), _running_log_sums(tape, terms[:0:-1])[::-1]
        others = joined([after[0], _log_sum(tape, joined(before[:-1]), joined(after[1:])), before[-1]])
        shares = symbolic(tape.smooth(Curve.sigmoid, subtract(joined(terms), others)))
    return replace(shares.taken(np.argsort(positions.ravel()).reshape(scores.shape)), scores=scores)


def _softmax(call: Call) -> Tensor:
    return softmax(call.tape, call.tensor(), call.get("axis", -1))


OPERATORS: dict[str, Operator] = {
    "Relu": lambda call: call.tape.relu(call.tensor()),
    "Sigmoid": _sigmoid,
    "Tanh": _curve(Curve.tanh),
    "Softplus": _curve(Curve.softplus),
    "Exp": _curve(Curve.exp),
    "Softmax": _softmax,
}
