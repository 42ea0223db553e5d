"""Piecewise linear relaxation and approximation of a smooth function of one column.

The relaxation holds the curve in a band on each piece, so it keeps every true solution. The approximation joins points
on the curve by chords, and halves each piece until its error is small enough. See Geißler, Martin, Morsi and Schewe
(2012), "Using Piecewise Linear Functions for Solving MINLPs".
"""

from dataclasses import dataclass

import numpy as np

from emlopt import tuning
from emlopt.encode.cells import Cells
from emlopt.graph.curves import Curve, bands, values_and_slopes
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.program.builder import Names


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

    def relax_on(self, rows: Ints, lower: Floats, upper: Floats) -> Cells:
        slope, least, most, _, _ = bands(self.curve, lower, upper)
        middle = (lower + upper) / 2
        half = (upper - lower) / 2
        centre = np.hstack([middle, slope * middle + (least + most) / 2])
        slopes = np.hstack([half, slope * half])
        return Cells(rows, lower, upper, centre, slopes[..., None], np.hstack([0 * half, (most - least) / 2]))

    def chords(self, tolerance: float, cuts: Floats) -> tuple[Cells, Floats]:
        """Straight pieces from point to point on the curve, and for each line how far they can be from it.

        That is at most `tolerance` times the range of its value. Pieces also end at each line's `cuts`.
        """
        edges = np.sort(np.column_stack([self.lower, cuts, self.upper]).clip(self.lower[:, None], self.upper[:, None]))
        line, side = np.nonzero(np.diff(edges) > 0)
        lower = edges[line, side]
        upper = edges[line, side + 1]
        *_, lowest, highest = bands(self.curve, self.lower, self.upper)
        for halving in range(tuning.CHORD_MOST_HALVINGS + 1):
            slope, least, most, _, _ = bands(self.curve, lower, upper)
            start = values_and_slopes(self.curve, lower)[0] - slope * lower
            error = np.maximum(most - start, start - least)
            coarse = error > tolerance * (highest - lowest)[line]
            if not coarse.any() or halving == tuning.CHORD_MOST_HALVINGS:
                break
            middle = (lower + upper)[coarse] / 2
            later = np.flatnonzero(coarse) + 1
            line = np.insert(line, later, line[coarse])
            lower = np.insert(lower, later, middle)
            upper = np.insert(upper, later - 1, middle)
        worst = np.zeros(len(self.lower))
        np.maximum.at(worst, line, error)
        left, right = (np.column_stack([end, self.values(line, end)]) for end in (lower, upper))
        return Cells.between(line, left, right), worst
