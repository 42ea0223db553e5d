"""Equilibration: scaling and shifting a program so that the solvers' absolute tolerances mean something.

Columns are scaled by their ranges, then rows by their largest entries, then the cost (for the classic schemes see
Tomlin, 1975, "On scaling linear programming problems"). Unlike a solver's own scaling, this one uses the bounds, and
leaves alone what has a comfortable size already. Every factor is a power of two, so scaling rounds nothing.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Bools, Floats, times
from emlopt.solvers.backends.backend import Backend, Outcome, Settings
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import propagated


def units(sizes: Floats, largest: Floats | float = tuning.SCALING_COMFORTABLE_RANGE) -> Floats:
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
        return np.fmax(program.upper - program.lower, tuning.SCALING_LEAST_RANGE_SHARE * ends)


def column_widths(program: Program) -> Floats:
    width = ranges(program)
    return np.where(np.isfinite(width) & (width > 0), width, 1.0)


def working_widths(program: Program, tight: Bools) -> Floats:
    """How far each column must move to matter. Only narrow and `tight` columns can be judged by their bounds."""
    width = ranges(program)
    return _offsetting(program, column_widths(program), (tight | (width <= 1)) & np.isfinite(width))


def _offsetting(program: Program, steps: Floats, known: Bools, most_if_whole: float = np.inf) -> Floats:
    """`steps`, with each unknown one replaced by the least that offsets the known ones in a row, within its range."""
    matrix = program.matrix
    width = ranges(program)
    steps = steps.copy()
    known = known.copy()
    columns = matrix.indices
    entries = np.abs(matrix.data)
    live = program.lower < program.upper
    for _ in range(0 if known.all() else tuning.SCALING_MOST_HOPS):
        moves = entries * (steps * (known & live))[columns]
        moves = np.where(program.integer[columns], np.minimum(moves, most_if_whole), moves)
        largest = row_maxima(csr_array((moves, columns, matrix.indptr), matrix.shape), np.ones(program.size))
        sizes = np.repeat(largest, np.diff(matrix.indptr))
        telling = (sizes > 0) & (live & ~known)[columns] & (entries > tolerances.SCALING_NOISE_TOLERANCE * sizes)
        if not telling.any():
            break
        reached = columns[telling]
        steps[reached] = width[reached]
        known[reached] = True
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
    anchors = tight if anchors is None else anchors
    unit = _column_units(program, width, tight, anchors)
    shifted = _shifted_columns(program, width, tight)
    shift = np.where(shifted, np.where(program.integer, np.floor(program.lower), program.lower), 0.0)

    matrix = program.matrix
    # A fixed column that is shifted to zero drops out of the rows and the cost.
    live = np.where((program.lower == program.upper) & shifted, 0.0, unit)
    row_unit = _row_units(program, live)
    data = matrix.data * live[matrix.indices] / np.repeat(row_unit, np.diff(matrix.indptr))
    cost_unit = float(
        units(np.abs(program.cost * live).max(initial=0.0, keepdims=True), tuning.SCALING_COMFORTABLE_COST)[0]
    )
    if for_bound:
        sizes = np.abs(program.cost * live) / cost_unit
        # A wide column also gets a small cost by way of a small entry in a row that the objective depends on.
        passed_on = np.abs(data[(width > tuning.SCALING_COMFORTABLE_RANGE**2 * unit)[matrix.indices]]) * sizes.max(
            initial=0.0
        )
        cost_unit /= _cost_lift(sizes, times(np.abs(program.cost), width), passed_on)
    moved = matrix @ shift
    # The shift takes the large part out of a row, but not the rounding that it left in the row's sides.
    rounding = tolerances.ROW_ROUNDING_TOLERANCE * (abs(matrix) @ np.abs(shift))
    rounding[rounding < tolerances.SCALING_NEGLIGIBLE_TOLERANCE * row_unit] = 0.0
    lower = (program.lower - shift) / unit
    upper = (program.upper - shift) / unit
    # HiGHS's presolve loses solutions over entries that are mere rounding noise.
    data[times(np.abs(data), np.maximum(-lower, upper)[matrix.indices]) < tolerances.SCALING_NEGLIGIBLE_TOLERANCE] = 0.0
    # A wide column that is left in its own unit may have entries that a solver would drop.
    lost = np.isin(
        np.arange(program.size), matrix.indices[(data != 0) & (np.abs(data) < tolerances.SCALING_NEGLIGIBLE_TOLERANCE)]
    )
    lost &= ~tight & ~program.integer & np.isfinite(width)
    if lost.any():
        return scale(program, tight | lost, for_bound, anchors)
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


def _column_units(program: Program, width: Floats, tight: Bools, anchors: Bools) -> Floats:
    unit = np.where(program.integer, 1.0, units(width, np.where(tight, tuning.SCALING_COMFORTABLE_RANGE, np.inf)))
    known = anchors | program.integer | (width <= tuning.SCALING_COMFORTABLE_RANGE)
    unit = np.where(
        known, unit, np.maximum(unit, units(_offsetting(program, unit, known, tuning.SCALING_COMFORTABLE_RANGE)))
    )
    product, left, right = program.products.T
    unit[product] = unit[left] * unit[right]
    return unit


def _shifted_columns(program: Program, width: Floats, tight: Bools) -> Bools:
    """Those further from zero than they are wide. Products and ordered sets need their zero where it is."""
    far_from_zero = (program.lower > width) | (program.upper < -width)
    shifted: Bools = np.isfinite(width) & ((width < 1) | tight) & far_from_zero
    for columns in (program.products, *(ordered.columns for ordered in program.ordered_sets)):
        shifted[columns] = False
    return shifted


def _row_units(program: Program, column_units: Floats) -> Floats:
    # A big-M on an integer column must not loosen the tolerance on the continuous columns beside it.
    continuous = row_maxima(program.matrix, np.where(program.integer, 0.0, column_units))
    largest = row_maxima(program.matrix, column_units)
    return np.minimum(units(largest), np.maximum(units(continuous), units(largest, tuning.SCALING_LARGEST_BIG_M)))


def _cost_lift(sizes: Floats, effects: Floats, passed_on: Floats) -> float:
    """The power of two that lifts the least cost that matters to `SCALING_LEAST_COST`, if the largest allows.

    `effects` is how far each column can move the objective. It matters from the absolute gap of a solve upwards.
    """
    largest = sizes.max(initial=0.0)
    matters = effects > tolerances.SCALING_EFFECT_TOLERANCE * min(effects.max(initial=0.0), 1.0)
    matters &= sizes > tolerances.SCALING_NOISE_TOLERANCE * largest
    least = np.r_[sizes[matters], passed_on[passed_on > tolerances.TINY_COEFFICIENT * largest]]
    if not len(least):
        return 1.0
    lift = np.clip(tuning.SCALING_LEAST_COST / least.min(), 1.0, tuning.SCALING_LARGEST_COST / largest)
    return float(np.exp2(np.ceil(np.log2(lift))))


def solve_scaled(backend: Backend, program: Program, tight: Bools, settings: Settings) -> Outcome:
    """Solve the scaled program, with settings and outcome in the units of the original."""
    scaled = scale(program, tight, for_bound=True)
    unit = scaled.cost_unit
    report = settings.on_progress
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
    faint = (program.cost != 0) & (np.abs(program.cost) < tolerances.REDUCED_COST_TOLERANCE)
    if not faint.any():
        return 0.0
    implied = propagated(program)
    room = np.where(program.cost > 0, x - implied.lower, implied.upper - x)
    return float(np.abs(program.cost[faint]) @ room[faint].clip(0.0))
