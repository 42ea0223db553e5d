"""Exact bin packing by depth-first branch and bound (Martello and Toth 1990, "Knapsack problems: algorithms and
computer implementations").

The sizes are whole, and go into the bins largest first. A branch ends once more room is wasted than there is to spare.
A MILP settles what a short search does not.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, eye_array, kron, vstack

from emlopt import tuning
from emlopt.solvers.arrays import Ints
from emlopt.solvers.backends.backend import Settings
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.jit.kernels import compiled
from emlopt.solvers.program.builder import box_program

FITS = 1
CANNOT_FIT = 0
UNSETTLED = -1


@compiled
def _fit(sizes: Ints, capacity: int, bins: int, place: Ints) -> int:
    """Put the sizes, largest first, into the bins. Sizes of 1 come last, and fill whatever room is left."""
    room = np.full(bins, capacity)
    count = len(sizes)
    item = 0
    spare = bins * capacity - sizes.sum()
    large = int((sizes > 1).sum())
    place[:] = -1
    smallest = sizes[max(large - 1, 0)]
    large_spare = spare + count - large
    for _ in range(tuning.PACKING_MOST_NODES + count if spare >= 0 else 0):
        if item == count or item < 0:
            return FITS if item > 0 else CANNOT_FIT
        # Equal sizes go into bins in order, and of equally full bins only the first is tried.
        first = place[item - 1] if item and sizes[item] == sizes[item - 1] else 0
        chosen = max(place[item] + 1, first)
        wasted = 0
        if place[item] >= 0:
            room[place[item]] += sizes[item]
        for left in room:
            wasted += left * (left < smallest)
        while chosen < bins and (room[chosen] < sizes[item] or (room[first:chosen] == room[chosen]).any()):
            chosen += 1
        if chosen == bins or (item < large and wasted > large_spare):
            place[item] = -1
            item = item - 1
        else:
            room[chosen] -= sizes[item]
            place[item] = chosen
            item = item + 1
    return UNSETTLED if spare >= 0 else CANNOT_FIT


@compiled
def pieces_of(amounts: Ints, piece: int) -> Ints:
    """Each amount cut into pieces of this size and one remainder, largest first."""
    counts = np.zeros(piece + 1, np.int64)
    for amount in amounts:
        counts[piece] += amount // piece
        counts[amount % piece] += 1
    sizes = np.empty(counts[1:].sum(), np.int64)
    filled = 0
    for size in range(piece, 0, -1):
        sizes[filled : filled + counts[size]] = size
        filled += counts[size]
    return sizes


@compiled
def _searched_bins(amounts: Ints, piece: int, capacity: int, least: int) -> Ints:
    found = np.full(len(amounts), least)
    for line in range(len(amounts)):
        total = amounts[line].sum()
        largest = min(amounts[line].max(), piece)
        found[line] = max(least, -(-total // capacity))
        # First fit leaves less than the largest size free in each bin.
        if total > found[line] * (capacity - largest + 1):
            sizes = pieces_of(amounts[line], piece)
            outcome = CANNOT_FIT
            while outcome == CANNOT_FIT:
                outcome = _fit(sizes, capacity, found[line], np.empty_like(sizes))
                found[line] += outcome == CANNOT_FIT
            found[line] *= outcome
    return found


def fewest_bins(amounts: Ints, piece: int, capacity: int, least: int = 0) -> Ints:
    """For each line of amounts, which are cut as by `pieces_of`: the bins that it needs, or `least` if that is more."""
    found = _searched_bins(amounts, piece, capacity, least)
    for line in np.flatnonzero(found < 0).tolist():
        found[line] = max(pack(pieces_of(amounts[line], piece), capacity).max() + 1, least)
    return found


def pack(sizes: Ints, capacity: int) -> Ints:
    """The bin of each size, with as few bins as can be."""
    order = np.argsort(-sizes, kind="stable")
    place = np.empty_like(sizes)
    for bins in range(-(-int(sizes.sum()) // capacity), len(sizes) + 1 if len(sizes) else 0):
        outcome = _fit(sizes[order], capacity, bins, place)
        if outcome == FITS or (outcome == UNSETTLED and _fit_by_milp(sizes[order], capacity, bins, place)):
            break
    return place[np.argsort(order)]


def _fit_by_milp(sizes: Ints, capacity: int, bins: int, place: Ints) -> bool:
    """With a column for the number of each size in each bin."""
    kinds, counts = (array[::-1] for array in np.unique(sizes, return_counts=True))
    matrix = vstack([kron(eye_array(len(kinds)), np.ones((1, bins))), kron(kinds[None], eye_array(bins))])
    lower, upper = (np.append(counts, np.full(bins, side)).astype(float) for side in (0, capacity))
    program = box_program(np.zeros(len(kinds) * bins), np.repeat(counts, bins).astype(float))
    program = replace(
        program, integer=program.lower == 0, matrix=csr_array(matrix, dtype=float), row_lower=lower, row_upper=upper
    )
    if (x := get_backend("highs").solve(program, Settings()).x) is not None:
        place[:] = np.repeat(np.tile(np.arange(bins), len(kinds)), x.round().astype(int))
    return x is not None
