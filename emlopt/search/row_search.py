"""The decomposition of rows of several decisions, as a search that can be paused."""

import time
from dataclasses import replace

import numpy as np

from emlopt.batch import Batch, nonlinear_batches
from emlopt.search.build_covers import alike_rows, build_covers
from emlopt.search.coupling import couple
from emlopt.search.decompose import BranchAndPrice
from emlopt.search.priced import Priced, PricedCover
from emlopt.search.priced_boxes import PricedBoxes
from emlopt.solvers.links import with_linear_links
from emlopt.solvers.proof import Proof
from emlopt.solvers.scaling import column_widths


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
