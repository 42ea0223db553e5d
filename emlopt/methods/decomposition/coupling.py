"""Sorting the host's rows into those that concern one covered row, and those that tie several together."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, vstack

from emlopt.methods.decomposition.pricing import Pricer
from emlopt.solvers.arrays import Floats, Ints, ranks
from emlopt.solvers.numerics.scaling import row_maxima, units, working_widths
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class Coupling:
    """`program` holds only the tying rows, each scaled to size 1. A block is one row of one group."""

    program: Program
    # For each group, its columns, none of which is in two blocks.
    columns: list[Ints]
    # The block of each column, or -1.
    block: Ints
    # The original columns, some of which were substituted away.
    original: Linear
    # How far each column must move to matter.
    width: Floats


def couple(relaxation: Program, groups: list[Pricer]) -> Coupling | None:
    """Clips the cells by the rows that concern one block. None if that leaves a block no cell."""
    program, columns = _with_private_columns(relaxation, groups)
    firsts = np.cumsum([0, *map(len, columns)])
    block, position = np.full(program.size, -1), np.zeros(program.size, dtype=np.int64)
    for own, first in zip(columns, firsts, strict=False):
        block[own], position[own] = first + np.arange(len(own))[:, None], np.arange(own.shape[1])
    program, original = _without_definitions(program, block)

    lowest, highest = _block_span(program.matrix, block)
    local = (lowest == highest) & (lowest >= 0)
    for group, own, first in zip(groups, columns, firsts, strict=False):
        rows = np.flatnonzero(local & (first <= lowest) & (lowest < first + len(own)))
        if not group.clip(*_local_limits(program, own, rows, lowest[rows] - first, position)):
            return None
    tying = np.flatnonzero(~local & (np.diff(program.matrix.indptr) > 0))
    width = working_widths(program, block >= 0)
    unit = units(row_maxima(program.matrix[tying], width * (program.lower < program.upper)), 1.0)
    tied = replace(
        program,
        matrix=csr_array(diags_array(1 / unit) @ program.matrix[tying]),
        row_lower=program.row_lower[tying] / unit,
        row_upper=program.row_upper[tying] / unit,
    )
    return Coupling(tied, columns, block, original, width)


def _with_private_columns(program: Program, groups: list[Pricer]) -> tuple[Program, list[Ints]]:
    flat = np.concatenate([group.columns.ravel() for group in groups])
    repeats = np.delete(np.arange(len(flat)), np.unique(flat, return_index=True)[1])
    if len(repeats):
        builder, shared = Builder(program), flat[repeats]
        flat[repeats] = builder.add_columns(program.lower[shared], program.upper[shared])
        builder.equate(Linear.of(flat[repeats]), Linear.of(shared))
        program = builder.build()
    parts = np.split(flat, np.cumsum([group.columns.size for group in groups])[:-1])
    return program, [part.reshape(group.columns.shape) for part, group in zip(parts, groups, strict=True)]


def _block_span(matrix: csr_array, block: Ints) -> tuple[Floats, Floats]:
    """The lowest and the highest block among each row's columns."""
    pattern, top = csr_array(matrix != 0) * 1.0, block.max() + 1.0
    return top - row_maxima(pattern, top - block), row_maxima(pattern, block.astype(float) + 1) - 1


def _without_definitions(program: Program, block: Ints) -> tuple[Program, Linear]:
    """Substitute columns that an equation defines from one block, such as a product's revenue."""
    size, outside = program.size, block < 0
    loose, owned = (csr_array(program.matrix @ diags_array(mask * 1.0)) for mask in (outside, ~outside))
    lowest, highest = _block_span(owned, block)
    rows = np.flatnonzero((program.row_lower == program.row_upper) & (np.diff(loose.indptr) == 1) & (lowest == highest))
    rows = rows[~program.integer[loose.indices[loose.indptr[rows]]]]
    defined, first = np.unique(loose.indices[loose.indptr[rows]].astype(np.int64), return_index=True)
    identity, rows = Linear.of(np.arange(size)), rows[first]
    if not len(rows):
        return program, identity
    definitions = Linear(owned[rows], -program.row_lower[rows]) * (-1 / loose.data[loose.indptr[rows]])
    original = identity * ~np.isin(np.arange(size), defined) + definitions.summed(defined, size)
    others = np.delete(np.arange(len(program.row_lower)), rows)
    kept = original.mapped(csr_array(vstack([program.matrix[others], eye_array(size, format="csr")[defined]])))
    substituted = replace(
        program,
        cost=program.cost @ original.matrix,
        offset=program.objective(original.constant),
        matrix=kept.widened(size),
        row_lower=np.append(program.row_lower[others], program.lower[defined]) - kept.constant,
        row_upper=np.append(program.row_upper[others], program.upper[defined]) - kept.constant,
    )
    return substituted, original


def _local_limits(program: Program, own: Ints, rows: Ints, owner: Floats, position: Ints) -> tuple[Floats, Floats]:
    """The bounds and the `rows` of each block, as `weights @ columns <= limits`."""
    count, width = own.shape
    order = np.argsort(owner, kind="stable")
    rows, blocks = rows[order], owner[order].astype(np.int64)
    line = width + ranks(blocks)
    weights = np.zeros((count, line.max(initial=width - 1) + 1, width))
    lower, upper = np.full(weights.shape[:2], -np.inf), np.full(weights.shape[:2], np.inf)
    weights[:, :width], lower[:, :width], upper[:, :width] = (
        np.eye(width),
        program.lower[own],
        program.upper[own],
    )
    entries = program.matrix[rows].tocoo()
    weights[blocks[entries.row], line[entries.row], position[entries.col]] = entries.data
    lower[blocks, line], upper[blocks, line] = program.row_lower[rows], program.row_upper[rows]
    limits = np.hstack([upper, -lower])
    used = np.isfinite(limits).any(axis=0)
    return np.concatenate([weights, -weights], axis=1)[:, used], limits[:, used]
