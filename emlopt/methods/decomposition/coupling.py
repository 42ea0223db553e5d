"""The linking constraints of Dantzig-Wolfe decomposition, sorted from those that concern one block.

A constraint on one block goes into that block's pricing problem, and all others into the master problem. Before that,
a variable that two blocks share is copied, with a linking equation between the copies, and a variable that one block
defines is substituted away, so that its constraints may become the block's.
"""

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
    """`program` holds only the linking constraints, each scaled to size 1. Blocks are numbered group by group."""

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
    """Gives each pricer the constraints that concern one of its blocks. None if a block is then infeasible."""
    program, columns = _with_private_columns(relaxation, groups)
    firsts = np.cumsum([0, *map(len, columns)])
    block = np.full(program.size, -1)
    position = np.zeros(program.size, dtype=np.int64)
    for group_columns, first in zip(columns, firsts, strict=False):
        block[group_columns] = first + np.arange(len(group_columns))[:, None]
        position[group_columns] = np.arange(group_columns.shape[1])
    program, original = _without_definitions(program, block)

    lowest, highest = _block_span(program.matrix, block)
    local = (lowest == highest) & (lowest >= 0)
    for group, group_columns, first in zip(groups, columns, firsts, strict=False):
        constraints = np.flatnonzero(local & (first <= lowest) & (lowest < first + len(group_columns)))
        if not group.add_block_constraints(
            *_local_limits(program, group_columns, constraints, lowest[constraints] - first, position)
        ):
            return None
    linking = np.flatnonzero(~local & (np.diff(program.matrix.indptr) > 0))
    width = working_widths(program, block >= 0)
    unit = units(row_maxima(program.matrix[linking], width * (program.lower < program.upper)), 1.0)
    linking_program = replace(
        program,
        matrix=csr_array(diags_array(1 / unit) @ program.matrix[linking]),
        row_lower=program.row_lower[linking] / unit,
        row_upper=program.row_upper[linking] / unit,
    )
    return Coupling(linking_program, columns, block, original, width)


def _with_private_columns(program: Program, groups: list[Pricer]) -> tuple[Program, list[Ints]]:
    """Give each further use of a column a copy of it, so that no column is in two blocks."""
    flat = np.concatenate([group.columns.ravel() for group in groups])
    _, first_uses = np.unique(flat, return_index=True)
    repeats = np.delete(np.arange(len(flat)), first_uses)
    if len(repeats):
        builder = Builder(program)
        shared = flat[repeats]
        flat[repeats] = builder.add_columns(program.lower[shared], program.upper[shared])
        builder.equate(Linear.of(flat[repeats]), Linear.of(shared))
        program = builder.build()
    parts = np.split(flat, np.cumsum([group.columns.size for group in groups])[:-1])
    return program, [part.reshape(group.columns.shape) for part, group in zip(parts, groups, strict=True)]


def _block_span(matrix: csr_array, block: Ints) -> tuple[Floats, Floats]:
    """The lowest and the highest block among each constraint's columns."""
    pattern = csr_array(matrix != 0) * 1.0
    top = block.max() + 1.0
    return top - row_maxima(pattern, top - block), row_maxima(pattern, block.astype(float) + 1) - 1


def _without_definitions(program: Program, block: Ints) -> tuple[Program, Linear]:
    """Substitute columns that an equation defines from one block, such as a product's revenue."""
    size = program.size
    outside = block < 0
    outside_terms = csr_array(program.matrix @ diags_array(outside * 1.0))
    block_terms = csr_array(program.matrix @ diags_array(~outside * 1.0))
    lowest, highest = _block_span(block_terms, block)
    is_equation = program.row_lower == program.row_upper
    has_one_outside = np.diff(outside_terms.indptr) == 1
    constraints = np.flatnonzero(is_equation & has_one_outside & (lowest == highest))
    candidates = outside_terms.indices[outside_terms.indptr[constraints]].astype(np.int64)
    is_continuous = ~program.integer[candidates]
    # A column that several equations define takes the first.
    defined, first = np.unique(candidates[is_continuous], return_index=True)
    constraints = constraints[is_continuous][first]
    identity = Linear.of(np.arange(size))
    if not len(constraints):
        return program, identity
    pivots = outside_terms.data[outside_terms.indptr[constraints]]
    definitions = Linear(block_terms[constraints], -program.row_lower[constraints]) * (-1 / pivots)
    original = identity * ~np.isin(np.arange(size), defined) + definitions.summed(defined, size)
    others = np.delete(np.arange(len(program.row_lower)), constraints)
    # The bounds of a substituted column become constraints.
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


def _local_limits(
    program: Program, group_columns: Ints, constraints: Ints, owner: Floats, position: Ints
) -> tuple[Floats, Floats]:
    """The bounds and the `constraints` of each block, as `weights @ columns <= limits`."""
    count, width = group_columns.shape
    order = np.argsort(owner, kind="stable")
    constraints = constraints[order]
    blocks = owner[order].astype(np.int64)
    # A block's bounds take its first slots, and its constraints follow.
    slot = width + ranks(blocks)
    weights = np.zeros((count, slot.max(initial=width - 1) + 1, width))
    lower = np.full(weights.shape[:2], -np.inf)
    upper = np.full(weights.shape[:2], np.inf)
    weights[:, :width] = np.eye(width)
    lower[:, :width] = program.lower[group_columns]
    upper[:, :width] = program.upper[group_columns]
    entries = program.matrix[constraints].tocoo()
    weights[blocks[entries.row], slot[entries.row], position[entries.col]] = entries.data
    lower[blocks, slot] = program.row_lower[constraints]
    upper[blocks, slot] = program.row_upper[constraints]
    limits = np.hstack([upper, -lower])
    used = np.isfinite(limits).any(axis=0)
    return np.concatenate([weights, -weights], axis=1)[:, used], limits[:, used]
