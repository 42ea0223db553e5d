"""Optimisation-based bound tightening (OBBT): minimise and maximise each quantity over an LP relaxation.

It costs two LPs for each quantity, but it sees all constraints at once, where FBBT sees one at a time. The LPs differ
only in their objective, so each starts from the basis of the one before. See Gleixner, Berthold, Müller and Weltge
(2017), "Three enhancements for optimization-based bound tightening".
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from emlopt import tolerances
from emlopt.bounds.crown import Interval
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.numerics.scaling import Scaled, scale
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import has_shrunk, intersect


def lp_bounds(
    scaled: Scaled,
    expressions: Linear,
    sizes: Floats,
    seconds: float,
    stop: Callable[[], bool] = lambda: False,
    margin: float = 0.0,
) -> Interval | None:
    """The range of each expression over the LP relaxation, or None if that is infeasible.

    The expressions and their bounds are in the units from before the scaling. Each is optimised in multiples of its
    entry in `sizes`, and its bounds give way by `margin` such multiples. A side is infinite if its LP did not finish.
    """
    objectives = csr_array(expressions.widened(scaled.program.size).multiply(scaled.unit).multiply(1 / sizes[:, None]))
    minima = WarmLp(scaled.program).minima(csr_array(vstack([objectives, -objectives])), seconds, stop)
    if (minima == np.inf).any():
        return None
    least, negated_most = (minima - margin).reshape(2, -1) * sizes
    origin = expressions.value(scaled.shift)
    return Interval(origin + least, origin - negated_most)


def tighten_columns(
    program: Program, linked: Bools, columns: Ints, lower: Floats, upper: Floats, seconds: float
) -> bool:
    """Tighten these columns of the one box in `lower` and `upper` in place, and say whether it shrank."""
    scaled = scale(replace(program, lower=lower[0], upper=upper[0]), linked)
    units = scaled.unit[columns]
    found = lp_bounds(scaled, Linear.of(columns), units, seconds)
    old_lower = lower.copy()
    old_upper = upper.copy()
    if found is None:
        # Nothing is feasible, so any box will do, and the solver will say so.
        lower[0, columns] = upper[0, columns] = np.clip(0.0, lower[0, columns], upper[0, columns])
    else:
        low = found.lower - tolerances.OBBT_COLUMN_MARGIN * (units + np.abs(found.lower))
        high = found.upper + tolerances.OBBT_COLUMN_MARGIN * (units + np.abs(found.upper))
        intersect(lower, upper, (slice(None), columns), low[None], high[None])
    return bool(has_shrunk(lower, upper, old_lower, old_upper).any())
