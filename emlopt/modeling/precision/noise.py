"""Forward error propagation: how far a model's float32 arithmetic can move each column.

The noise of a model's outputs is estimated at sample points. It is passed on to first order through products, further
models, and the equations that define a column, which a maximum bipartite matching finds. `widened` then relaxes every
other constraint by the noise that reaches it. This is an estimate, not a worst-case bound.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from emlopt import tuning
from emlopt.bounds.fbbt import tighten_bounds
from emlopt.graph.batch import Batch
from emlopt.modeling.compiled import CompiledModel
from emlopt.presolve.outputs import outer_curve, own_limits
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.program.links import output_columns
from emlopt.solvers.program.open_bounds import closed_box
from emlopt.solvers.program.program import Program


def limited_noise(problem: CompiledModel, seconds: float) -> tuple[Floats, Floats]:
    """The noise of the outputs that anything but the cost depends on, and the typical points that gave it."""
    program = problem.program
    batches = problem.batches
    limited = np.isfinite(program.lower) | np.isfinite(program.upper)
    for columns in (program.matrix.indices, program.products[:, 1:], *(batch.inputs for batch in batches)):
        limited[columns] = True
    pairs = zip(batches, problem.origins, strict=True)
    if not any(origin.trained.is_coarse and limited[batch.outputs].any() for batch, origin in pairs):
        return np.zeros(program.size), np.clip(0.0, program.lower, program.upper)[None]
    is_open = np.isinf(program.upper - program.lower)
    if is_open[program.products[:, 1:]].any() or any(is_open[batch.inputs].any() for batch in batches):
        program = tighten_bounds(program, batches, seconds)
    low, high = closed_box(program.lower, program.upper)
    points = low + (high - low) * np.random.default_rng(0).random((tuning.NOISE_SAMPLES, program.size))
    return output_noise(problem, points) * limited, points


def output_noise(problem: CompiledModel, points: Floats) -> Floats:
    """For each column that is the output of a coarse model: how far it can round, near these points."""
    noise = np.zeros(problem.program.size)
    for batch, origin in zip(problem.batches, problem.origins, strict=True):
        if not origin.trained.is_coarse:
            continue
        count = max(min(len(batch), tuning.NOISE_MOST_EVALUATIONS), len(points))
        evaluations = batch.take(np.linspace(0, len(batch) - 1, count).round().astype(np.int64))
        inputs = evaluations.graph_inputs(points[np.arange(count)[:, None] % len(points), evaluations.inputs])
        for output, size in enumerate(tuning.NOISE_LIKELY_SHARE * origin.trained.rounding(inputs).max(axis=0)):
            columns = batch.outputs[:, output]
            noise[columns] = size
            if outer_curve(batch.graph, output):
                limits = np.nan_to_num(np.abs(own_limits(problem.program))[:, columns], posinf=0.0).max(axis=0)
                noise[columns] = np.where(limits > 0, np.minimum(size, tuning.NOISE_CURVE_SHARE * limits), size)
    return noise


def passed_on(program: Program, batches: list[Batch], noise: Floats, points: Floats) -> tuple[Floats, Bools]:
    """The noise of all columns, from that of the outputs, and the equations that pass it on.

    Such an equation defines a column, as of a revenue or of the next state, and must stay an equation for the searches
    to see that. `points` are typical values of the columns, one set a line.
    """
    noise = noise.copy()
    defining = np.zeros(len(program.row_lower), dtype=bool)
    entries = abs(program.matrix)
    product, left, right = program.products.T
    free = ~program.integer & (program.lower < program.upper)
    free[product] = False
    free[output_columns(batches)] = False
    fed = [np.zeros(len(batch), dtype=bool) for batch in batches]
    for _ in range(tuning.NOISE_MOST_HOPS):
        count = np.count_nonzero(noise)
        noise[product] = (noise[left] * np.abs(points[:, right]) + noise[right] * np.abs(points[:, left])).max(axis=0)
        for batch, done in zip(batches, fed, strict=True):
            evaluations = ~done & noise[batch.inputs].any(axis=1)
            if evaluations.any():
                _pass_through_model(batch.take(np.flatnonzero(evaluations)), noise, points)
                done |= evaluations
        row_noise = entries @ noise
        equations = np.flatnonzero((program.row_lower == program.row_upper) & (row_noise > 0) & ~defining)
        if len(equations):
            row, column = _definitions(entries[equations], batches, free & (noise == 0), noise > 0)
            defining[equations[row]] = True
            noise[column] = row_noise[equations[row]] / entries[equations[row], column] if len(row) else 0.0
        if np.count_nonzero(noise) == count:
            break
    return noise, defining


def _pass_through_model(evaluations: Batch, noise: Floats, points: Floats) -> None:
    slopes = np.max([np.abs(evaluations.jacobians(point[evaluations.inputs])) for point in points], axis=0)
    # A network may be flat at all the points, and not in between.
    rise = np.ptp([evaluations.values(point[evaluations.inputs]) for point in points], axis=0)
    run = np.ptp(points[:, evaluations.inputs], axis=0)
    run = np.where(run > tuning.NOISE_LEAST_SECANT_RUN * noise[evaluations.inputs], run, np.inf)
    slopes = np.maximum(slopes, rise[:, :, None] / run[:, None])
    noise[evaluations.outputs] += np.einsum("roi,ri->ro", slopes, noise[evaluations.inputs])


def _definitions(equations: csr_array, batches: list[Batch], free: Bools, noisy: Bools) -> tuple[Ints, Ints]:
    """As many equations as possible, each with a free column of its own that is no input of its noisy outputs."""
    outputs = np.concatenate([np.repeat(batch.outputs, batch.dimension) for batch in batches])
    inputs = np.concatenate([np.tile(batch.inputs, batch.outputs.shape[1]).ravel() for batch in batches])
    reads = csr_array((noisy[outputs] * 1.0, (outputs, inputs)), (len(free), len(free)))
    candidates = csr_array(csr_array(equations.multiply(free) > 0) > (equations @ reads > 0))
    candidates.eliminate_zeros()
    column = maximum_bipartite_matching(candidates, perm_type="column")
    return np.flatnonzero(column >= 0), column[column >= 0]


def widened(program: Program, noise: Floats, defining: Bools) -> Program:
    """The program with each side moved out by the noise that reaches it, or with negative noise, moved in."""
    lower, upper = _moved(program.lower, program.upper, noise)
    row_lower, row_upper = _moved(program.row_lower, program.row_upper, (abs(program.matrix) @ noise) * ~defining)
    return replace(program, lower=lower, upper=upper, row_lower=row_lower, row_upper=row_upper)


def _moved(lower: Floats, upper: Floats, distance: Floats) -> tuple[Floats, Floats]:
    distance = np.where(lower - distance <= upper + distance, distance, 0.0)
    return lower - distance, upper + distance
