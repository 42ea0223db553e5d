"""A row with one free decision and a few discrete ones, such as a price and a category, is so many rows of one."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from emlopt.bounds.crown import Interval
from emlopt.encode.breakpoints import collapse
from emlopt.encode.cells import Cells
from emlopt.graph.batch import Batch
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.program.program import Program

# For one row. Each piece of each combination holds a square of slopes, and a batch may have so many of those.
MOST_COMBINATIONS, MOST_SLOPES = 64, 600_000


@dataclass(frozen=True, eq=False)
class Combinations:
    """`values` (combinations, decisions) lists what the discrete decisions can be together. `free` is left out."""

    values: Floats
    free: int
    listed: Bools

    def spread(self, batch: Batch, program: Program) -> tuple[Ints, Interval]:
        """For each combination within a row's bounds: the row, and its box."""
        lower, upper = program.lower[batch.inputs], program.upper[batch.inputs]
        inside = (lower[:, None] <= self.values) & (self.values <= upper[:, None])
        row, which = np.nonzero((inside | ~self.listed).all(axis=2))
        return row, Interval(*(np.where(self.listed, self.values[which], side[row]) for side in (lower, upper)))

    def along_free(self, batch: Batch, points: Floats) -> Batch:
        """The rows as functions of the free decision, with the others at these points."""
        own = batch.term_decision == self.free
        return replace(
            batch,
            offset=batch.graph_inputs(np.where(np.arange(batch.dimension) == self.free, 0.0, points)),
            term_position=batch.term_position[own],
            term_decision=np.zeros(own.sum(), dtype=np.int64),
            coefficients=batch.coefficients[:, own],
            inputs=batch.inputs[:, [self.free]],
        )

    def cells(self, batch: Batch, program: Program) -> Cells:
        """Those of `collapse` for each combination, as boxes with no width along the discrete decisions."""
        (row, box), free, count = self.spread(batch, program), [self.free], batch.dimension
        single = self.along_free(batch.take(row), box.lower)
        flat = collapse(single, Interval(box.lower[:, free], box.upper[:, free]), program.integer[single.inputs])
        lower, upper = box.lower[flat.row], box.upper[flat.row]
        lower[:, free], upper[:, free] = flat.lower, flat.upper
        slope = np.zeros((len(flat), count + batch.graph.output_size, count))
        slope[:, [*free, *range(count, slope.shape[1])], self.free] = flat.slope[..., 0]
        centre, radius = (
            np.hstack([(lower + upper) / 2, flat.centre[:, 1:]]),
            np.hstack([0 * lower, flat.radius[:, 1:]]),
        )
        return Cells(row[flat.row], lower, upper, centre, slope, radius)


def combinations_of(batch: Batch, program: Program) -> Combinations | None:
    """None if several decisions are continuous, or if there are too many combinations. The bounds must be finite."""
    whole = program.integer[batch.inputs].all(axis=0)
    if (~whole).sum() > 1 or batch.dimension > MOST_COMBINATIONS:
        return None
    lower, upper = np.ceil(program.lower[batch.inputs].min(axis=0)), np.floor(program.upper[batch.inputs].max(axis=0))
    free = int(np.where(whole, upper - lower, np.inf).argmax())
    listed = (np.arange(batch.dimension) != free) | (whole & (upper - lower <= 1))
    groups = _categories(batch, program, listed & (lower >= 0) & (upper <= 1))
    alone = np.setdiff1d(np.flatnonzero(listed), np.concatenate([np.empty(0), *groups]))
    count = prod(map(len, groups)) * prod((upper - lower + 1)[alone].tolist())
    if not 1 <= count <= min(MOST_COMBINATIONS, MOST_SLOPES / len(batch) / batch.dimension**2):
        return None
    unit = np.eye(batch.dimension)
    options = [unit[own] for own in groups] + [np.outer(np.arange(lower[k], upper[k] + 1), unit[k]) for k in alone]
    found = Combinations(np.array([sum(parts, 0 * unit[0]) for parts in product(*options)]), free, listed)
    return found if len(np.unique(found.spread(batch, program)[0])) == len(batch) else None


def _categories(batch: Batch, program: Program, binary: Bools) -> list[Ints]:
    """Disjoint sets of these decisions, of which a constraint makes exactly one 1 in every row."""
    own_columns = np.isin(np.arange(program.size), batch.inputs[:, binary])
    matrix = program.matrix[(program.row_lower == 1) & (program.row_upper == 1) & (program.matrix @ own_columns > 0)]
    members = (matrix.indices[start:stop] for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False))
    unweighted = (matrix != 0).sum(axis=1) == (matrix == 1).sum(axis=1)
    sets = dict.fromkeys(frozenset(own.tolist()) for own, plain in zip(members, unweighted, strict=True) if plain)
    position, groups = {column: k for k, column in enumerate(batch.inputs[0].tolist()) if binary[k]}, []
    for columns in sets:
        if columns and columns <= position.keys():
            own = np.array([position[column] for column in sorted(columns)])
            if all(frozenset(line) in sets for line in batch.inputs[:, own].tolist()):
                groups.append(own)
                position = {column: k for column, k in position.items() if column not in columns}
    return groups
