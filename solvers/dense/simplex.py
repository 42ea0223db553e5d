"""A dense dual simplex method, for the many small LPs of a tree search.

On a hundred rows a pivot takes microseconds and a copy less, where a sparse solver spends more on setting up.
Callers scale each variable to a range of about 1.
"""

from typing import NamedTuple

import numpy as np

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.jit.kernels import inner, vectorised

OPTIMAL, CUT_OFF, INFEASIBLE, FAILED = range(4)
# A bound of this size or more is none.
ENDLESS = 1e30
FEASIBILITY = 1e-8
_OPTIMALITY = 1e-10
_SMALLEST_PIVOT = 1e-8
_LARGEST_DRIFT = 1e-7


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
    value, place, checksum = np.zeros(size), np.empty(size, np.int64), np.zeros(size + 1)
    basic, nonbasic = np.empty(lines, np.int64), np.empty(columns, np.int64)
    for column in range(columns):
        nonbasic[column], place[column] = column, -1 - column
        value[column] = lower[column] if lower[column] > -ENDLESS else upper[column]
    basic[0], place[size - 1] = size - 1, 0
    for line in range(1, lines):
        variable, weight = columns + line - 1, checked[line] / (1 + line % 7)
        basic[line], place[variable], value[variable] = variable, line, constants[line]
        checksum[variable] = weight
        checksum[size] += weight * constants[line]
        for column in range(columns):
            value[variable] += body[line, column] * value[column]
            checksum[column] -= weight * body[line, column]
    counts = np.zeros(2, np.int64)
    counts[0], counts[1] = lines, columns
    return Tableau(body, basic, nonbasic, counts, place, value, lower, upper, checksum, work_limit)


@inner
def duplicate(t: Tableau) -> Tableau:
    return Tableau(
        t.body.copy(),
        t.basic.copy(),
        t.nonbasic.copy(),
        t.counts.copy(),
        t.place.copy(),
        t.value.copy(),
        t.lower.copy(),
        t.upper.copy(),
        t.checksum,
        t.work_limit,
    )


@inner
def overwrite(target: Tableau, t: Tableau) -> None:
    lines, columns = t.counts[0], t.counts[1]
    target.counts[0], target.counts[1] = lines, columns
    for line in range(lines):
        target.basic[line] = t.basic[line]
        for column in range(columns):
            target.body[line, column] = t.body[line, column]
    for column in range(columns):
        target.nonbasic[column] = t.nonbasic[column]
    for variable in range(len(t.value)):
        target.place[variable], target.value[variable] = t.place[variable], t.value[variable]
        target.lower[variable], target.upper[variable] = t.lower[variable], t.upper[variable]


@inner
def set_cost(t: Tableau, first: int, first_weight: float, second: int, second_weight: float) -> bool:
    """Minimise a sum of two variables from now on. False if that would take a variable to an endless bound."""
    body, columns = t.body, t.counts[1]
    for column in range(columns):
        body[0, column] = 0.0
    t.value[-1] = first_weight * t.value[first] + second_weight * t.value[second]
    for variable, weight in ((first, first_weight), (second, second_weight)):
        line = t.place[variable]
        if line < 0:
            body[0, -1 - line] += weight
        else:
            for column in range(columns):
                body[0, column] += weight * body[line, column]
    for column in range(columns):
        if abs(body[0, column]) > _OPTIMALITY:
            variable = t.nonbasic[column]
            end = t.lower[variable] if body[0, column] > 0 else t.upper[variable]
            if abs(end) >= ENDLESS:
                return False
            if end != t.value[variable]:
                _move(body, t.basic, t.counts[0], t.value, column, variable, end)
    return True


@inner
def restrict(t: Tableau, variable: int, lower: float, upper: float) -> None:
    t.lower[variable], t.upper[variable] = lower, upper
    if t.place[variable] < 0:
        end = min(max(t.value[variable], lower), upper)
        _move(t.body, t.basic, t.counts[0], t.value, -1 - t.place[variable], variable, end)


@inner
def _move(body: Floats, basic: Ints, lines: int, value: Floats, column: int, variable: int, end: float) -> None:
    step, value[variable] = end - value[variable], end
    for line in range(lines):
        value[basic[line]] += step * body[line, column]


@inner
def drop_fixed_columns(t: Tableau) -> None:
    """Neither these variables nor their `place` may be used again."""
    for column in range(t.counts[1] - 1, -1, -1):
        if t.lower[t.nonbasic[column]] == t.upper[t.nonbasic[column]]:
            last = t.counts[1] = t.counts[1] - 1
            t.nonbasic[column] = t.nonbasic[last]
            t.place[t.nonbasic[column]] = -1 - column
            for line in range(t.counts[0]):
                t.body[line, column] = t.body[line, last]


@inner
def drop_if_basic(t: Tableau, variable: int) -> None:
    """Forget a variable whose bounds the others imply."""
    line = t.place[variable]
    if line > 0:
        last = t.counts[0] = t.counts[0] - 1
        t.basic[line] = t.basic[last]
        t.place[t.basic[line]], t.place[variable] = line, 0
        for column in range(t.counts[1]):
            t.body[line, column] = t.body[last, column]


@inner
def least_cost(t: Tableau) -> float:
    """A lower bound on the cost, at any pivot."""
    bound = t.value[-1]
    for column in range(t.counts[1]):
        variable, cost = t.nonbasic[column], t.body[0, column]
        end = t.lower[variable] if cost > 0 else t.upper[variable]
        if abs(end) < ENDLESS:
            bound += cost * (end - t.value[variable])
    return float(bound)


@vectorised
def solve(t: Tableau, cutoff: float) -> int:
    """Pivot until the point is feasible, or its cost has risen to `cutoff`."""
    body, basic, nonbasic, counts, place, value, lower, upper, checksum, work_limit = t
    lines, columns = counts[0], counts[1]
    candidates, ratios, status = np.empty(columns, np.int64), np.empty(columns), FAILED
    for _ in range(10 * (lines + columns)):
        if value[-1] >= cutoff and least_cost(t) >= cutoff:
            status = CUT_OFF
            break
        if work_limit[0] <= 0 or work_limit[1]:
            break
        work_limit[0] -= lines * columns + 500
        # The steepest edge: the largest violation for the length of its line.
        line, steepest = 0, 0.0
        for r in range(1, lines):
            violation = max(lower[basic[r]] - value[basic[r]], value[basic[r]] - upper[basic[r]])
            if violation > FEASIBILITY:
                length = 1e-12
                for c in range(columns):
                    length += body[r, c] * body[r, c]
                if violation * violation > steepest * length:
                    line, steepest = r, violation * violation / length
        if not line:
            status = OPTIMAL
            break
        leaving = basic[line]
        end = lower[leaving] if value[leaving] < lower[leaving] else upper[leaving]
        direction, count, ignored = (1.0 if end > value[leaving] else -1.0), 0, 0.0
        for c in range(columns):
            variable = nonbasic[c]
            side = 1.0 if value[variable] == lower[variable] else -1.0
            gain = side * direction * body[line, c]
            if gain > _SMALLEST_PIVOT and upper[variable] > lower[variable]:
                candidates[count], ratios[count] = c, (max(side * body[0, c], 0.0) + _OPTIMALITY) / gain
                count += 1
            elif gain > 1e-14:
                ignored += gain * (upper[variable] - lower[variable])
        # A column that cannot make up the violation on its own goes to its other bound, and the next is tried.
        column = -1
        while count and column < 0:
            best = 0
            for k in range(1, count):
                if ratios[k] < ratios[best]:
                    best = k
            c, variable, count = candidates[best], nonbasic[candidates[best]], count - 1
            candidates[best], ratios[best] = candidates[count], ratios[count]
            if abs(body[line, c]) * (upper[variable] - lower[variable]) >= abs(end - value[leaving]) - FEASIBILITY:
                column = c
            else:
                other = upper[variable] if value[variable] == lower[variable] else lower[variable]
                _move(body, basic, lines, value, c, variable, other)
        if column < 0:
            status = INFEASIBLE if abs(end - value[leaving]) > ignored + FEASIBILITY else FAILED
            break
        entering, inverse = nonbasic[column], 1 / body[line, column]
        _move(body, basic, lines, value, column, entering, value[entering] + (end - value[leaving]) * inverse)
        value[leaving], pivot_line = end, body[line]
        for c in range(columns):
            pivot_line[c] *= -inverse
        pivot_line[column] = inverse
        for r in range(lines):
            factor = body[r, column]
            if r != line and factor != 0:
                body[r, column] = 0.0
                for c in range(columns):
                    body[r, c] += factor * pivot_line[c]
        basic[line], nonbasic[column], place[entering], place[leaving] = entering, leaving, line, -1 - column
    drift = -checksum[-1]
    for variable in range(len(value)):
        drift += checksum[variable] * value[variable]
    return status if abs(drift) <= _LARGEST_DRIFT else FAILED
