"""Where to split a region: at whatever is most to blame for the distance between its LP and the truth."""

import numpy as np

from emlopt.methods.spatial.circuit import PRODUCT, RELU, Circuit
from emlopt.methods.spatial.region_lp import RegionLp
from emlopt.methods.spatial.symbolic_bounds import Region, SymbolicBounds
from emlopt.solvers.arrays import Floats
from emlopt.solvers.jit.kernels import inner


@inner
def symbol_blame(
    circuit: Circuit, region: Region, forms: SymbolicBounds, lp: RegionLp, symbols: int
) -> tuple[Floats, Floats]:
    """For each symbol: its effect on the cost and the priced rows, and that times the error of its relaxation."""
    t, effect, blame = lp.tableau, np.zeros(symbols), np.zeros(symbols)
    cost = len(t.value) - 2
    for variable in range(symbols, cost + 1):
        u = lp.owner[variable]
        if u >= 0:
            price = -t.body[0, -1 - t.place[variable]] if t.place[variable] < 0 else 0.0
            # A row that is slack in the LP may still be broken in truth.
            price = 1.0 if variable == cost else price + 1e-3 / (1 + variable % 3)
            for s in range(forms.length[u]):
                effect[s] += price / lp.unit[variable] * forms.terms[u, s]
    for s in range(symbols - 1, circuit.decisions - 1, -1):
        u, error = forms.owner[s], forms.span[s, 1] - forms.span[s, 0]
        if circuit.kind[u] == RELU:
            slope = error / (error - min(region.lower[u], 0.0))
            error *= 1 - slope
            for r in range(forms.length[u]):
                effect[r] += effect[s] * slope * forms.terms[u, r]
        blame[s] = abs(effect[s]) * error
    return effect, blame


@inner
def pass_to_decisions(circuit: Circuit, forms: SymbolicBounds, blame: Floats) -> None:
    """Share each symbol's blame among the symbols that make its argument vary, last first."""
    share = np.zeros(len(blame))
    for s in range(len(blame) - 1, circuit.decisions - 1, -1):
        u, total = forms.owner[s], 0.0
        product = circuit.kind[u] == PRODUCT
        for r in range(s):
            share[r] = 0.0
        for k in range(2 if product else 1):
            varying = circuit.source[circuit.first[u] + k] if product else u
            scale = 1 / max(forms.value[varying, 1] - forms.value[varying, 0], 1e-100) if product else 1.0
            if varying < circuit.decisions:
                share[varying] += scale
            for r in range(forms.length[varying]):
                share[r] += scale * abs(forms.terms[varying, r])
        for r in range(s):
            share[r] *= forms.span[r, 1] - forms.span[r, 0]
            total += share[r]
        for r in range(s if total > 0 else 0):
            blame[r] += blame[s] * share[r] / total
