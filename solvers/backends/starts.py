"""Making the most of a start that may be partial or slightly off."""

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.program import Program


def tidy_start(program: Program, start: Floats | None) -> Floats | None:
    """The start rounded and moved into the bounds, or None if it holds no value."""
    if start is None or not (known := np.isfinite(start)).any():
        return None
    rounded = np.where(program.integer, np.round(start), start)
    return np.where(known, np.clip(rounded, program.lower, program.upper), np.nan)


def start_attempts(program: Program, start: Floats | None) -> list[Floats]:
    """The start, then its discrete choices alone: those survive an error in a continuous value."""
    is_lp = not (program.integer.any() or len(program.products) or program.ordered_sets)
    if start is None or is_lp:
        return []
    discrete = program.integer.copy()
    for ordered_set in program.ordered_sets:
        discrete[ordered_set.columns] |= start[ordered_set.columns] == 0
    known = ~np.isnan(start)
    if (known & discrete).any() and (known & ~discrete).any():
        return [start, np.where(discrete, start, np.nan)]
    return [start]
