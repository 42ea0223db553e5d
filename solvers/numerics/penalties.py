"""Fix and re-solve: a check on a solver's optimum where the objective has huge penalties.

A solver's tolerances follow its largest numbers, so a huge penalty blinds it to the rest of the objective. The
penalised columns that ended at a bound are fixed there, which takes their entries out of the program, and the rest is
solved at its own scale.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.backends.backend import Backend, Outcome, Settings, Status
from emlopt.solvers.numerics.scaling import row_maxima, scale, solve_scaled
from emlopt.solvers.program.program import Program


def solve_despite_penalties(backend: Backend, program: Program, tight: Bools, settings: Settings) -> Outcome:
    """Solve again with the penalised columns that ended at a bound held there, and believe the lower of the bounds."""
    first = solve_scaled(backend, program, tight, settings)
    if first.x is None or first.status is not Status.optimal:
        return first
    values = first.x.clip(program.lower, program.upper)
    unpaid = np.minimum(values - program.lower, program.upper - values) <= tolerances.PENALTY_AT_BOUND_TOLERANCE
    if not (held := _penalised(program, tight, unpaid)).any():
        return first
    values = np.where(held, values, 0.0)
    again = replace(settings, start=None, trust_start=False, on_progress=None)
    second = solve_scaled(backend, _without(program, held, values), tight, again)
    both = replace(second, bound=min(first.bound, second.bound), nodes=first.nodes + second.nodes)
    if second.x is None:
        return replace(both, status=Status.feasible if both.bound < first.bound else first.status, x=first.x)
    x = np.where(held, values, second.x)
    better = program.objective(x) <= program.objective(first.x) + settings.absolute_gap
    return replace(both, x=x if better else first.x)


def _penalised(program: Program, tight: Bools, unpaid: Bools) -> Bools:
    candidates = unpaid & ~tight & (program.lower < program.upper)
    if not candidates.any():
        return candidates
    lines = csr_array(vstack([csr_array(program.cost[None]), program.matrix]))
    unit = scale(program, tight).unit
    line = np.repeat(np.arange(lines.shape[0]), np.diff(lines.indptr))
    largest_tight = row_maxima(lines, unit * tight)
    usual = np.where(largest_tight > 0, largest_tight, row_maxima(lines, unit * ~candidates))[line]
    huge = (np.abs(lines.data) * unit[lines.indices] > tuning.PENALTY_RATIO * usual) & (usual > 0)
    # In a constraint, a huge entry of an integer is a big M.
    huge &= (line == 0) | ~program.integer[lines.indices]
    return candidates & np.isin(np.arange(program.size), lines.indices[huge])


def _without(program: Program, held: Bools, values: Floats) -> Program:
    moved = program.matrix @ values
    matrix = csr_array(program.matrix @ diags_array(~held * 1.0))
    matrix.eliminate_zeros()
    return replace(
        program,
        cost=program.cost * ~held,
        offset=program.objective(values),
        lower=np.where(held, values, program.lower),
        upper=np.where(held, values, program.upper),
        matrix=matrix,
        row_lower=program.row_lower - moved,
        row_upper=program.row_upper - moved,
    )
