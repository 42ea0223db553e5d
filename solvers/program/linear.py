"""Vectors of linear expressions over the columns of a program."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from emlopt.solvers.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Linear:
    """The vector `matrix @ x + constant`. Columns past the matrix's width have no part in it."""

    matrix: csr_array
    constant: Floats

    @staticmethod
    def of(columns: Ints) -> "Linear":
        """The columns themselves, flat."""
        count = columns.size
        shape = (count, int(columns.max(initial=0)) + 1)
        return Linear(csr_array((np.ones(count), columns.ravel(), np.arange(count + 1)), shape), np.zeros(count))

    @staticmethod
    def fixed(values: Floats) -> "Linear":
        return Linear(csr_array((values.size, 1)), values.ravel())

    @staticmethod
    def stacked(parts: "list[Linear]") -> "Linear":
        width = max(part.matrix.shape[1] for part in parts)
        matrix = csr_array(vstack([part.widened(width) for part in parts], format="csr"))
        return Linear(matrix, np.concatenate([part.constant for part in parts]))

    def is_column(self) -> Bools:
        """The entries that are just one column."""
        first = np.append(self.matrix.data, 0.0)[self.matrix.indptr[:-1]]
        plain: Bools = (np.diff(self.matrix.indptr) == 1) & (first == 1) & (self.constant == 0)
        return plain

    def __len__(self) -> int:
        return len(self.constant)

    def __getitem__(self, entries: Ints | Bools) -> "Linear":
        return Linear(self.matrix[entries], self.constant[entries])

    def __add__(self, other: "Linear") -> "Linear":
        width = max(self.matrix.shape[1], other.matrix.shape[1])
        return Linear(self.widened(width) + other.widened(width), self.constant + other.constant)

    def __sub__(self, other: "Linear") -> "Linear":
        return self + other * -1.0

    def __mul__(self, factors: Floats | Bools | float) -> "Linear":
        matrix = self.matrix
        data = matrix.data * np.repeat(np.broadcast_to(factors, len(self)), np.diff(matrix.indptr))
        return Linear(csr_array((data, matrix.indices, matrix.indptr), matrix.shape), self.constant * factors)

    def mapped(self, weights: csr_array) -> "Linear":
        return Linear(weights @ self.matrix, weights @ self.constant)

    def summed(self, targets: Ints, count: int) -> "Linear":
        """A vector of `count` entries, each the sum of the entries that have it as their target."""
        return self.mapped(csr_array((np.ones(len(self)), (targets, np.arange(len(self)))), (count, len(self))))

    def widened(self, width: int) -> csr_array:
        return csr_array((self.matrix.data, self.matrix.indices, self.matrix.indptr), (len(self), width))

    def value(self, x: Floats) -> Floats:
        value: Floats = self.widened(len(x)) @ x + self.constant
        return value
