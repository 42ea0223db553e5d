"""The dual simplex method with bounded variables, on a dense tableau (Lemke 1954, "The dual method of solving the
linear programming problem").

The row that leaves is chosen by steepest edge (Forrest and Goldfarb 1992, "Steepest-edge simplex algorithms for linear
programming"), and the ratio test flips bounds. The cost only rises, so a solve can stop at a cutoff.

It is for the many small LPs of a tree search. On a hundred rows a pivot takes microseconds and a copy less, where a
sparse solver spends more on setting up. Callers scale each variable to a range of about 1.
"""

from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.jit.kernels import inner, vectorised

OPTIMAL, CUT_OFF, INFEASIBLE, FAILED = range(4)
# A bound of this size or more is none.
ENDLESS = 1e30

# The cost is the first line of a tableau, and the last of its variables and of any solution.
COST_LINE = 0
COST = -1
# The entries of `Tableau.counts`.
LINE_COUNT, COLUMN_COUNT = range(2)
# The entries of `Tableau.work_limit`.
WORK_LEFT, IS_STOPPED = range(2)


class Tableau(NamedTuple):
    """Moving `nonbasic[c]` by 1 moves `basic[r]` by `body[r, c]`. Line 0 is the cost, which is the last variable."""

    body: Floats
    basic: Ints
    nonbasic: Ints
    # The lines and the columns in use.
    counts: Ints
    # For each variable: its line, or -1 less its column.
    place: Ints
    value: Floats
    lower: Floats
    upper: Floats
    # Weights under which the values sum to a constant, the last entry, for as long as rounding has done no harm.
    checksum: Floats
    # The multiplications that are still allowed, and a flag that another thread sets to end all work. Copies share it.
    work_limit: Floats


@inner
def start(
    body: Floats, constants: Floats, lower: Floats, upper: Floats, checked: Floats, work_limit: Floats
) -> Tableau:
    """The columns are the first variables, and line r of `body` defines the r-th after them. Line 0 is left free.

    `checked` is 0 for a line that may be dropped later, and else 1.
    """
    lines, columns = body.shape
    size = columns + lines
    value = np.zeros(size)
    place = np.empty(size, np.int64)
    checksum = np.zeros(size + 1)
    basic = np.empty(lines, np.int64)
    nonbasic = np.empty(columns, np.int64)
    for column in range(columns):
        nonbasic[column] = column
        place[column] = -1 - column
        value[column] = lower[column] if lower[column] > -ENDLESS else upper[column]
    basic[COST_LINE] = size - 1
    place[COST] = COST_LINE
    for line in range(1, lines):
        variable = columns + line - 1
        weight = checked[line] / (1 + line % 7)
        basic[line] = variable
        place[variable] = line
        value[variable] = constants[line]
        checksum[variable] = weight
        checksum[size] += weight * constants[line]
        for column in range(columns):
            value[variable] += body[line, column] * value[column]
            checksum[column] -= weight * body[line, column]
    counts = np.zeros(2, np.int64)
    counts[LINE_COUNT] = lines
    counts[COLUMN_COUNT] = columns
    return Tableau(body, basic, nonbasic, counts, place, value, lower, upper, checksum, work_limit)


@inner
def duplicate(tableau: Tableau) -> Tableau:
    return Tableau(
        tableau.body.copy(),
        tableau.basic.copy(),
        tableau.nonbasic.copy(),
        tableau.counts.copy(),
        tableau.place.copy(),
        tableau.value.copy(),
        tableau.lower.copy(),
        tableau.upper.copy(),
        tableau.checksum,
        tableau.work_limit,
    )


@inner
def overwrite(target: Tableau, tableau: Tableau) -> None:
    lines = tableau.counts[LINE_COUNT]
    columns = tableau.counts[COLUMN_COUNT]
    target.counts[LINE_COUNT] = lines
    target.counts[COLUMN_COUNT] = columns
    for line in range(lines):
        target.basic[line] = tableau.basic[line]
        for column in range(columns):
            target.body[line, column] = tableau.body[line, column]
    for column in range(columns):
        target.nonbasic[column] = tableau.nonbasic[column]
    for variable in range(len(tableau.value)):
        target.place[variable] = tableau.place[variable]
        target.value[variable] = tableau.value[variable]
        target.lower[variable] = tableau.lower[variable]
        target.upper[variable] = tableau.upper[variable]


@inner
def set_cost(tableau: Tableau, first: int, first_weight: float, second: int, second_weight: float) -> bool:
    """Minimise a sum of two variables from now on. False if that would take a variable to an endless bound."""
    body = tableau.body
    columns = tableau.counts[COLUMN_COUNT]
    for column in range(columns):
        body[COST_LINE, column] = 0.0
    tableau.value[COST] = first_weight * tableau.value[first] + second_weight * tableau.value[second]
    for variable, weight in ((first, first_weight), (second, second_weight)):
        line = tableau.place[variable]
        if line < 0:
            body[COST_LINE, -1 - line] += weight
        else:
            for column in range(columns):
                body[COST_LINE, column] += weight * body[line, column]
    for column in range(columns):
        if abs(body[COST_LINE, column]) > tolerances.SIMPLEX_OPTIMALITY_TOLERANCE:
            variable = tableau.nonbasic[column]
            end = tableau.lower[variable] if body[COST_LINE, column] > 0 else tableau.upper[variable]
            if abs(end) >= ENDLESS:
                return False
            if end != tableau.value[variable]:
                _move(body, tableau.basic, tableau.counts[LINE_COUNT], tableau.value, column, variable, end)
    return True


@inner
def restrict(tableau: Tableau, variable: int, lower: float, upper: float) -> None:
    tableau.lower[variable] = lower
    tableau.upper[variable] = upper
    if tableau.place[variable] < 0:
        end = min(max(tableau.value[variable], lower), upper)
        _move(
            tableau.body,
            tableau.basic,
            tableau.counts[LINE_COUNT],
            tableau.value,
            -1 - tableau.place[variable],
            variable,
            end,
        )


@inner
def _move(body: Floats, basic: Ints, lines: int, value: Floats, column: int, variable: int, end: float) -> None:
    step = end - value[variable]
    value[variable] = end
    for line in range(lines):
        value[basic[line]] += step * body[line, column]


@inner
def drop_fixed_columns(tableau: Tableau) -> None:
    """Neither these variables nor their `place` may be used again."""
    for column in range(tableau.counts[COLUMN_COUNT] - 1, -1, -1):
        if tableau.lower[tableau.nonbasic[column]] == tableau.upper[tableau.nonbasic[column]]:
            last = tableau.counts[COLUMN_COUNT] = tableau.counts[COLUMN_COUNT] - 1
            tableau.nonbasic[column] = tableau.nonbasic[last]
            tableau.place[tableau.nonbasic[column]] = -1 - column
            for line in range(tableau.counts[LINE_COUNT]):
                tableau.body[line, column] = tableau.body[line, last]


@inner
def drop_if_basic(tableau: Tableau, variable: int) -> None:
    """Forget a variable whose bounds the others imply."""
    line = tableau.place[variable]
    if line > 0:
        last = tableau.counts[LINE_COUNT] = tableau.counts[LINE_COUNT] - 1
        tableau.basic[line] = tableau.basic[last]
        tableau.place[tableau.basic[line]] = line
        tableau.place[variable] = 0
        for column in range(tableau.counts[COLUMN_COUNT]):
            tableau.body[line, column] = tableau.body[last, column]


@inner
def least_cost(tableau: Tableau) -> float:
    """A lower bound on the cost, at any pivot."""
    bound = tableau.value[COST]
    for column in range(tableau.counts[COLUMN_COUNT]):
        variable = tableau.nonbasic[column]
        cost = tableau.body[COST_LINE, column]
        end = tableau.lower[variable] if cost > 0 else tableau.upper[variable]
        if abs(end) < ENDLESS:
            bound += cost * (end - tableau.value[variable])
    return float(bound)


@vectorised
def solve(tableau: Tableau, cutoff: float) -> int:
    """Pivot until the point is feasible, or its cost has risen to `cutoff`."""
    body, basic, nonbasic, counts, place, value, lower, upper, checksum, work_limit = tableau
    lines = counts[LINE_COUNT]
    columns = counts[COLUMN_COUNT]
    candidates = np.empty(columns, np.int64)
    ratios = np.empty(columns)
    status = FAILED
    for _ in range(tuning.SIMPLEX_PIVOTS_PER_VARIABLE * (lines + columns)):
        if value[COST] >= cutoff and least_cost(tableau) >= cutoff:
            status = CUT_OFF
            break
        if work_limit[WORK_LEFT] <= 0 or work_limit[IS_STOPPED]:
            break
        work_limit[WORK_LEFT] -= lines * columns + tuning.SIMPLEX_PIVOT_OVERHEAD_WORK
        # The steepest edge: the largest violation for the length of its line.
        line = 0
        steepest = 0.0
        for r in range(1, lines):
            violation = max(lower[basic[r]] - value[basic[r]], value[basic[r]] - upper[basic[r]])
            if violation > tolerances.SIMPLEX_FEASIBILITY_TOLERANCE:
                length = 1e-12
                for c in range(columns):
                    length += body[r, c] * body[r, c]
                if violation * violation > steepest * length:
                    line = r
                    steepest = violation * violation / length
        if not line:
            status = OPTIMAL
            break
        leaving = basic[line]
        end = lower[leaving] if value[leaving] < lower[leaving] else upper[leaving]
        direction = 1.0 if end > value[leaving] else -1.0
        count = 0
        ignored = 0.0
        for c in range(columns):
            variable = nonbasic[c]
            side = 1.0 if value[variable] == lower[variable] else -1.0
            gain = side * direction * body[line, c]
            if gain > tolerances.SIMPLEX_PIVOT_TOLERANCE and upper[variable] > lower[variable]:
                candidates[count] = c
                ratios[count] = (max(side * body[COST_LINE, c], 0.0) + tolerances.SIMPLEX_OPTIMALITY_TOLERANCE) / gain
                count += 1
            elif gain > tolerances.SIMPLEX_ZERO_TOLERANCE:
                ignored += gain * (upper[variable] - lower[variable])
        # A column that cannot make up the violation on its own goes to its other bound, and the next is tried.
        column = -1
        while count and column < 0:
            best = 0
            for k in range(1, count):
                if ratios[k] < ratios[best]:
                    best = k
            c = candidates[best]
            variable = nonbasic[candidates[best]]
            count = count - 1
            candidates[best] = candidates[count]
            ratios[best] = ratios[count]
            if (
                abs(body[line, c]) * (upper[variable] - lower[variable])
                >= abs(end - value[leaving]) - tolerances.SIMPLEX_FEASIBILITY_TOLERANCE
            ):
                column = c
            else:
                other = upper[variable] if value[variable] == lower[variable] else lower[variable]
                _move(body, basic, lines, value, c, variable, other)
        if column < 0:
            status = (
                INFEASIBLE if abs(end - value[leaving]) > ignored + tolerances.SIMPLEX_FEASIBILITY_TOLERANCE else FAILED
            )
            break
        entering = nonbasic[column]
        inverse = 1 / body[line, column]
        _move(body, basic, lines, value, column, entering, value[entering] + (end - value[leaving]) * inverse)
        value[leaving] = end
        pivot_line = body[line]
        for c in range(columns):
            pivot_line[c] *= -inverse
        pivot_line[column] = inverse
        for r in range(lines):
            factor = body[r, column]
            if r != line and factor != 0:
                body[r, column] = 0.0
                for c in range(columns):
                    body[r, c] += factor * pivot_line[c]
        basic[line] = entering
        nonbasic[column] = leaving
        place[entering] = line
        place[leaving] = -1 - column
    drift = -checksum[-1]
    for variable in range(len(value)):
        drift += checksum[variable] * value[variable]
    return status if abs(drift) <= tolerances.SIMPLEX_DRIFT_TOLERANCE else FAILED
