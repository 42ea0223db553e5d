"""The LP relaxations of many knapsacks at once, by a dual simplex method with a bound-flipping ratio test.

With one constraint, the first step is the greedy rule of value per weight (Dantzig 1957, "Discrete-variable extremum
problems"), and ends at the optimum. Each step finds its critical item by selection and not by sorting (Balas and Zemel
1980, "An algorithm for large zero-one knapsack problems"). The general method in `solvers/dense` searches all columns
again for each flip, which takes time in the square of the items.
"""

from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import InputError, SolverError
from emlopt.solvers.jit.kernels import compiled, inner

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
    values, weights, capacities = (np.require(array, float, ("C", "W")) for array in (values, weights, capacities))
    work = np.empty((5 + rows, items + rows))
    order = np.empty(items + rows, dtype=np.int64)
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
    point = work[0]
    reduced = work[1]
    ratio = work[2]
    relief = work[3]
    direction = work[4]
    tableau = work[5:]
    for knapsack in range(count):
        basis = bases[knapsack]
        unit = prices[knapsack]
        for j in range(items + rows):
            reduced[j] = values[knapsack, j] if j < items else 0.0
            point[j] = reduced[j] > 0
            direction[j] = (1 - 2 * point[j]) * (j < items)
        for row in range(rows):
            used = 0.0
            largest = 1e-300
            basis[row] = items + row
            for j in range(items):
                used = used + weights[knapsack, row, j] * point[j]
                largest = max(largest, abs(weights[knapsack, row, j]))
            unit[row] = 1 / largest if largest > 1e-300 else 1.0
            for j in range(items):
                tableau[row, j] = weights[knapsack, row, j] * unit[row]
            for other in range(rows):
                tableau[row, items + other] = other == row
            point[items + row] = (capacities[knapsack, row] - used) * unit[row]
        for step in range(tuning.KNAPSACK_PIVOTS_PER_ROW * rows + 1):
            row = 0
            miss = 0.0
            for other in range(rows):
                at = point[basis[other]]
                excess = at - 1 if at > 1 and basis[other] < items else min(at, 0.0)
                if abs(excess) > abs(miss):
                    row = other
                    miss = excess
            if abs(miss) <= tolerances.KNAPSACK_FEASIBILITY_TOLERANCE:
                break
            if step == tuning.KNAPSACK_PIVOTS_PER_ROW * rows:
                return UNSETTLED
            # The columns that can bring the worst basic one to its bound, and what each loses for it.
            useful = 0
            sign = 1.0 if miss > 0 else -1.0
            for j in range(items + rows):
                gain = sign * tableau[row, j] * direction[j]
                order[useful] = j
                relief[j] = gain if j < items else 1e100
                ratio[j] = abs(reduced[j] / gain)
                useful += gain > tolerances.KNAPSACK_PIVOT_TOLERANCE
            last = _cheapest(
                order,
                useful,
                ratio,
                relief,
                abs(miss) * (1 - tolerances.KNAPSACK_RELIEF_TOLERANCE) - tolerances.KNAPSACK_FEASIBILITY_TOLERANCE / 2,
            )
            if last == useful:
                return INFEASIBLE
            entering = order[last]
            leaving = basis[row]
            bound = 1.0 * (miss > 0)
            for k in range(last + 1):
                j = order[k]
                move = direction[j] if k < last else (point[leaving] - bound) / tableau[row, j]
                point[j] = point[j] + move
                direction[j] = -direction[j]
                for other in range(rows):
                    point[basis[other]] -= tableau[other, j] * move
            point[leaving] = bound
            direction[leaving] = 1 - 2 * bound
            direction[entering] = 0.0
            basis[row] = entering
            scale = 1 / tableau[row, entering]
            price = reduced[entering]
            for j in range(items + rows):
                tableau[row, j] *= scale
                reduced[j] -= price * tableau[row, j]
            for other in range(rows):
                factor = tableau[other, entering]
                for j in range(items + rows if other != row and factor else 0):
                    tableau[other, j] -= factor * tableau[row, j]
        for j in range(items):
            shares[knapsack, j] = min(max(point[j], 0.0), 1.0)
        for row in range(rows):
            unit[row] *= max(-reduced[items + row], 0.0)
    return SOLVED


@inner
def _cheapest(order: Ints, count: int, ratio: Floats, relief: Floats, needed: float) -> int:
    """Move the least ratios to the front, and return the place of the one at which their relief is enough."""
    low = 0
    high = count
    while low < high:
        middle = (low + high) // 2
        pivot = order[middle]
        order[middle] = order[high - 1]
        # Without a branch, which would be mispredicted half the time. Ties go to either side.
        split = low
        gained = 0.0
        level = ratio[pivot]
        for k in range(low, high - 1):
            j = order[k]
            less = (ratio[j] < level) | ((ratio[j] == level) & (k & 1 == 1))
            order[k] = order[split]
            order[split] = j
            split = split + less
            gained = gained + less * relief[j]
        order[high - 1] = order[split]
        order[split] = pivot
        if gained >= needed:
            high = split
        elif gained + relief[pivot] >= needed:
            return split
        else:
            low = split + 1
            needed = needed - gained - relief[pivot]
    # Only rounding ends the search before the last column.
    return low
