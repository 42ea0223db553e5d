"""Lifting quadratic terms to product columns, with convex forms diagonalised into sums of squares.

Each product of two columns gets a column of its own, so that all rows stay linear. A convex form is first rewritten
along its eigenvectors. Tangents to each square then approximate it far better than tangents to the whole would
(Hijazi, Bonami and Ouorou, 2014, "An outer-inner approximation for separable mixed-integer nonlinear programs").
"""

from collections import defaultdict
from dataclasses import replace
from typing import TypeAlias

import networkx as nx
import numpy as np
from scipy.sparse import csr_array

from emlopt import tolerances
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program

# The coefficient of each product of two columns, the smaller column first.
Form: TypeAlias = dict[tuple[int, int], float]
OBJECTIVE = -1


def with_forms(program: Program, forms: dict[int, Form]) -> Program:
    """The program with each form added to the row, or the `OBJECTIVE`, that is its key."""
    if not forms:
        return program
    builder = Builder(program)
    product_numbers: dict[tuple[int, int], int] = {}
    terms = []
    for row, form in forms.items():
        capped = row == OBJECTIVE or bool(np.isfinite(program.row_upper[row]))
        floored = row != OBJECTIVE and bool(np.isfinite(program.row_lower[row]))
        for factors, coefficient in _as_squares(builder, form, capped - floored).items():
            terms.append((row, product_numbers.setdefault(factors, len(product_numbers)), coefficient))
    free = np.full(len(product_numbers), np.inf)
    columns = builder.add_columns(-free, free)
    lifted = builder.build()
    rows, numbers, coefficients = (np.array(part) for part in zip(*terms, strict=True))
    added = csr_array((coefficients, (rows + 1, columns[numbers])), (len(lifted.row_lower) + 1, lifted.size))
    return replace(
        lifted,
        cost=lifted.cost + added[:1].toarray()[0],
        matrix=lifted.matrix + added[1:],
        products=np.column_stack([columns, list(product_numbers)]),
    )


def _as_squares(builder: Builder, form: Form, sign: int) -> Form:
    """Replace each connected part that is convex, once multiplied by `sign`, by squares along its axes.

    Tangents then bound it with no binaries, where its cross terms alone would each be nonconvex.
    """
    squared = {left for left, right in form if left == right}
    if sign == 0 or not any(left != right and {left, right} <= squared for left, right in form):
        return form
    part_of = {column: i for i, part in enumerate(nx.connected_components(nx.Graph(list(form)))) for column in part}
    parts: dict[int, Form] = defaultdict(dict)
    for factors, coefficient in form.items():
        parts[part_of[factors[0]]][factors] = coefficient
    rewritten: Form = {}
    for part in parts.values():
        rewritten |= _along_axes(builder, part, sign)
    return rewritten


def _along_axes(builder: Builder, part: Form, sign: int) -> Form:
    columns, positions = np.unique(list(part), return_inverse=True)
    binary = builder.integer[columns] & (builder.upper[columns] - builder.lower[columns] <= 1)
    if len(part) == 1 or binary.all() or any((column, column) not in part for column in columns):
        return part
    half = np.zeros((len(columns), len(columns)))
    half[positions[:, 0], positions[:, 1]] = sign * np.array(list(part.values())) / 2
    # A unit diagonal keeps the small eigenvalues of badly scaled columns apart from rounding.
    scales = np.sqrt(np.abs(2 * half.diagonal()))
    curvatures, axes = np.linalg.eigh((half + half.T) / np.outer(scales, scales))
    noise = tolerances.EIGENVALUE_TOLERANCE * len(columns)
    if curvatures[0] < -noise:
        return part
    curved = curvatures > noise
    free = np.full(curved.sum(), np.inf)
    along = builder.add_columns(-free, free)
    builder.equate(Linear.of(along), Linear.of(columns).mapped(csr_array(axes[:, curved].T * scales)))
    return {(c, c): sign * curvature for c, curvature in zip(along.tolist(), curvatures[curved], strict=True)}
