"""The methods that write the models as rows for a back-end: the decomposition, and the MILP."""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from emlopt.bounds.probing import Prober
from emlopt.encode.bilinear import product_enclosures
from emlopt.encode.neuron_obbt import tight_bounds
from emlopt.encode.relaxation import Enclosure, relax
from emlopt.encode.relu import ReluEncoding
from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.methods.decomposition.blocks import build_covers
from emlopt.methods.decomposition.branch_and_price import BranchAndPrice, decompose
from emlopt.methods.decomposition.piecewise_relaxation import Cover
from emlopt.methods.milp.node_relaxation import NodeEnclosure
from emlopt.methods.milp.refinement import refine_until_proven
from emlopt.methods.state import Proof
from emlopt.solvers.backends.backend import Backend
from emlopt.solvers.errors import EmloptError
from emlopt.solvers.program.links import with_linear_links
from emlopt.solvers.program.program import Program

# Tightening by LP may take this share of the time limit, and no more seconds than this.
TIGHTENING_SHARE, TIGHTENING_SECONDS = 0.2, 20.0
# A MILP over so many cells is slow to find good solutions. Each try on a few of them gets these seconds.
MANY_CELLS, NEAR_SECONDS = 2000, 2.0


def enclose(batches: list[Batch], covered: list[Batch], backend: Backend, relu: ReluEncoding, proof: Proof) -> bool:
    """Work on `proof`, with cells for the `covered` batches, and the others node by node. See `refine_until_proven`."""
    narrowed = proof.repairer.narrowed
    with proof.timing("encoding"):
        taken = np.zeros(len(narrowed.products), dtype=bool)
        covers = build_covers(narrowed, covered, taken)
        program = replace(with_linear_links(narrowed, batches), products=narrowed.products[~taken])
        deadline = time.perf_counter() + min(TIGHTENING_SHARE * proof.limits.seconds_left, TIGHTENING_SECONDS)
        wide = [batch for batch in nonlinear_batches(batches) if batch not in covered]
        boxes = [(batch, narrowed.lower[batch.inputs], narrowed.upper[batch.inputs]) for batch in wide]
        bounded = [
            (box[0], tight_bounds(*box, lambda: 0.0 if proof.finished else deadline - time.perf_counter()))
            for box in boxes
        ]
        enclosures: list[Enclosure] = [NodeEnclosure(bounded, relu)]
        if len(program.products) and not backend.takes_products:
            enclosures += product_enclosures(program, Prober(narrowed, batches))
            program = replace(program, products=np.empty((0, 3), dtype=np.int64))
    if covers and not proof.finished:
        with proof.running("decomposition"):
            priced = decompose(relax(program, enclosures).build(), covers, proof)
            if priced and sum(len(cover.cells) for cover in covers) >= MANY_CELLS and len(enclosures) == 1 and not wide:
                _search_near_best(priced, program, enclosures, covers, backend, proof)
    if proof.finished:
        return False
    with proof.running("MILP"):
        return refine_until_proven(program, [*enclosures, *covers], backend, proof, trust_start=bool(wide))


def _search_near_best(
    priced: BranchAndPrice,
    program: Program,
    enclosures: list[Enclosure],
    covers: list[Cover],
    backend: Backend,
    proof: Proof,
) -> None:
    """Among many rows, a good solution takes nearly the best cell of each. Those alone make a small MILP."""
    for share in (0.1, 0.5, 2.5):
        if proof.finished or not math.isfinite(priced.root_bound):
            return
        deadline = min(time.perf_counter() + NEAR_SECONDS, proof.limits.deadline)
        limits = replace(proof.limits, gap=proof.limits.gap / 4, deadline=deadline, log=False, on_progress=None)
        near, part = priced.near_best(covers, share * proof.allowance(priced.root_bound)), Proof(proof.repairer, limits)
        try:
            # Trouble with these cells says nothing of the whole problem.
            with suppress(EmloptError):
                refine_until_proven(program, [*enclosures, *near], backend, part)
        finally:
            if part.best is not None:
                proof.offer(part.best)
    priced.drop_beaten_cells()
