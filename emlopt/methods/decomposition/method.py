"""The decomposition of rows of several decisions, as a search that can be paused."""

import time
from dataclasses import replace

import numpy as np

from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.methods.decomposition.blocks import alike_rows, build_covers
from emlopt.methods.decomposition.branch_and_price import BranchAndPrice
from emlopt.methods.decomposition.coupling import couple
from emlopt.methods.decomposition.pricing import Priced, PricedCover
from emlopt.methods.decomposition.spatial_pricing import PricedBoxes
from emlopt.methods.state import Proof
from emlopt.solvers.numerics.scaling import column_widths
from emlopt.solvers.program.links import with_linear_links


class Decomposition:
    """The `covered` batches get cells, and the others a box search."""

    name = "decomposition"

    def __init__(self, batches: list[Batch], covered: list[Batch], proof: Proof) -> None:
        program, self.proof = proof.repairer.narrowed, proof
        taken, width = np.zeros(len(program.products), dtype=bool), column_widths(program)
        groups: list[Priced] = [PricedCover(cover) for cover in build_covers(program, covered, taken)]
        for rows in alike_rows(program, [b for b in nonlinear_batches(batches) if b not in covered], taken):
            groups.append(PricedBoxes(rows.batch, rows.columns, rows.factors, program, width, proof))
        # A product of columns of different rows is no row's own.
        rest = replace(with_linear_links(program, batches), products=program.products[:0])
        coupling = couple(rest, groups) if taken.all() else None
        self.search = BranchAndPrice(coupling, groups, proof) if coupling else None

    def run(self, deadline: float, threads: int | None = None) -> bool:
        while self.search and self.search.waiting and not self.proof.finished and time.perf_counter() < deadline:
            self.search.run(1)
        return bool(self.search and self.search.waiting)
