"""Branching scores in the manner of BaBSR (Bunel and others 2020, "Branch and bound for piecewise linear neural network
verification").

A symbol's score estimates how much of the distance between a region's LP and the truth is due to it: the error of its
relaxation, times its effect on the cost at the LP's dual prices. To branch on inputs, the scores are passed back to the
decisions that make each symbol vary.
"""

import numpy as np

from emlopt import tuning
from emlopt.methods.spatial.circuit import PRODUCT, RELU, Circuit
from emlopt.methods.spatial.region_lp import RegionLp
from emlopt.methods.spatial.symbolic_bounds import HIGH, LOW, Region, SymbolicBounds
from emlopt.solvers.arrays import Floats
from emlopt.solvers.dense.simplex import COST_LINE
from emlopt.solvers.jit.kernels import inner


@inner
def branching_scores(
    circuit: Circuit, region: Region, symbolic: SymbolicBounds, lp: RegionLp, symbols: int
) -> tuple[Floats, Floats]:
    """For each symbol: its effect on the cost and the priced rows, and that times the error of its relaxation."""
    tableau = lp.tableau
    effect = np.zeros(symbols)
    score = np.zeros(symbols)
    cost = len(tableau.value) - 2
    for variable in range(symbols, cost + 1):
        u = lp.owner[variable]
        if u >= 0:
            price = -tableau.body[COST_LINE, -1 - tableau.place[variable]] if tableau.place[variable] < 0 else 0.0
            # The prices differ, so that the effects of opposite rows do not cancel.
            price = 1.0 if variable == cost else price + tuning.BRANCHING_LEAST_ROW_PRICE / (1 + variable % 3)
            for s in range(symbolic.length[u]):
                effect[s] += price / lp.unit[variable] * symbolic.terms[u, s]
    for s in range(symbols - 1, circuit.decisions - 1, -1):
        u = symbolic.owner[s]
        error = symbolic.span[s, HIGH] - symbolic.span[s, LOW]
        if circuit.kind[u] == RELU:
            slope = error / (error - min(region.lower[u], 0.0))
            error *= 1 - slope
            for r in range(symbolic.length[u]):
                effect[r] += effect[s] * slope * symbolic.terms[u, r]
        score[s] = abs(effect[s]) * error
    return effect, score


@inner
def pass_to_decisions(circuit: Circuit, symbolic: SymbolicBounds, score: Floats) -> None:
    """Share each symbol's score among the symbols that make its argument vary, last first."""
    share = np.zeros(len(score))
    for s in range(len(score) - 1, circuit.decisions - 1, -1):
        u = symbolic.owner[s]
        total = 0.0
        product = circuit.kind[u] == PRODUCT
        for r in range(s):
            share[r] = 0.0
        for k in range(2 if product else 1):
            varying = circuit.source[circuit.first[u] + k] if product else u
            scale = 1 / max(symbolic.value[varying, HIGH] - symbolic.value[varying, LOW], 1e-100) if product else 1.0
            if varying < circuit.decisions:
                share[varying] += scale
            for r in range(symbolic.length[varying]):
                share[r] += scale * abs(symbolic.terms[varying, r])
        for r in range(s):
            share[r] *= symbolic.span[r, HIGH] - symbolic.span[r, LOW]
            total += share[r]
        for r in range(s if total > 0 else 0):
            score[r] += score[s] * share[r] / total
