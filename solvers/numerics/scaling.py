"""Rescaling a program so that the solvers' absolute tolerances mean something at any scale of the data."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from emlopt.solvers.arrays import Bools, Floats, times
from emlopt.solvers.backends.backend import Backend, Outcome, Settings
from emlopt.solvers.program.magnitudes import TINY_COEFFICIENT
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import propagated

# Ranges and coefficients between 1 and this are left alone.
COMFORTABLE = 1024.0
# An entry that can move its scaled row by less than this is dropped.
NEGLIGIBLE = 1e-9
# Solvers take a reduced cost of up to 1e-6 for zero, however far its column can move. Costs are kept well above that.
LEAST_COST, LARGEST_COST = 1e-4, 1e9
# A column's size is passed on through at most this many rows.
MOST_HOPS = 4


def units(sizes: Floats, largest: Floats | float = COMFORTABLE) -> Floats:
    """Powers of two, which cost no precision, that bring each size to between 1 and `largest`."""
    sizes = np.where((sizes > 0) & np.isfinite(sizes), sizes, 1.0)
    scale: Floats = np.exp2(np.floor(np.log2(sizes / np.clip(sizes, 1.0, largest))))
    return scale


def row_maxima(matrix: csr_array, column_weights: Floats) -> Floats:
    """The largest `|coefficient| * weight` in each row."""
    maxima = np.zeros(matrix.shape[0])
    filled = np.diff(matrix.indptr) > 0
    entries = np.abs(matrix.data) * column_weights[matrix.indices]
    maxima[filled] = np.maximum.reduceat(entries, matrix.indptr[:-1][filled])
    return maxima


def ranges(program: Program) -> Floats:
    """How far each column can move. A range lost in the rounding of its own ends counts as a larger one."""
    ends = np.maximum(np.abs(program.lower), np.abs(program.upper))
    with np.errstate(invalid="ignore"):
        return np.fmax(program.upper - program.lower, 1e-6 * ends)


def column_widths(program: Program) -> Floats:
    width = ranges(program)
    return np.where(np.isfinite(width) & (width > 0), width, 1.0)


def working_widths(program: Program, tight: Bools) -> Floats:
    """How far each column must move to matter. Only narrow and `tight` columns can be judged by their bounds."""
    width = ranges(program)
    return _offsetting(program, column_widths(program), (tight | (width <= 1)) & np.isfinite(width))


def _offsetting(program: Program, steps: Floats, known: Bools, most_if_whole: float = np.inf) -> Floats:
    """`steps`, with each unknown one replaced by the least that offsets the known ones in a row, within its range."""
    matrix, own, steps, known = program.matrix, ranges(program), steps.copy(), known.copy()
    columns, entries, live = matrix.indices, np.abs(matrix.data), program.lower < program.upper
    for _ in range(0 if known.all() else MOST_HOPS):
        moves = entries * (steps * (known & live))[columns]
        moves = np.where(program.integer[columns], np.minimum(moves, most_if_whole), moves)
        largest = row_maxima(csr_array((moves, columns, matrix.indptr), matrix.shape), np.ones(program.size))
        sizes = np.repeat(largest, np.diff(matrix.indptr))
        # A smaller entry is rounding noise.
        telling = (sizes > 0) & (live & ~known)[columns] & (entries > 1e-15 * sizes)
        if not telling.any():
            break
        reached = columns[telling]
        steps[reached], known[reached] = own[reached], True
        np.minimum.at(steps, reached, sizes[telling] / entries[telling])
    return steps


@dataclass(frozen=True, eq=False)
class Scaled:
    """`program` has columns `(x - shift) / unit`, and costs divided by `cost_unit`."""

    program: Program
    shift: Floats
    unit: Floats
    cost_unit: float

    def restore(self, x: Floats) -> Floats:
        return self.shift + self.unit * x


def scale(program: Program, tight: Bools, for_bound: bool = False, anchors: Bools | None = None) -> Scaled:
    """Small ranges grow. Large ones shrink only where `tight`: a loose bound says nothing about the value.

    Its entries do, so a column shrinks until they compare with those of the `anchors`, by default the tight columns.
    If the optimum is to serve as a bound, small costs grow too.
    """
    width = ranges(program)
    # A factor cannot be shifted, so it is its size that must be comfortable.
    factors = program.products[:, 1:]
    width[factors] = np.maximum(width, np.maximum(-program.lower, program.upper))[factors]
    unit = np.where(program.integer, 1.0, units(width, np.where(tight, COMFORTABLE, np.inf)))
    known = (tight if anchors is None else anchors) | program.integer | (width <= COMFORTABLE)
    unit = np.where(known, unit, np.maximum(unit, units(_offsetting(program, unit, known, COMFORTABLE))))
    product, left, right = program.products.T
    unit[product] = unit[left] * unit[right]
    fixed = program.lower == program.upper
    movable = np.isfinite(width) & ((width < 1) | tight) & ((program.lower > width) | (program.upper < -width))
    for columns in (program.products, *(ordered.columns for ordered in program.ordered_sets)):
        movable[columns] = False
    shift = np.where(movable, np.where(program.integer, np.floor(program.lower), program.lower), 0.0)

    matrix = program.matrix
    live = np.where(fixed & movable, 0.0, unit)
    # A big-M on an integer column must not loosen the tolerance on the continuous columns beside it.
    continuous = row_maxima(matrix, np.where(program.integer, 0.0, live))
    largest = row_maxima(matrix, live)
    row_unit = np.minimum(units(largest), np.maximum(units(continuous), units(largest, 1e9)))
    data = matrix.data * live[matrix.indices] / np.repeat(row_unit, np.diff(matrix.indptr))
    cost_unit = float(units(np.abs(program.cost * live).max(initial=0.0, keepdims=True), 1e6)[0])
    if for_bound:
        sizes = np.abs(program.cost * live) / cost_unit
        # A wide column also gets a small cost by way of a small entry in a row that the objective depends on.
        passed_on = np.abs(data[(width > COMFORTABLE**2 * unit)[matrix.indices]]) * sizes.max(initial=0.0)
        cost_unit /= _cost_lift(sizes, times(np.abs(program.cost), width), passed_on)
    moved = matrix @ shift
    # The shift takes the large part out of a row, but not the rounding that it left in the row's sides.
    rounding = 4 * np.finfo(float).eps * (abs(matrix) @ np.abs(shift))
    rounding[rounding < NEGLIGIBLE * row_unit] = 0.0
    lower, upper = (program.lower - shift) / unit, (program.upper - shift) / unit
    # HiGHS's presolve loses solutions over entries that are mere rounding noise.
    data[times(np.abs(data), np.maximum(-lower, upper)[matrix.indices]) < NEGLIGIBLE] = 0.0
    # A wide column that is left in its own unit may have entries that a solver would drop.
    lost = np.isin(np.arange(program.size), matrix.indices[(data != 0) & (np.abs(data) < NEGLIGIBLE)])
    if (lost := lost & ~tight & ~program.integer & np.isfinite(width)).any():
        return scale(program, tight | lost, for_bound, tight if anchors is None else anchors)
    scaled = replace(
        program,
        cost=program.cost * live / cost_unit,
        offset=program.objective(shift) / cost_unit,
        lower=lower,
        upper=upper,
        matrix=csr_array((data, matrix.indices, matrix.indptr), matrix.shape),
        row_lower=(program.row_lower - moved - rounding) / row_unit,
        row_upper=(program.row_upper - moved + rounding) / row_unit,
    )
    return Scaled(scaled, shift, unit, cost_unit)


def _cost_lift(sizes: Floats, effects: Floats, passed_on: Floats) -> float:
    """The power of two that brings the least cost that matters to `LEAST_COST`, as far as the largest allows.

    `effects` is how far each column can move the objective. It matters from the absolute gap of a proof upwards.
    """
    largest = sizes.max(initial=0.0)
    matters = effects > 1e-6 * min(effects.max(initial=0.0), 1.0)
    # What is smaller still is rounding noise.
    least = np.r_[sizes[matters & (sizes > 1e-15 * largest)], passed_on[passed_on > TINY_COEFFICIENT * largest]]
    if not len(least):
        return 1.0
    return float(np.exp2(np.ceil(np.log2(np.clip(LEAST_COST / least.min(), 1.0, LARGEST_COST / largest)))))


def solve_scaled(backend: Backend, program: Program, tight: Bools, settings: Settings) -> Outcome:
    """Solve the scaled program, with settings and outcome in the units of the original."""
    scaled = scale(program, tight, for_bound=True)
    unit, report = scaled.cost_unit, settings.on_progress
    outcome = backend.solve(
        scaled.program,
        replace(
            settings,
            absolute_gap=settings.absolute_gap / unit,
            start=None if settings.start is None else (settings.start - scaled.shift) / scaled.unit,
            on_progress=report and (lambda best, bound: report(best * unit, bound * unit)),
        ),
    )
    if outcome.x is None:
        return replace(outcome, bound=outcome.bound * unit)
    return replace(
        outcome, x=scaled.restore(outcome.x), bound=(outcome.bound - _overlooked(scaled.program, outcome.x)) * unit
    )


def _overlooked(program: Program, x: Floats) -> float:
    """What the columns could still gain whose costs are too small for a solver to see, beside the largest."""
    faint = (program.cost != 0) & (np.abs(program.cost) < LEAST_COST / 100)
    if not faint.any():
        return 0.0
    implied = propagated(program)
    room = np.where(program.cost > 0, x - implied.lower, implied.upper - x)
    return float(np.abs(program.cost[faint]) @ room[faint].clip(0.0))
