"""Enumeration of a block's discrete decisions, which leaves a function of one decision for each combination.

A block with a price and a category, say, becomes one curve of the price for each category. The pieces of all those
curves are the block's cells.
"""

from dataclasses import dataclass, replace
from itertools import compress, product
from math import prod

import numpy as np

from emlopt import tuning
from emlopt.bounds.crown import Interval
from emlopt.encode.breakpoints import collapse
from emlopt.encode.cells import Cells
from emlopt.graph.batch import Batch
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class Combinations:
    """`values` (combinations, decisions) lists what the discrete decisions can be together. `free` is left out."""

    values: Floats
    free: int
    listed: Bools

    def spread(self, batch: Batch, program: Program) -> tuple[Ints, Interval]:
        """For each combination within a block's bounds: the block, and its box."""
        lower = program.lower[batch.inputs]
        upper = program.upper[batch.inputs]
        inside = (lower[:, None] <= self.values) & (self.values <= upper[:, None])
        block, which = np.nonzero((inside | ~self.listed).all(axis=2))
        values = self.values[which]
        return block, Interval(np.where(self.listed, values, lower[block]), np.where(self.listed, values, upper[block]))

    def along_free(self, batch: Batch, points: Floats) -> Batch:
        """The blocks as functions of the free decision, with the others at these points."""
        free_terms = batch.term_decision == self.free
        return replace(
            batch,
            offset=batch.graph_inputs(np.where(np.arange(batch.dimension) == self.free, 0.0, points)),
            term_position=batch.term_position[free_terms],
            term_decision=np.zeros(free_terms.sum(), dtype=np.int64),
            coefficients=batch.coefficients[:, free_terms],
            inputs=batch.inputs[:, [self.free]],
        )

    def cells(self, batch: Batch, program: Program) -> Cells:
        """Those of `collapse` for each combination, as boxes with no width along the discrete decisions."""
        block, box = self.spread(batch, program)
        free = [self.free]
        univariate = self.along_free(batch.take(block), box.lower)
        interval = Interval(box.lower[:, free], box.upper[:, free])
        pieces = collapse(univariate, interval, program.integer[univariate.inputs])
        lower = box.lower[pieces.row]
        upper = box.upper[pieces.row]
        lower[:, free] = pieces.lower
        upper[:, free] = pieces.upper
        columns = batch.dimension + batch.graph.output_size
        slope = np.zeros((len(pieces), columns, batch.dimension))
        slope[:, [*free, *range(batch.dimension, columns)], self.free] = pieces.slope[..., 0]
        centre = np.hstack([(lower + upper) / 2, pieces.centre[:, 1:]])
        radius = np.hstack([0 * lower, pieces.radius[:, 1:]])
        return Cells(block[pieces.row], lower, upper, centre, slope, radius)


def combinations_of(batch: Batch, program: Program) -> Combinations | None:
    """None if several decisions are continuous, or if there are too many combinations. The bounds must be finite."""
    is_integer = program.integer[batch.inputs].all(axis=0)
    if (~is_integer).sum() > 1 or batch.dimension > tuning.BLOCK_MOST_COMBINATIONS:
        return None
    lower = np.ceil(program.lower[batch.inputs].min(axis=0))
    upper = np.floor(program.upper[batch.inputs].max(axis=0))
    free = int(np.where(is_integer, upper - lower, np.inf).argmax())
    listed = (np.arange(batch.dimension) != free) | (is_integer & (upper - lower <= 1))
    categories = _categories(batch, program, listed & (lower >= 0) & (upper <= 1))
    alone = np.setdiff1d(np.flatnonzero(listed), np.concatenate([np.empty(0), *categories]))
    count = prod(map(len, categories)) * prod((upper - lower + 1)[alone].tolist())
    if (
        not 1
        <= count
        <= min(tuning.BLOCK_MOST_COMBINATIONS, tuning.COMBINATIONS_MOST_SLOPES / len(batch) / batch.dimension**2)
    ):
        return None
    unit = np.eye(batch.dimension)
    options = [unit[category] for category in categories]
    options += [np.outer(np.arange(lower[k], upper[k] + 1), unit[k]) for k in alone]
    values = np.array([sum(parts, 0 * unit[0]) for parts in product(*options)])
    combinations = Combinations(values, free, listed)
    blocks_with_one, _ = combinations.spread(batch, program)
    return combinations if len(np.unique(blocks_with_one)) == len(batch) else None


def _categories(batch: Batch, program: Program, binary: Bools) -> list[Ints]:
    """Disjoint sets of these decisions, of which a constraint makes exactly one 1 in every block."""
    partitions = _set_partitions(program, batch.inputs[:, binary])
    position = {column: k for k, column in enumerate(batch.inputs[0].tolist()) if binary[k]}
    categories = []
    for columns in partitions:
        if columns and columns <= position.keys():
            category = np.array([position[column] for column in sorted(columns)])
            if all(frozenset(of_block) in partitions for of_block in batch.inputs[:, category].tolist()):
                categories.append(category)
                position = {column: k for column, k in position.items() if column not in columns}
    return categories


def _set_partitions(program: Program, binaries: Ints) -> dict[frozenset[int], None]:
    """The columns of each constraint `sum(columns) == 1` that has one of the `binaries`, as an ordered set."""
    has_binary = program.matrix @ np.isin(np.arange(program.size), binaries) > 0
    matrix = program.matrix[(program.row_lower == 1) & (program.row_upper == 1) & has_binary]
    members = (matrix.indices[start:stop] for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False))
    unweighted = (matrix != 0).sum(axis=1) == (matrix == 1).sum(axis=1)
    return dict.fromkeys(frozenset(columns.tolist()) for columns in compress(members, unweighted))
