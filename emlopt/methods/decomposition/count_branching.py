"""Branching on how many rows are high, not on which.

Where many alike rows each have a low and a high optimum, as under a shared budget with S-shaped returns, fixing one
row only moves the fractional mix to its twin. A whole count of the high rows removes it from all of them at once.
"""

from dataclasses import replace

import numpy as np

from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.solvers.arrays import Floats, run_starts
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program

# The rows nearest to changing sides set the classes of distance.
FICKLE_ROWS, CLASSES = 20, 3
GRID = 25


def with_count(
    relaxation: Program, cover: PiecewiseRelaxation, weights: Floats, jump: float
) -> tuple[Program, PiecewiseRelaxation]:
    """Copies with a further column that says if a row is high, and integer columns that count those rows.

    `weights` are the columns' costs at good prices, and `jump` is a typical distance between a row's two optima. One
    count is of all rows, and the others are of rows whose optima are about as far apart.
    """
    cover, cells = replace(cover), cover.cells
    firsts, line = np.flatnonzero(run_starts(cells.row)), np.arange(len(weights))
    places, costs = np.empty((2, len(weights), GRID))
    for i, points in enumerate(np.linspace(cells.lower[firsts], cells.upper[np.roll(firsts, -1) - 1], GRID)):
        chosen = cover.locate(points)
        values = cover.values(chosen, np.clip(points, cells.lower[chosen], cells.upper[chosen]))
        places[:, i], costs[:, i] = values[:, 0], (values * weights).sum(axis=1)
    best = costs.argmin(axis=1)
    distance, excess = np.abs(places - places[line, best, None]), costs - costs[line, best, None]
    far = distance >= jump / 5
    other = np.where(far, excess / (distance + ~far) ** 2, np.inf).argmin(axis=1)
    # With the cut on the ridge between the two, a row cannot change sides by halves at little cost.
    between = (np.arange(GRID) - best[:, None]) * (np.arange(GRID) - other[:, None]) <= 0
    ridge = np.where(between, costs, -np.inf).argmax(axis=1)
    counted, apart = far[line, other], distance[line, other]
    cut = np.where(
        counted, np.where(ridge == other, (places[line, best] + places[line, other]) / 2, places[line, ridge]), np.inf
    )
    fickle = apart[np.argsort(np.where(counted, excess[line, other], np.inf))[:FICKLE_ROWS]]
    kind = np.searchsorted(np.linspace(fickle.min(), fickle.max(), CLASSES + 1)[1:-1], apart)
    crossed = np.flatnonzero((cells.lower[:, 0] < cut[cells.row]) & (cut[cells.row] < cells.upper[:, 0]))
    cover.cut(crossed, np.zeros_like(crossed), cut[cells.row[crossed], None])

    cells, rows, builder = cover.cells, len(cut), Builder(relaxation)
    high = builder.add_columns(np.zeros(rows), np.ones(rows))
    counts = builder.add_columns(np.zeros(CLASSES + 1), np.full(CLASSES + 1, float(rows)), integer=True)
    builder.equate(Linear.of(high).summed(kind, CLASSES), Linear.of(counts[1:]))
    builder.equate(Linear.of(counts[1:]).summed(np.zeros(CLASSES, dtype=np.int64), 1), Linear.of(counts[:1]))
    at = cover.columns.shape[1] - len(cover.factors)
    cells = replace(
        cells,
        centre=np.insert(cells.centre, at, cells.upper[:, 0] > cut[cells.row], axis=1),
        slope=np.insert(cells.slope, at, 0.0, axis=1),
        radius=np.insert(cells.radius, at, 0.0, axis=1),
    )
    columns, width = np.insert(cover.columns, at, high, axis=1), np.insert(cover.width, at, 1.0, axis=1)
    return builder.build(), replace(cover, columns=columns, width=width, cells=cells)
