"""Which rows are priced one by one, and setting them up."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from emlopt.bounds.crown import Interval
from emlopt.bounds.pieces import has_exact_jumps, is_piecewise_linear
from emlopt.encode.breakpoints import RowFunction, collapse
from emlopt.encode.cells import Cells
from emlopt.graph.batch import Batch
from emlopt.graph.nodes import Trees
from emlopt.methods.decomposition.combinations import combinations_of
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation, with_products
from emlopt.methods.spatial.workers import MOST_BOX_SIDES
from emlopt.presolve.problem import Problem
from emlopt.solvers.arrays import Bools, Ints
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.scaling import column_widths
from emlopt.solvers.program.links import output_columns
from emlopt.solvers.program.program import Program

MOST_ROW_DECISIONS = 4


def collapsible_batches(problem: Problem) -> list[Batch]:
    """Those whose evaluations can each be listed as pieces."""
    return [batch for batch in problem.nonlinear if _is_collapsible(batch, problem.presolved)]


def _is_collapsible(batch: Batch, program: Program) -> bool:
    if not _is_bounded(batch, program):
        return False
    if batch.dimension == 1:
        return bool(batch.nonlinear.all()) and has_exact_jumps(batch)
    found = combinations_of(batch, program)
    return found is not None and has_exact_jumps(found.along_free(batch, program.lower[batch.inputs]))


def _is_bounded(batch: Batch, program: Program) -> bool:
    return bool(np.isfinite((program.upper - program.lower)[batch.inputs]).all())


def is_decomposable(problem: Problem) -> bool:
    """Whether these are rows of few decisions, too many for one box, and none feeds or shares one with another."""
    batches, program = problem.nonlinear, problem.presolved
    inputs = np.concatenate([np.empty(0, dtype=np.int64), *(batch.inputs.ravel() for batch in batches)])
    rows, free = sum(map(len, batches)), (program.upper > program.lower)[inputs].sum()
    if free <= MOST_BOX_SIDES - 2 or rows < 3 or len(np.unique(inputs)) < len(inputs):
        return False
    for batch in batches:
        # The binaries of a category are no sides of a box.
        sides = (~program.integer | (program.upper - program.lower > 1))[batch.inputs].sum(axis=1).max()
        if sides > MOST_ROW_DECISIONS or not _is_bounded(batch, program) or np.isin(batch.outputs, inputs).any():
            return False
    # Equations that tie outputs to inputs make a chain.
    equations = abs(program.matrix[program.row_lower == program.row_upper])
    outputs = output_columns(batches)
    given, computed = (equations @ np.isin(np.arange(program.size), own) > 0 for own in (inputs, outputs))
    return bool((given & computed).sum() < rows / 2)


@dataclass(frozen=True, eq=False)
class Alike:
    """Rows of one batch with the same products of their own columns, and the same integer decisions."""

    batch: Batch
    # The batch that they were taken from.
    source: Batch
    # (rows, columns): decisions, outputs and products. (products, 2): the positions of each one's factors.
    columns: Ints
    factors: Ints


def alike_rows(program: Program, batches: list[Batch], taken: Bools) -> Iterator[Alike]:
    """Also marks, in `taken`, which of the program's products the rows take over."""
    product_of = {(min(a, b), max(a, b)): number for number, (_, a, b) in enumerate(program.products.tolist())}
    for batch in batches:
        columns = np.hstack([batch.inputs, batch.outputs])
        pairs = [(a, b) for b in range(columns.shape[1]) for a in range(b + 1)] if product_of else []
        numbers = np.array(
            [[product_of.get((min(c[a], c[b]), max(c[a], c[b])), -1) for a, b in pairs] for c in columns.tolist()],
            dtype=np.int64,
        )
        taken[numbers[numbers >= 0]] = True
        kinds = np.hstack([numbers >= 0, program.integer[batch.inputs] & (batch.dimension > 1)])
        patterns, pattern_of = np.unique(kinds, axis=0, return_inverse=True)
        for i, pattern in enumerate(patterns[:, : len(pairs)]):
            rows, factors = np.flatnonzero(pattern_of == i), np.array(pairs, dtype=np.int64).reshape(-1, 2)[pattern]
            products = program.products[numbers[rows][:, pattern], 0]
            yield Alike(batch.take(rows), batch, np.hstack([columns[rows], products]), factors)


def piecewise_relaxations(program: Program, batches: list[Batch], taken: Bools) -> list[PiecewiseRelaxation]:
    # Exact cells need no function, so those of different batches can share a cover.
    merged: dict[tuple[RowFunction | None, bool, int, int, bytes], list[tuple[Alike, Cells]]] = defaultdict(list)
    for rows in alike_rows(program, batches, taken):
        batch = single = rows.batch
        box = Interval(program.lower[batch.inputs], program.upper[batch.inputs])
        if batch.dimension > 1 and (found := combinations_of(rows.source, program)):
            single, cells = found.along_free(batch, box.lower), found.cells(batch, program)
        else:
            cells = collapse(batch, box, program.integer[batch.inputs])
        function = None if is_piecewise_linear(single) else RowFunction(batch)
        key = function, batch.graph.has(Trees), batch.dimension, rows.columns.shape[1], rows.factors.tobytes()
        merged[key].append((rows, cells))
    covers, width = [], column_widths(program)
    for (function, jumps, dimension, _, _), parts in merged.items():
        checkpoint()
        columns, factors = np.vstack([rows.columns for rows, _ in parts]), parts[0][0].factors
        firsts = np.cumsum([0, *(len(rows.columns) for rows, _ in parts[:-1])])
        cells = Cells.joined([replace(c, row=c.row + first) for (_, c), first in zip(parts, firsts, strict=True)])
        integer = program.integer[columns[:, :dimension]]
        covers.append(
            PiecewiseRelaxation(
                columns, factors, integer, width[columns], with_products(cells, factors), function, jumps
            )
        )
    return covers
