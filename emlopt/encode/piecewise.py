"""Smooth functions of one column, in pieces."""

from dataclasses import dataclass

import numpy as np

from emlopt.encode.cells import Cells
from emlopt.graph.curves import Curve, bands, values_and_slopes
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.program.builder import Names

MOST_HALVINGS = 12


@dataclass(frozen=True, eq=False)
class CurveColumns:
    """`columns` (count, 2) hold an argument between `lower` and `upper`, and the curve's value there."""

    curve: Curve
    columns: Ints
    lower: Floats
    upper: Floats
    names: Names
    # The node and the flat entries that they stand for.
    node: int
    entries: Ints

    def values(self, rows: Ints, points: Floats) -> Floats:
        return np.asarray(values_and_slopes(self.curve, points)[0])

    def enclose(self, rows: Ints, lower: Floats, upper: Floats) -> Cells:
        slope, least, most = bands(self.curve, lower, upper)[:3]
        middle, half = (lower + upper) / 2, (upper - lower) / 2
        centre, slopes = np.hstack([middle, slope * middle + (least + most) / 2]), np.hstack([half, slope * half])
        return Cells(rows, lower, upper, centre, slopes[..., None], np.hstack([0 * half, (most - least) / 2]))

    def chords(self, tolerance: float, cuts: Floats) -> tuple[Cells, Floats]:
        """Straight pieces from point to point on the curve, and for each line how far they can be from it.

        That is at most `tolerance` times the range of its value. Pieces also end at each line's `cuts`.
        """
        edges = np.sort(np.column_stack([self.lower, cuts, self.upper]).clip(self.lower[:, None], self.upper[:, None]))
        row, side = np.nonzero(np.diff(edges) > 0)
        lower, upper = edges[row, side], edges[row, side + 1]
        lowest, highest = bands(self.curve, self.lower, self.upper)[3:]
        for halving in range(MOST_HALVINGS + 1):
            slope, least, most = bands(self.curve, lower, upper)[:3]
            start = values_and_slopes(self.curve, lower)[0] - slope * lower
            error = np.maximum(most - start, start - least)
            coarse = error > tolerance * (highest - lowest)[row]
            if not coarse.any() or halving == MOST_HALVINGS:
                break
            middle, later = (lower + upper)[coarse] / 2, np.flatnonzero(coarse) + 1
            row = np.insert(row, later, row[coarse])
            lower, upper = np.insert(lower, later, middle), np.insert(upper, later - 1, middle)
        worst = np.zeros(len(self.lower))
        np.maximum.at(worst, row, error)
        left, right = (np.column_stack([end, self.values(row, end)]) for end in (lower, upper))
        return Cells.between(row, left, right), worst
