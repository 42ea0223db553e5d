"""Which methods run on a problem, and in what order."""

import time
from dataclasses import replace

import numpy as np

from emlopt.batch import Batch
from emlopt.bounds.probe import Prober
from emlopt.encode.neurons import Neurons, ReluEncoding
from emlopt.search.cover import build_covers
from emlopt.search.decompose import decompose
from emlopt.search.descent import descend
from emlopt.search.tighten import tight_bounds
from emlopt.solvers.backend import Backend
from emlopt.solvers.links import with_linear_links
from emlopt.solvers.products import product_enclosures
from emlopt.solvers.proof import Proof
from emlopt.solvers.refine import Enclosure, refine_until_proven, relax

# Tightening by LP may take this share of the time limit, and no more seconds than this.
TIGHTENING_SHARE, TIGHTENING_SECONDS = 0.2, 20.0


def is_collapsible(batch: Batch) -> bool:
    return batch.dimension == 1 and bool(batch.nonlinear.all())


def optimise(batches: list[Batch], backend: Backend, relu: ReluEncoding, proof: Proof) -> None:
    """Work on `proof` until it is finished, or until no method can add to it."""
    narrowed = proof.repairer.narrowed
    proof.raise_bound(narrowed.least_on_bounds())
    covers, covered = build_covers(narrowed, [batch for batch in batches if is_collapsible(batch)])
    program = replace(with_linear_links(narrowed, batches), products=narrowed.products[~covered])
    enclosures: list[Enclosure] = []

    wide = [batch for batch in batches if batch.nonlinear.any() and not is_collapsible(batch)]
    if wide:
        descend(narrowed, batches, proof)
    deadline = time.perf_counter() + min(TIGHTENING_SHARE * proof.limits.seconds_left, TIGHTENING_SECONDS)
    for batch in wide:
        bounds = tight_bounds(batch, narrowed.lower[batch.inputs], narrowed.upper[batch.inputs], deadline)
        enclosures.append(Neurons(batch, bounds, relu))
    if len(program.products) and not backend.takes_products:
        enclosures += product_enclosures(program, Prober(narrowed, batches))
        program = replace(program, products=np.empty((0, 3), dtype=np.int64))

    if covers:
        proof.methods.append("decomposition")
        decompose(relax(program, enclosures).build(), covers, proof)
    if not proof.finished:
        proof.methods.append("MILP")
        refine_until_proven(program, [*enclosures, *covers], backend, proof, trust_start=bool(wide))
