"""Which methods run on a problem, and in what order."""

import math
import time
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from emlopt.batch import Batch
from emlopt.bounds.probe import Prober
from emlopt.boxes.search import BoxSearch
from emlopt.boxes.warm import is_ready
from emlopt.boxes.wiring import wire
from emlopt.encode.neurons import ReluEncoding
from emlopt.graph.nodes import Trees
from emlopt.search.covering import build_covers, is_collapsible
from emlopt.search.decompose import decompose
from emlopt.search.descent import descend
from emlopt.search.graphs import Graphs
from emlopt.search.tighten import tight_bounds
from emlopt.solvers.backend import Backend
from emlopt.solvers.links import with_linear_links
from emlopt.solvers.products import product_enclosures
from emlopt.solvers.proof import Proof
from emlopt.solvers.refine import Enclosure, refine_until_proven, relax

# Tightening by LP may take this share of the time limit, and no more seconds than this.
TIGHTENING_SHARE, TIGHTENING_SECONDS = 0.2, 20.0
MOST_UNITS = 6000


Method: TypeAlias = Literal["auto", "milp"]


@dataclass(frozen=True)
class Route:
    backend: Backend
    relu: ReluEncoding
    method: Method


def optimise(batches: list[Batch], route: Route, proof: Proof) -> None:
    """Work on `proof` until it is finished, or until no method can add to it."""
    narrowed = proof.repairer.narrowed
    proof.raise_bound(narrowed.least_on_bounds())
    curved, plain = [batch for batch in batches if batch.nonlinear.any()], route.method == "milp"
    wide = [batch for batch in curved if plain or not is_collapsible(batch, narrowed)]
    if wide and not plain and not any(batch.graph.has(Trees) for batch in batches):
        descend(narrowed, batches, proof)
        if route.relu == "bigm" and not narrowed.ordered_sets and not proof.finished:
            _search_regions(batches, proof)
    if not proof.finished:
        _enclose(batches, wide, route, proof)


def _search_regions(batches: list[Batch], proof: Proof) -> None:
    repairer = proof.repairer
    if repairer.stated.size + sum(len(batch) * batch.neurons for batch in batches) > MOST_UNITS:
        return
    if (wired := wire(repairer.stated, repairer.narrowed, batches)) and is_ready():
        search = BoxSearch(wired, proof)
        proof.methods.append("box search" if search.plan.by_box else "neuron search")
        search.run(math.inf)


def _enclose(batches: list[Batch], wide: list[Batch], route: Route, proof: Proof) -> None:
    narrowed, backend, relu = proof.repairer.narrowed, route.backend, route.relu
    covers, covered = build_covers(
        narrowed, [batch for batch in batches if batch.nonlinear.any() and batch not in wide]
    )
    program = replace(with_linear_links(narrowed, batches), products=narrowed.products[~covered])
    deadline = time.perf_counter() + min(TIGHTENING_SHARE * proof.limits.seconds_left, TIGHTENING_SECONDS)
    bounded = [(b, tight_bounds(b, narrowed.lower[b.inputs], narrowed.upper[b.inputs], deadline)) for b in wide]
    enclosures: list[Enclosure] = [Graphs(bounded, relu)]
    if len(program.products) and not backend.takes_products:
        enclosures += product_enclosures(program, Prober(narrowed, batches))
        program = replace(program, products=np.empty((0, 3), dtype=np.int64))

    if covers:
        proof.methods.append("decomposition")
        decompose(relax(program, enclosures).build(), covers, proof)
    if not proof.finished:
        proof.methods.append("MILP")
        refine_until_proven(program, [*enclosures, *covers], backend, proof, trust_start=bool(wide))
