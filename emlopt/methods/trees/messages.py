"""A lower bound on a sum of trees by dual decomposition, with message passing as in MPLP (Globerson and Jaakkola 2007,
"Fixing max-product: convergent message passing algorithms for MAP LP-relaxations").

Within a box of bins, each tree picks its leaf alone, and each column its bin. A message is a price that a tree is paid,
and the column charged, for each segment. Any prices give a valid bound. They are set one column at a time, so that all
of its trees come to share the same preference among its bins. Rows get Lagrange multipliers.
"""

import math
from typing import NamedTuple

from emlopt import tolerances, tuning
from emlopt.methods.trees.grid import START, STOP, Grid
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.jit.kernels import inner


class Box(NamedTuple):
    """What the search keeps for each of its levels."""

    # (columns, 2): a range of bins.
    bins: Ints
    # For each tree, how many of its leaves are within reach. They are the first in `Scratch.leaves`.
    alive: Ints
    # For each pair, whether the tree still splits the column.
    active: Bools
    message: Floats
    prices: Floats


class Scratch(NamedTuple):
    leaves: Ints
    # For each leaf, its value less all that it is paid. For each span, what it is paid there.
    net: Floats
    paid: Floats
    # For each segment, the least net value of its leaves.
    marginal: Floats
    # For each bin: the sum of its marginals, what the column is charged, and how much its lower edge matters to trees.
    belief: Floats
    charged: Floats
    weight: Floats
    # (levels, bins): the minima of `belief` over runs of a power of two.
    minima: Floats


@inner
def restore(grid: Grid, box: Box, work: Scratch) -> None:
    """Make `work` agree with the messages of a box that was put aside."""
    first_leaf = grid.first_leaf
    span = grid.span
    edge = grid.edge
    leaves = work.leaves
    net = work.net
    paid = work.paid
    message = box.message
    charged = work.charged
    for tree in range(len(box.alive)):
        for k in range(first_leaf[tree], first_leaf[tree] + box.alive[tree]):
            net[leaves[k]] = grid.leaf_value[leaves[k]]
    for column in range(len(box.bins)):
        low = box.bins[column, START]
        high = box.bins[column, STOP]
        for b in range(low, high):
            charged[b] = 0.0
        for pair in range(grid.first_pair[column], grid.first_pair[column + 1]):
            if not box.active[pair]:
                continue
            start, stop = _segments(edge, grid.first_segment[pair], low, high)
            tree = grid.pair_tree[pair]
            shift = grid.span_shift[pair]
            for s in range(start, stop):
                charged[max(edge[s], low)] += message[s] - (message[s - 1] if s > start else 0.0)
            for k in range(first_leaf[tree], first_leaf[tree] + box.alive[tree]):
                leaf = leaves[k]
                most = -1e300
                for s in range(max(span[shift + leaf, START], start), min(span[shift + leaf, STOP], stop)):
                    most = max(most, message[s])
                paid[shift + leaf] = most if most > -1e300 else 0.0
                net[leaf] -= paid[shift + leaf]
        for b in range(low + 1, high):
            charged[b] += charged[b - 1]


@inner
def _segments(edge: Ints, start: int, low: int, high: int) -> tuple[int, int]:
    while edge[start + 1] <= low:
        start += 1
    stop = start + 1
    while edge[stop] < high:
        stop += 1
    return start, stop


@inner
def slope_of(grid: Grid, prices: Floats, column: int) -> float:
    slope = grid.cost[column]
    for row in range(len(prices)):
        slope += prices[row] * grid.rows[row, column]
    return float(slope)


@inner
def best_bin(grid: Grid, bins: Ints, charged: Floats, column: int, slope: float) -> tuple[int, float]:
    ends = grid.bin_lower if slope >= 0 else grid.bin_upper
    best = bins[column, START]
    least = math.inf
    for b in range(bins[column, START], bins[column, STOP]):
        if charged[b] + slope * ends[b] < least:
            best = b
            least = charged[b] + slope * ends[b]
    return best, least


@inner
def current_bound(grid: Grid, box: Box, work: Scratch) -> float:
    bound = 0.0
    leaves = work.leaves
    net = work.net
    for tree in range(len(box.alive)):
        least = math.inf
        for k in range(grid.first_leaf[tree], grid.first_leaf[tree] + box.alive[tree]):
            least = min(least, net[leaves[k]])
        bound += least
    for column in range(len(box.bins)):
        bound += best_bin(grid, box.bins, work.charged, column, slope_of(grid, box.prices, column))[1]
    for row in range(len(box.prices)):
        if box.prices[row] != 0:
            bound -= box.prices[row] * (grid.row_upper[row] if box.prices[row] > 0 else grid.row_lower[row])
    return bound


@inner
def update_column(grid: Grid, box: Box, work: Scratch, column: int, room: float, kept: float) -> float:
    """Set the messages of one column, and drop the bins at its ends that would raise the bound by `room` or more.

    The column keeps the share `kept` of its belief. Returns how much the bound rose.
    """
    belief = work.belief
    low = box.bins[column, START]
    high = box.bins[column, STOP]
    slope = slope_of(grid, box.prices, column)
    _, before = best_bin(grid, box.bins, work.charged, column, slope)
    before, sharing = _collect_marginals(grid, box, work, column, before)
    ends = grid.bin_lower if slope >= 0 else grid.bin_upper
    total = 0.0
    after = math.inf
    for b in range(low, high):
        total += belief[b]
        belief[b] = total + slope * ends[b]
        after = min(after, belief[b])
    if after - before >= room:
        return after - before
    while belief[low] - before >= room:
        low += 1
    while belief[high - 1] - before >= room:
        high -= 1
    box.bins[column, START] = low
    box.bins[column, STOP] = high
    _fill_minima(work.minima, belief, low, high, after, tuning.TREE_BELIEF_CAP * room)
    _send_messages(grid, box, work, column, (1 - kept) / max(sharing, 1))
    return after - before


@inner
def _collect_marginals(grid: Grid, box: Box, work: Scratch, column: int, before: float) -> tuple[float, int]:
    """Take back the column's messages, and leave in `work.belief` the steps from bin to bin of its trees' marginals.

    Returns `before` plus what those trees gave to the bound, and how many of them still split the column.
    """
    first_leaf = grid.first_leaf
    span = grid.span
    edge = grid.edge
    leaves = work.leaves
    net = work.net
    paid = work.paid
    marginal = work.marginal
    low = box.bins[column, START]
    high = box.bins[column, STOP]
    belief = work.belief
    weight = work.weight
    sharing = 0
    for b in range(low, high + 1):
        belief[b] = 0.0
    for b in range(low, high):
        weight[b] = 0.0
    for pair in range(grid.first_pair[column], grid.first_pair[column + 1]):
        if not box.active[pair]:
            continue
        start, stop = _segments(edge, grid.first_segment[pair], low, high)
        tree = grid.pair_tree[pair]
        shift = grid.span_shift[pair]
        splits = False
        least = math.inf
        for s in range(start, stop):
            marginal[s] = math.inf
        k = first_leaf[tree]
        last = first_leaf[tree] + box.alive[tree]
        while k < last:
            leaf = leaves[k]
            first = max(span[shift + leaf, START], start)
            end = min(span[shift + leaf, STOP], stop)
            least = min(least, net[leaf])
            if first >= end:
                last -= 1
                leaves[k] = leaves[last]
                leaves[last] = leaf
                continue
            net[leaf] += paid[shift + leaf]
            splits |= end - first < stop - start
            for s in range(first, end):
                marginal[s] = min(marginal[s], net[leaf])
            k += 1
        box.alive[tree] = last - first_leaf[tree]
        box.active[pair] = splits
        before = before + least
        sharing += int(splits)
        for s in range(start, stop):
            first = max(edge[s], low)
            end = min(edge[s + 1], high)
            belief[first] += marginal[s]
            belief[end] -= marginal[s]
            if s > start and splits:
                weight[first] += abs(marginal[s] - marginal[s - 1]) + 1e-100
    return before, sharing


@inner
def _fill_minima(minima: Floats, belief: Floats, low: int, high: int, least: float, cap: float) -> None:
    """A sparse table of the beliefs above `least`, in which two look-ups give the minimum over any run of bins."""
    for b in range(low, high):
        minima[0, b] = min(belief[b] - least, cap)
    level = 1
    while 1 << level <= high - low:
        for b in range(low, high - (1 << level) + 1):
            minima[level, b] = min(minima[level - 1, b], minima[level - 1, b + (1 << level - 1)])
        level += 1


@inner
def _send_messages(grid: Grid, box: Box, work: Scratch, column: int, share: float) -> None:
    """Leave each tree that splits the column with this `share` of its belief, and drop the leaves out of reach."""
    first_leaf = grid.first_leaf
    span = grid.span
    edge = grid.edge
    leaves = work.leaves
    net = work.net
    paid = work.paid
    marginal = work.marginal
    low = box.bins[column, START]
    high = box.bins[column, STOP]
    message = box.message
    charged = work.charged
    minima = work.minima
    for b in range(low, high):
        charged[b] = 0.0
    for pair in range(grid.first_pair[column], grid.first_pair[column + 1]):
        if not box.active[pair]:
            continue
        start, stop = _segments(edge, grid.first_segment[pair], low, high)
        tree = grid.pair_tree[pair]
        shift = grid.span_shift[pair]
        for s in range(start, stop):
            first = max(edge[s], low)
            end = min(edge[s + 1], high)
            level = 0
            while 2 << level <= end - first:
                level += 1
            message[s] = marginal[s] - share * min(minima[level, first], minima[level, end - (1 << level)])
            charged[first] += message[s] - (message[s - 1] if s > start else 0.0)
        k = first_leaf[tree]
        last = first_leaf[tree] + box.alive[tree]
        while k < last:
            leaf = leaves[k]
            most = -math.inf
            for s in range(max(span[shift + leaf, START], start), min(span[shift + leaf, STOP], stop)):
                most = max(most, message[s])
            if most == -math.inf:
                last -= 1
                leaves[k] = leaves[last]
                leaves[last] = leaf
                continue
            paid[shift + leaf] = most
            k = k + 1
            net[leaf] -= most
        box.alive[tree] = last - first_leaf[tree]
    for b in range(low + 1, high):
        charged[b] += charged[b - 1]


@inner
def update_price(grid: Grid, box: Box, work: Scratch, row: int, unit: float) -> None:
    """Move one row's price to about where the columns' own picks just meet it."""
    start = near = price = box.prices[row]
    far = math.nan
    step = tuning.TREE_PRICE_FIRST_STEP_SHARE * abs(start) + unit
    direction = 0.0
    for _ in range(tuning.TREE_PRICE_MOST_STEPS):
        box.prices[row] = price
        activity = 0.0
        for column in range(len(box.bins)):
            if grid.rows[row, column] != 0:
                slope = slope_of(grid, box.prices, column)
                b = best_bin(grid, box.bins, work.charged, column, slope)[0]
                activity += grid.rows[row, column] * (grid.bin_lower[b] if slope >= 0 else grid.bin_upper[b])
        rising = activity > (grid.row_upper[row] if price >= 0 else grid.row_lower[row])
        falling = activity < (grid.row_upper[row] if price > 0 else grid.row_lower[row])
        if not rising and not falling:
            return
        direction = direction or (1.0 if rising else -1.0)
        if rising == (direction > 0):
            near = price
        else:
            far = price
        if abs(far - near) < tuning.TREE_PRICE_PRECISION * abs(near):
            break
        price = near + direction * step if math.isnan(far) else (near + far) / 2
        step = tuning.TREE_PRICE_STEP_GROWTH * step
        price = 0.0 if price * near < 0 else price
    box.prices[row] = near


@inner
def clip_by_rows(grid: Grid, bins: Ints) -> bool:
    """Drop the bins at the ends that a row rules out. False if it rules out the whole box."""
    for row in range(len(grid.rows)):
        for side in (1.0, -1.0):
            slack = grid.row_upper[row] if side > 0 else -grid.row_lower[row]
            size = abs(slack)
            for column in range(len(bins)):
                factor = side * grid.rows[row, column]
                term = factor * (
                    grid.bin_lower[bins[column, START]] if factor > 0 else grid.bin_upper[bins[column, STOP] - 1]
                )
                slack = slack - term
                size = size + abs(term)
            slack += tolerances.TREE_ROW_ROUNDING_TOLERANCE * size
            if slack < 0:
                return False
            for column in range(len(bins)):
                factor = side * grid.rows[row, column]
                low = bins[column, START]
                high = bins[column, STOP]
                while factor > 0 and factor * (grid.bin_lower[bins[column, STOP] - 1] - grid.bin_lower[low]) > slack:
                    bins[column, STOP] -= 1
                while factor < 0 and factor * (grid.bin_upper[bins[column, START]] - grid.bin_upper[high - 1]) > slack:
                    bins[column, START] += 1
    return True
