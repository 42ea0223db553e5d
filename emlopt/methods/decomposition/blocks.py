"""The blocks of Dantzig-Wolfe decomposition: whether a problem has them, and their grouping for pricing.

A block is one evaluation of a trained model: its decisions, its outputs, and the products among those. Blocks of the
same shape form a group, which is priced in one vectorised call.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from emlopt import tuning
from emlopt.bounds.crown import Interval
from emlopt.bounds.linearity import has_exact_jumps, is_piecewise_linear
from emlopt.encode.breakpoints import EvaluationFunction, collapse
from emlopt.encode.cells import Cells
from emlopt.graph.batch import Batch
from emlopt.methods.decomposition.combinations import combinations_of
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation, with_products
from emlopt.presolve.problem import Problem
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.scaling import column_widths
from emlopt.solvers.program.links import output_columns
from emlopt.solvers.program.program import Program


def collapsible_batches(problem: Problem) -> list[Batch]:
    """Those whose evaluations can each be listed as pieces."""
    return [batch for batch in problem.nonlinear if _is_collapsible(batch, problem.presolved)]


def _is_collapsible(batch: Batch, program: Program) -> bool:
    if not _is_bounded(batch, program):
        return False
    if batch.dimension == 1:
        return bool(batch.nonlinear.all()) and has_exact_jumps(batch)
    combinations = combinations_of(batch, program)
    return combinations is not None and has_exact_jumps(combinations.along_free(batch, program.lower[batch.inputs]))


def _is_bounded(batch: Batch, program: Program) -> bool:
    return bool(np.isfinite((program.upper - program.lower)[batch.inputs]).all())


def is_decomposable(problem: Problem) -> bool:
    """Whether the blocks have few decisions each, too many for one box, and none feeds or shares one with another."""
    batches = problem.nonlinear
    program = problem.presolved
    inputs = np.concatenate([np.empty(0, dtype=np.int64), *(batch.inputs.ravel() for batch in batches)])
    blocks = sum(map(len, batches))
    free = (program.upper > program.lower)[inputs].sum()
    if (
        free <= tuning.MOST_BOX_SIDES - 2
        or blocks < tuning.DECOMPOSITION_FEWEST_BLOCKS
        or len(np.unique(inputs)) < len(inputs)
    ):
        return False
    for batch in batches:
        # The binaries of a category are no sides of a box.
        sides = (~program.integer | (program.upper - program.lower > 1))[batch.inputs].sum(axis=1).max()
        if (
            sides > tuning.BLOCK_MOST_DECISIONS
            or not _is_bounded(batch, program)
            or np.isin(batch.outputs, inputs).any()
        ):
            return False
    # Equations that link outputs to inputs make a chain.
    equations = abs(program.matrix[program.row_lower == program.row_upper])
    outputs = output_columns(batches)
    has_input = equations @ np.isin(np.arange(program.size), inputs) > 0
    has_output = equations @ np.isin(np.arange(program.size), outputs) > 0
    return bool((has_input & has_output).sum() < blocks / 2)


@dataclass(frozen=True, eq=False)
class BlockGroup:
    """Blocks of one batch with the same products of their own columns, and the same integer decisions."""

    batch: Batch
    # The batch that they were taken from.
    source: Batch
    # (blocks, columns): decisions, outputs and products.
    columns: Ints
    # (products, 2): the positions in a block of each product's factors.
    factors: Ints


def block_groups(program: Program, batches: list[Batch], taken: Bools) -> Iterator[BlockGroup]:
    """Group the blocks, and mark in `taken` which of the program's products lie within one."""
    product_of = {(min(a, b), max(a, b)): number for number, (_, a, b) in enumerate(program.products.tolist())}
    for batch in batches:
        columns = np.hstack([batch.inputs, batch.outputs])
        pairs = [(a, b) for b in range(columns.shape[1]) for a in range(b + 1)] if product_of else []
        # (blocks, pairs): the number of the product of each pair of a block's columns, or -1.
        numbers = np.array(
            [[product_of.get((min(c[a], c[b]), max(c[a], c[b])), -1) for a, b in pairs] for c in columns.tolist()],
            dtype=np.int64,
        )
        taken[numbers[numbers >= 0]] = True
        kinds = np.hstack([numbers >= 0, program.integer[batch.inputs] & (batch.dimension > 1)])
        patterns, pattern_of = np.unique(kinds, axis=0, return_inverse=True)
        for index, has_product in enumerate(patterns[:, : len(pairs)]):
            members = np.flatnonzero(pattern_of == index)
            factors = np.array(pairs, dtype=np.int64).reshape(-1, 2)[has_product]
            products = program.products[numbers[members][:, has_product], 0]
            yield BlockGroup(batch.take(members), batch, np.hstack([columns[members], products]), factors)


class _Shape(NamedTuple):
    """Blocks that agree in this can share a relaxation. Exact cells need no function, so their models may differ."""

    function: EvaluationFunction | None
    jumps: bool
    dimension: int
    columns: int
    factors: bytes


class _Part(NamedTuple):
    blocks: BlockGroup
    cells: Cells


def piecewise_relaxations(program: Program, batches: list[Batch], taken: Bools) -> list[PiecewiseRelaxation]:
    """One for each shape of block. `taken` is marked as in `block_groups`."""
    parts_by_shape: dict[_Shape, list[_Part]] = defaultdict(list)
    for blocks in block_groups(program, batches, taken):
        batch = blocks.batch
        box = Interval(program.lower[batch.inputs], program.upper[batch.inputs])
        if batch.dimension > 1 and (combinations := combinations_of(blocks.source, program)):
            univariate = combinations.along_free(batch, box.lower)
            cells = combinations.cells(batch, program)
        else:
            univariate = batch
            cells = collapse(batch, box, program.integer[batch.inputs])
        function = None if is_piecewise_linear(univariate) else EvaluationFunction(batch)
        jumps = batch.graph.has_jumps
        shape = _Shape(function, jumps, batch.dimension, blocks.columns.shape[1], blocks.factors.tobytes())
        parts_by_shape[shape].append(_Part(blocks, cells))
    width = column_widths(program)
    return [_joined(shape, parts, program, width) for shape, parts in parts_by_shape.items()]


def _joined(shape: _Shape, parts: list[_Part], program: Program, width: Floats) -> PiecewiseRelaxation:
    checkpoint()
    columns = np.vstack([part.blocks.columns for part in parts])
    factors = parts[0].blocks.factors
    firsts = np.cumsum([0, *(len(part.blocks.columns) for part in parts[:-1])])
    renumbered = [replace(part.cells, row=part.cells.row + first) for part, first in zip(parts, firsts, strict=True)]
    cells = with_products(Cells.joined(renumbered), factors)
    integer = program.integer[columns[:, : shape.dimension]]
    return PiecewiseRelaxation(columns, factors, integer, width[columns], cells, shape.function, shape.jumps)
