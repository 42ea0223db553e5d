"""The LP relaxations of many knapsacks at once, by a dual simplex that flips whole runs of items in each step.

With one constraint, the first step is the greedy rule of value per weight, and ends at the optimum.
"""

from typing import NamedTuple

import numpy as np

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import InputError, SolverError
from emlopt.solvers.jit.kernels import compiled, inner

# As shares of a constraint's largest weight.
FEASIBLE, SMALLEST_PIVOT = 1e-9, 1e-11
SOLVED, INFEASIBLE, UNSETTLED = range(3)


class Relaxed(NamedTuple):
    """For each knapsack: the share of each item, the price of each constraint, and the basic columns (slacks last)."""

    shares: Floats
    prices: Floats
    basis: Ints


def relax_knapsacks(values: Floats, weights: Floats, capacities: Floats) -> Relaxed:
    """Maximise `values[b] @ x` with `weights[b] @ x <= capacities[b]` and x in [0, 1]. Any of them may be negative."""
    count, rows, items = weights.shape
    found = Relaxed(np.empty((count, items)), np.empty((count, rows)), np.empty((count, rows), dtype=np.int64))
    values, weights, capacities = (np.require(own, float, ("C", "W")) for own in (values, weights, capacities))
    work, order = np.empty((5 + rows, items + rows)), np.empty(items + rows, dtype=np.int64)
    if (outcome := _relax(values, weights, capacities, *found, work, order)) == INFEASIBLE:
        raise InputError("A knapsack has no solution: no choice of its items is within its capacity. Raise that.")
    if outcome == UNSETTLED:
        raise SolverError("The relaxation of a knapsack did not settle. Rescale its weights.")
    return found


@compiled
def _relax(
    values: Floats,
    weights: Floats,
    capacities: Floats,
    shares: Floats,
    prices: Floats,
    bases: Ints,
    work: Floats,
    order: Ints,
) -> int:
    count, rows, items = weights.shape
    point, reduced, ratio, relief, direction, tableau = work[0], work[1], work[2], work[3], work[4], work[5:]
    for own in range(count):
        basis, unit = bases[own], prices[own]
        for j in range(items + rows):
            reduced[j] = values[own, j] if j < items else 0.0
            point[j] = reduced[j] > 0
            direction[j] = (1 - 2 * point[j]) * (j < items)
        for row in range(rows):
            used, largest, basis[row] = 0.0, 1e-300, items + row
            for j in range(items):
                used, largest = used + weights[own, row, j] * point[j], max(largest, abs(weights[own, row, j]))
            unit[row] = 1 / largest if largest > 1e-300 else 1.0
            for j in range(items):
                tableau[row, j] = weights[own, row, j] * unit[row]
            for other in range(rows):
                tableau[row, items + other] = other == row
            point[items + row] = (capacities[own, row] - used) * unit[row]
        for step in range(100 * rows + 1):
            row, miss = 0, 0.0
            for other in range(rows):
                at = point[basis[other]]
                excess = at - 1 if at > 1 and basis[other] < items else min(at, 0.0)
                if abs(excess) > abs(miss):
                    row, miss = other, excess
            if abs(miss) <= FEASIBLE:
                break
            if step == 100 * rows:
                return UNSETTLED
            # The columns that can bring the worst basic one to its bound, and what each loses for it.
            useful, sign = 0, 1.0 if miss > 0 else -1.0
            for j in range(items + rows):
                gain = sign * tableau[row, j] * direction[j]
                order[useful], relief[j], ratio[j] = j, gain if j < items else 1e100, abs(reduced[j] / gain)
                useful += gain > SMALLEST_PIVOT
            last = _cheapest(order, useful, ratio, relief, abs(miss) * (1 - 1e-11) - FEASIBLE / 2)
            if last == useful:
                return INFEASIBLE
            entering, leaving, bound = order[last], basis[row], 1.0 * (miss > 0)
            for k in range(last + 1):
                j = order[k]
                move = direction[j] if k < last else (point[leaving] - bound) / tableau[row, j]
                point[j], direction[j] = point[j] + move, -direction[j]
                for other in range(rows):
                    point[basis[other]] -= tableau[other, j] * move
            point[leaving], direction[leaving], direction[entering], basis[row] = bound, 1 - 2 * bound, 0.0, entering
            scale, price = 1 / tableau[row, entering], reduced[entering]
            for j in range(items + rows):
                tableau[row, j] *= scale
                reduced[j] -= price * tableau[row, j]
            for other in range(rows):
                factor = tableau[other, entering]
                for j in range(items + rows if other != row and factor else 0):
                    tableau[other, j] -= factor * tableau[row, j]
        for j in range(items):
            shares[own, j] = min(max(point[j], 0.0), 1.0)
        for row in range(rows):
            unit[row] *= max(-reduced[items + row], 0.0)
    return SOLVED


@inner
def _cheapest(order: Ints, count: int, ratio: Floats, relief: Floats, needed: float) -> int:
    """Move the least ratios to the front, and return the place of the one at which their relief is enough."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        pivot, order[middle] = order[middle], order[high - 1]
        # Without a branch, which would be mispredicted half the time. Ties go to either side.
        split, gained, level = low, 0.0, ratio[pivot]
        for k in range(low, high - 1):
            j = order[k]
            less = (ratio[j] < level) | ((ratio[j] == level) & (k & 1 == 1))
            order[k], order[split] = order[split], j
            split, gained = split + less, gained + less * relief[j]
        order[high - 1] = order[split]
        order[split] = pivot
        if gained >= needed:
            high = split
        elif gained + relief[pivot] >= needed:
            return split
        else:
            low, needed = split + 1, needed - gained - relief[pivot]
    # Only rounding ends the search before the last column.
    return low
