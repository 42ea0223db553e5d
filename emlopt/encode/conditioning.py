"""Row and column scaling of an encoding, for a solver that takes it as it is and drops or overlooks what is small.

Columns and rows of unusual size are scaled by powers of two, which cost no precision. The user's own columns cannot
be rescaled, so one with an unusual range gets a surrogate from 0 to 1, which the encoding uses in its place. Rows of
ordinary size stay as they were written, so that people can read them.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Floats, Ints, times
from emlopt.solvers.numerics.scaling import row_maxima, units
from emlopt.solvers.program.builder import Builder, Names
from emlopt.solvers.program.linear import Linear

# These rows hold a column at a threshold. They are exact only in the column's own unit.
_ROWS_WITHOUT_SURROGATES = ("from_exact",)


def condition(builder: Builder, inputs: Ints) -> None:
    """`inputs` (evaluations, decisions) are the user's columns. One of an unusual range gets a surrogate."""
    size = len(builder.lower)
    reach = np.maximum(np.abs(builder.lower), np.abs(builder.upper))
    width = builder.upper - builder.lower
    # A range that is mere rounding stands for a point, which is unusual only if it is large.
    is_point = width <= tolerances.SCALING_NEGLIGIBLE_TOLERANCE * np.maximum(reach, tuning.CONDITIONING_LEAST_SIZE)
    width = np.where(is_point, reach * (reach > tuning.CONDITIONING_MOST_RANGE), width)
    used, is_faint = np.zeros((2, size), dtype=bool)
    for names, rows, _, _ in builder.row_groups:
        sizes = np.abs(rows.matrix.data)
        used[rows.matrix.indices] = is_faint[
            rows.matrix.indices[(sizes > 0) & (sizes < 1 / tuning.CONDITIONING_MOST_RANGE)]
        ] = True
        is_faint[rows.matrix.indices] |= bool(names and names.stem == "left_of_splits")
    # A wide range may be a loose bound, and says nothing of the values unless its weights or its splits match it.
    added = ~builder.integer & (np.arange(size) >= builder.base.size)
    is_loose = ((width > tuning.CONDITIONING_MOST_RANGE) & used & ~is_faint)[inputs].any()
    is_wide = (width > tuning.CONDITIONING_MOST_RANGE) & (is_faint | (added & ~is_loose))
    unusual = (
        np.isfinite(width)
        & (width > 0)
        & ((width < tuning.CONDITIONING_LEAST_RANGE) | is_wide | (reach > tuning.CONDITIONING_MOST_OFFSET * width))
    )
    unit = np.where(unusual & added, units(np.maximum(width, reach / tuning.CONDITIONING_MOST_OFFSET), 2.0), 1.0)
    builder.lower = builder.lower / unit
    builder.upper = builder.upper / unit
    rescaled = Linear.of(np.arange(size)) * unit

    evaluation, decision = np.nonzero((unusual & used)[inputs])
    columns = inputs[evaluation, decision]
    names = Names("input_share", np.column_stack([evaluation, decision]))
    shares = builder.add_columns(np.zeros(len(columns)), np.where(is_point[columns], 0.0, 1.0), names)
    surrogates = Linear.of(shares) * width[columns] + Linear.fixed(builder.lower[columns])
    substitution = rescaled * ~np.isin(np.arange(size), columns) + surrogates.summed(columns, size)

    groups = builder.row_groups
    builder.row_groups = []
    for group_names, rows, lower, upper in groups:
        columns_as = rescaled if group_names and group_names.stem in _ROWS_WITHOUT_SURROGATES else substitution
        _add_scaled(builder, columns_as.mapped(rows.widened(size)), lower, upper, group_names)
    play = tolerances.CONDITIONING_SLACK * width[columns] + 4 * np.spacing(reach[columns])
    _add_scaled(builder, Linear.of(columns) - surrogates, -play, play, names.called("of_range"))
    # The inputs' own bounds are pinned where the encoding needs them, and only there.
    builder.lower[shares] = -np.inf
    builder.upper[shares] = np.inf


def _add_scaled(builder: Builder, rows: Linear, lower: Floats, upper: Floats, names: Names | None) -> None:
    matrix = csr_array(rows.widened(len(builder.lower)).copy())
    width = builder.upper - builder.lower
    reach = np.maximum(np.abs(builder.lower), np.abs(builder.upper))
    effects = row_maxima(matrix, np.where(np.isfinite(width), width, 0.0))
    # HiGHS's presolve loses solutions over entries that are mere rounding noise.
    noise = tolerances.CONDITIONING_NOISE_TOLERANCE * np.repeat(
        np.minimum(effects, tuning.CONDITIONING_MOST_RANGE), np.diff(matrix.indptr)
    )
    matrix.data[times(np.abs(matrix.data), reach[matrix.indices]) <= noise] = 0.0
    matrix.eliminate_zeros()
    factors = row_factors(matrix, effects)
    scaled = Linear(csr_array(diags_array(factors) @ matrix), rows.constant * factors)
    builder.add_rows(scaled, lower * factors, upper * factors, names)


def row_factors(matrix: csr_array, effects: Floats) -> Floats:
    """Powers of two that bring each row's largest effect to an ordinary size, and keep its coefficients in sight."""
    inverse = csr_array((1 / matrix.data, matrix.indices, matrix.indptr), matrix.shape)
    smallest = 1 / np.maximum(row_maxima(inverse, np.ones(matrix.shape[1])), 1e-300)
    is_unusual = ((effects > tolerances.SCALING_NEGLIGIBLE_TOLERANCE) & (effects < tuning.CONDITIONING_LEAST_RANGE)) | (
        effects > tuning.CONDITIONING_MOST_RANGE
    )
    # A row shrinks no further than to a coefficient of 1, so that its tolerance lets no column move more than before.
    factors = np.where(is_unusual, np.maximum(1 / units(effects), 1 / units(np.maximum(smallest, 1.0), 1.0)), 1.0)
    least = np.exp2(np.ceil(np.log2(tuning.CONDITIONING_LEAST_COEFFICIENT / smallest)))
    return np.asarray(np.maximum(factors, np.minimum(least, tuning.CONDITIONING_LARGEST_FACTOR)))
