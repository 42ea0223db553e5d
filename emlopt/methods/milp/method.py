"""The methods that write the models as rows for a back-end: the decomposition, and the MILP."""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from emlopt.bounds.probing import Prober
from emlopt.encode.bilinear import product_relaxations
from emlopt.encode.neuron_obbt import tight_bounds
from emlopt.encode.relaxation import Relaxation, relax
from emlopt.encode.relu import ReluEncoding
from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.methods.decomposition.blocks import piecewise_relaxations
from emlopt.methods.decomposition.branch_and_price import BranchAndPrice, decompose
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.methods.milp.node_relaxation import NodeRelaxation
from emlopt.methods.milp.refinement import refine_until_proven
from emlopt.methods.state import SolveState
from emlopt.solvers.backends.backend import Backend
from emlopt.solvers.errors import EmloptError
from emlopt.solvers.program.links import with_linear_links
from emlopt.solvers.program.program import Program

# Tightening by LP may take this share of the time limit, and no more seconds than this.
TIGHTENING_SHARE, TIGHTENING_SECONDS = 0.2, 20.0
# A MILP over so many cells is slow to find good solutions. Each try on a few of them gets these seconds.
MANY_CELLS, NEAR_SECONDS = 2000, 2.0


def enclose(
    batches: list[Batch], covered: list[Batch], backend: Backend, relu: ReluEncoding, state: SolveState
) -> bool:
    """Work on `state`, with cells for the `covered` batches, and the others node by node. See `refine_until_proven`."""
    presolved = state.repairer.presolved
    with state.timing("encoding"):
        taken = np.zeros(len(presolved.products), dtype=bool)
        covers = piecewise_relaxations(presolved, covered, taken)
        program = replace(with_linear_links(presolved, batches), products=presolved.products[~taken])
        deadline = time.perf_counter() + min(TIGHTENING_SHARE * state.limits.seconds_left, TIGHTENING_SECONDS)
        wide = [batch for batch in nonlinear_batches(batches) if batch not in covered]
        boxes = [(batch, presolved.lower[batch.inputs], presolved.upper[batch.inputs]) for batch in wide]
        bounded = [
            (box[0], tight_bounds(*box, lambda: 0.0 if state.finished else deadline - time.perf_counter()))
            for box in boxes
        ]
        relaxations: list[Relaxation] = [NodeRelaxation(bounded, relu)]
        if len(program.products) and not backend.takes_products:
            relaxations += product_relaxations(program, Prober(presolved, batches))
            program = replace(program, products=np.empty((0, 3), dtype=np.int64))
    if covers and not state.finished:
        with state.running("decomposition"):
            priced = decompose(relax(program, relaxations).build(), covers, state)
            if (
                priced
                and sum(len(cover.cells) for cover in covers) >= MANY_CELLS
                and len(relaxations) == 1
                and not wide
            ):
                _search_near_best(priced, program, relaxations, covers, backend, state)
    if state.finished:
        return False
    with state.running("MILP"):
        return refine_until_proven(program, [*relaxations, *covers], backend, state, trust_start=bool(wide))


def _search_near_best(
    priced: BranchAndPrice,
    program: Program,
    relaxations: list[Relaxation],
    covers: list[PiecewiseRelaxation],
    backend: Backend,
    state: SolveState,
) -> None:
    """Among many rows, a good solution takes nearly the best cell of each. Those alone make a small MILP."""
    for share in (0.1, 0.5, 2.5):
        if state.finished or not math.isfinite(priced.root_bound):
            return
        deadline = min(time.perf_counter() + NEAR_SECONDS, state.limits.deadline)
        limits = replace(state.limits, gap=state.limits.gap / 4, deadline=deadline, log=False, on_progress=None)
        near, part = (
            priced.near_best(covers, share * state.allowance(priced.root_bound)),
            SolveState(state.repairer, limits),
        )
        try:
            # Trouble with these cells says nothing of the whole problem.
            with suppress(EmloptError):
                refine_until_proven(program, [*relaxations, *near], backend, part)
        finally:
            if part.best is not None:
                state.submit(part.best)
    priced.drop_beaten_cells()
