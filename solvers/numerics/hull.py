"""The convex hull of some points: membership, projection in the 1-norm, and extent along an axis.

In few dimensions, Quickhull drops the inner points and lists the facets (Barber, Dobkin and Huhdanpaa, 1996, "The
Quickhull algorithm for convex hulls"). What the facets cannot answer, one warm-started LP over the convex combinations
of the points does.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import ConvexHull, QhullError

from emlopt import tuning
from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.program.builder import box_program


class Hull:
    """The points should be scaled to a range of about 1. In a query, NaN is a coordinate that is free."""

    def __init__(self, points: Floats) -> None:
        self.points = np.unique(points, axis=0)
        # Lines `a, b` with `a @ x + b <= 0`, where the hull has an inside and few dimensions.
        self.facets: Floats | None = None
        if points.shape[1] == 1:
            self.points = self.points[[0, -1]]
        elif points.shape[1] <= tuning.HULL_MOST_FACET_DIMENSIONS:
            with suppress(QhullError):
                hull = ConvexHull(self.points)
                self.points = self.points[hull.vertices]
                self.facets = np.unique(hull.equations.round(tuning.HULL_FACET_DECIMALS), axis=0)

    @cached_property
    def _lp(self) -> WarmLp:
        """Its columns are the query, how far the hull's point is above and below that, and the points' weights."""
        count, size = self.points.shape
        identity = np.eye(size)
        matrix = np.block(
            [[identity, identity, -identity, -self.points.T], [np.zeros((1, 3 * size)), np.ones((1, count))]]
        )
        sides = np.append(np.zeros(size), 1.0)
        columns = 3 * size + count
        program = box_program(np.zeros(columns), np.full(columns, np.inf))
        cost = np.isin(np.arange(columns) // size, (1, 2)).astype(float)
        return WarmLp(replace(program, cost=cost, matrix=csr_array(matrix), row_lower=sides, row_upper=sides))

    def __getstate__(self) -> dict[str, object]:
        return {"points": self.points, "facets": self.facets}

    def nearest(self, query: Floats) -> tuple[float, Floats]:
        """The sum of the moves that take the query into the hull, and where they end."""
        size = len(query)
        free = np.isnan(query)
        self._lp.set_bounds(np.arange(size), np.where(free, -np.inf, query), np.where(free, np.inf, query))
        solution = self._lp.solve()
        return solution.objective, np.where(free, np.nan, solution.x[3 * size :] @ self.points)

    def holds(self, point: Floats, tolerance: float) -> bool:
        """Whether moves that sum to `tolerance` take the point into the hull. Only a close call needs the LP."""
        if self.facets is not None:
            beyond = (self.facets[:, :-1] @ point + self.facets[:, -1]).max()
            if beyond <= 0 or beyond > tolerance:
                return bool(beyond <= 0)
        return self.nearest(point)[0] <= tolerance

    def extent(self, query: Floats, coordinate: int) -> tuple[float, float]:
        """The range of a free coordinate, with the others as near to the query as the hull allows."""
        self.nearest(query)
        ends = []
        column = np.array([coordinate])
        for cost in (tuning.HULL_EXTENT_COST, -tuning.HULL_EXTENT_COST):
            self._lp.set_costs(column, np.array([cost]))
            ends.append(float(self._lp.solve().x[3 * len(query) :] @ self.points[:, coordinate]))
        self._lp.set_costs(column, np.zeros(1))
        return min(ends), max(ends)
