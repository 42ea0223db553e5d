"""Tensors whose entries are affine in the nodes made so far. Affine operators fold as they are applied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array, vstack

from emlopt.graph.limits import MOST_HELD_NUMBERS, checked_shape, require_at_most
from emlopt.graph.nodes import Matrix
from emlopt.graph.trail import ADD, DIVIDE, MULTIPLY, Trail
from emlopt.solvers.arrays import Floats, Ints

Constant: TypeAlias = NDArray[Any]
# Up to this many entries, the overhead of a sparse matrix outweighs its savings.
_ALWAYS_DENSE = 2**14
# Handling a matrix, however small, takes about as long as handling this many numbers.
_MATRIX_OVERHEAD = 256


@dataclass(frozen=True, eq=False)
class Symbolic:
    """Flat in C order, the entries are `bias + sum(weights[node] @ node)`."""

    shape: tuple[int, ...]
    weights: dict[int, Matrix]
    # NaN in an entry that is a missing value.
    bias: Floats
    trail: Trail | None = None
    # If the entries are probabilities of classes: their log-odds.
    scores: "Symbolic | None" = None
    # If they are a softmax: how many consecutive entries add up to one.
    shares_of_one: int = 0
    # As NumPy's `dtype.kind`: "b" for truth values, "i" for whole numbers.
    kind: str = "f"
    # If they are 1 where another tensor is above some flat thresholds, and else 0: those two.
    exceeds: "tuple[Symbolic, Floats] | None" = None

    @staticmethod
    def of_node(index: int, shape: tuple[int, ...]) -> "Symbolic":
        size = int(np.prod(shape))
        identity = np.eye(size) if size**2 <= _ALWAYS_DENSE else eye_array(size, format="csr")
        return Symbolic(shape, {index: identity}, np.zeros(size))

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def positions(self) -> Ints:
        return np.arange(self.size).reshape(self.shape)

    def magnitudes(self, with_bias: bool = True) -> Floats:
        """For each entry, the sum of the sizes of its weights."""
        total: Floats = np.abs(self.bias) if with_bias else np.zeros(self.size)
        for weight in self.weights.values():
            total += abs(weight).sum(axis=1)
        return total

    def taken(self, positions: Ints) -> "Symbolic":
        """The entries at these flat positions, in their shape."""
        flat = positions.ravel()
        if len(flat) == self.size and (flat == np.arange(self.size)).all():
            return replace(self, shape=positions.shape)
        _require_room(sum(int(_row_sizes(weight)[flat].sum()) for weight in self.weights.values()))
        _require_room(len(flat) * max(len(self.weights), 2 * self.trail.steps.shape[1] if self.trail else 0))
        weights = {node: weight[flat] for node, weight in self.weights.items()}
        trail = self.trail and self.trail.taken(flat)
        return Symbolic(positions.shape, weights, self.bias[flat], trail, kind=self.kind)

    def mapped(self, matrix: Matrix, shape: tuple[int, ...]) -> "Symbolic":
        _require_room(sum(_product_size(matrix, weight) for weight in self.weights.values()))
        weights = {node: compact(matrix @ weight) for node, weight in self.weights.items()}
        return Symbolic(shape, weights, matrix @ self.bias)

    def combined(self, positions: Ints, coefficients: Floats | float) -> "Symbolic":
        """The sum over the last axis of `coefficients` times the entries at `positions`."""
        shape = checked_shape(np.broadcast_shapes(positions.shape, np.shape(coefficients)))
        if not self.size:
            raise ValueError("it computes with an empty tensor")
        count = int(np.prod(shape[:-1]))
        terms = shape[-1]
        data, columns = (np.broadcast_to(part, shape).flatten() for part in (coefficients, positions))
        matrix = csr_array((data, columns, np.arange(count + 1) * terms), (count, self.size))
        matrix.eliminate_zeros()
        return self.mapped(matrix, shape[:-1])


Tensor: TypeAlias = Symbolic | Constant


def symbolic(tensor: Tensor) -> Symbolic:
    if isinstance(tensor, Symbolic):
        return tensor
    return Symbolic(tensor.shape, {}, tensor.astype(np.float64).ravel())


def missing_entries(tensor: Tensor) -> Constant:
    return np.isnan(symbolic(tensor).bias).reshape(tensor.shape)


def broadcast(tensor: Tensor, shape: tuple[int, ...]) -> Symbolic:
    tensor = symbolic(tensor)
    return tensor if tensor.shape == shape else tensor.taken(np.broadcast_to(tensor.positions, shape))


def common_shape(*tensors: Tensor) -> tuple[int, ...]:
    return checked_shape(np.broadcast_shapes(*(tensor.shape for tensor in tensors)))


def add(left: Tensor, right: Tensor) -> Tensor:
    shape = common_shape(left, right)
    if not isinstance(left, Symbolic) and not isinstance(right, Symbolic):
        return np.asarray(left + right)
    left = broadcast(left, shape)
    right = broadcast(right, shape)
    if not left.weights:
        left, right = right, left
    trail = left.trail.then(ADD, right.bias) if left.trail and not right.weights else None
    weights = dict(left.weights)
    for node, weight in right.weights.items():
        weights[node] = compact(weights[node] + weight) if node in weights else weight
    return Symbolic(shape, weights, left.bias + right.bias, trail)


def scale(tensor: Tensor, factors: Constant | float) -> Tensor:
    shape = common_shape(tensor, np.asarray(factors))
    if not isinstance(tensor, Symbolic):
        # A narrow or unsigned integer may have no negative.
        return np.asarray((tensor.astype(np.int64) if tensor.dtype.kind in "iu" else tensor) * factors)
    tensor = broadcast(tensor, shape)
    flat = np.broadcast_to(factors, shape).ravel()
    weights = {node: compact(weight * flat[:, None]) for node, weight in tensor.weights.items()}
    return Symbolic(shape, weights, tensor.bias * flat, tensor.trail and tensor.trail.then(MULTIPLY, flat))


def divide(tensor: Symbolic, divisors: Constant) -> Symbolic:
    tensor = broadcast(tensor, common_shape(tensor, divisors))
    trail = tensor.trail and tensor.trail.then(DIVIDE, np.broadcast_to(divisors, tensor.shape).ravel())
    return replace(symbolic(scale(tensor, 1 / divisors)), trail=trail)


def with_precision(tensor: Symbolic, is_float32: bool) -> Symbolic:
    """The same values, known to be rounded to float32 from here on if `is_float32`."""
    return replace(tensor, trail=(tensor.trail or Trail.unknown(tensor.size)).cast(is_float32))


def subtract(left: Tensor, right: Tensor) -> Tensor:
    return add(left, scale(right, -1))


def joined(tensors: Sequence[Tensor]) -> Symbolic:
    """All entries, flat, one tensor after the other."""
    parts = [symbolic(tensor) for tensor in tensors]
    shape = checked_shape([sum(part.size for part in parts)])
    _require_room(sum(map(held_numbers, parts)))
    widths = {node: weight.shape[1] for part in parts for node, weight in part.weights.items()}
    _require_room(len(widths) * (shape[0] + _MATRIX_OVERHEAD // 8 * len(parts)))
    weights: dict[int, Matrix] = {}
    for node, width in widths.items():
        blocks = [part.weights.get(node) for part in parts]
        sizes = [(part.size, width) for part in parts]
        if shape[0] * width <= _ALWAYS_DENSE:
            filled = [np.zeros(s) if b is None else dense(b) for b, s in zip(blocks, sizes, strict=True)]
            weights[node] = np.vstack(filled)
        else:
            sparse = [csr_array(s) if b is None else csr_array(b) for b, s in zip(blocks, sizes, strict=True)]
            weights[node] = compact(vstack(sparse, format="csr"))
    trail = None
    if any(part.trail for part in parts):
        trail = Trail.joined([part.trail or Trail.unknown(part.size) for part in parts])
    # In this order each kind holds the one before.
    kind = max((t.kind if isinstance(t, Symbolic) else t.dtype.kind for t in tensors), key="buif".find)
    return Symbolic(shape, weights, np.concatenate([part.bias for part in parts]), trail, kind=kind)


def held_numbers(tensor: Tensor) -> int:
    weights = tensor.weights.values() if isinstance(tensor, Symbolic) else ()
    steps = tensor.trail.steps.size if isinstance(tensor, Symbolic) and tensor.trail else 0
    return tensor.size + steps + sum(weight.size + _MATRIX_OVERHEAD for weight in weights)


def compact(matrix: Any) -> Matrix:
    """In the form that is faster to multiply."""
    entries = matrix.shape[0] * matrix.shape[1]
    if entries <= _ALWAYS_DENSE:
        return dense(matrix)
    nonzeros = np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz
    return dense(matrix) if 8 * nonzeros > entries else csr_array(matrix)


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _row_sizes(matrix: Matrix) -> Ints:
    if isinstance(matrix, np.ndarray):
        return np.full(*matrix.shape)
    return np.asarray(np.diff(matrix.indptr), dtype=np.int64)


def _product_size(left: Matrix, right: Matrix) -> int:
    full = int(left.shape[0] * right.shape[1])
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return full
    return min(full, int(_row_sizes(right)[left.indices].sum()))


def _require_room(numbers: int) -> None:
    require_at_most(numbers, MOST_HELD_NUMBERS // 4, "weights between two layers")
