"""The decomposition of rows of several decisions, as a search that can be paused."""

import time
from dataclasses import replace

import numpy as np

from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.methods.decomposition.blocks import alike_rows, piecewise_relaxations
from emlopt.methods.decomposition.branch_and_price import BranchAndPrice
from emlopt.methods.decomposition.coupling import couple
from emlopt.methods.decomposition.pricing import PiecewisePricer, Pricer
from emlopt.methods.decomposition.spatial_pricing import SpatialPricer
from emlopt.methods.state import SolveState
from emlopt.solvers.numerics.scaling import column_widths
from emlopt.solvers.program.links import with_linear_links


class Decomposition:
    """The `covered` batches get cells, and the others a box search."""

    name = "decomposition"

    def __init__(self, batches: list[Batch], covered: list[Batch], state: SolveState) -> None:
        program, self.state = state.repairer.presolved, state
        taken, width = np.zeros(len(program.products), dtype=bool), column_widths(program)
        groups: list[Pricer] = [PiecewisePricer(cover) for cover in piecewise_relaxations(program, covered, taken)]
        for rows in alike_rows(program, [b for b in nonlinear_batches(batches) if b not in covered], taken):
            groups.append(SpatialPricer(rows.batch, rows.columns, rows.factors, program, width, state))
        # A product of columns of different rows is no row's own.
        rest = replace(with_linear_links(program, batches), products=program.products[:0])
        coupling = couple(rest, groups) if taken.all() else None
        self.search = BranchAndPrice(coupling, groups, state) if coupling else None

    def run(self, deadline: float, threads: int | None = None) -> bool:
        while self.search and self.search.waiting and not self.state.finished and time.perf_counter() < deadline:
            self.search.run(1)
        return bool(self.search and self.search.waiting)
