"""Sparse matrices in the form that solvers take."""

from typing import TypeVar

from scipy.sparse import csc_array, csr_array

Compressed = TypeVar("Compressed", csr_array, csc_array)


def canonical(matrix: Compressed) -> Compressed:
    """The same matrix with no repeated entries, which SciPy reads as a sum and HiGHS does not."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
