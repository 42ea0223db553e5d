"""The incremental formulation of a choice of exactly one piece out of each of many ordered lists.

A binary says that a piece or a later one is chosen, and the difference of two neighbours is the piece's indicator.
Branching on one splits the list in two, where branching on an indicator would rule out a single piece (Yildiz and
Vielma, 2013, "Incremental and encoding formulations for mixed integer programming").
"""

import numpy as np

from emlopt.solvers.arrays import Floats, Ints, run_argmin, run_starts
from emlopt.solvers.program.builder import Builder, Names
from emlopt.solvers.program.linear import Linear


def add_choice(builder: Builder, owner: Ints, distance: Floats, names: Names | None = None) -> Linear:
    """An indicator for each piece, with exactly one set among the pieces of each (sorted) owner.

    The binaries are incremental: `reached[k]` says that piece k or a later one is chosen, so a branch cuts a
    list in two. The start takes the piece at the least `distance`, which is NaN without a start.
    """
    count = len(owner)
    first = run_starts(owner)
    later = np.flatnonzero(~first)
    nearest = run_argmin(np.nan_to_num(distance), owner)[np.cumsum(first) - 1]
    start = np.where(np.isnan(distance[later]), np.nan, later <= nearest[later])
    reached = builder.add_binaries(start, names and names.called("reached")[later])
    chosen = Linear.fixed(first.astype(float)) + reached.summed(later, count) - reached.summed(later - 1, count)
    inner = later[later - 1 != np.flatnonzero(first)[np.cumsum(first)[later] - 1]] - 1
    builder.add_rows(chosen[inner], 0.0, np.inf, names and names.called("in_order")[inner])
    return chosen


def add_share(builder: Builder, chosen: Linear, names: Names | None = None) -> Linear:
    """A fraction for each piece that is zero unless the piece is chosen."""
    share = builder.add_fractions(len(chosen), names)
    builder.at_most(share, chosen, names and names.called("if_chosen"))
    return share
