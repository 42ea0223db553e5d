"""`emlopt.formulate`: the encoder's constraints as ordinary Pyomo components.

The model is read for its bounds, which FBBT tightens. Each Predictor is then encoded on its own over those bounds, and
the bounds are written as constraints too, so that the encoding stays valid whatever happens to the model later.
"""

import math
from collections import defaultdict
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from pyomo.common.gc_manager import PauseGC
from pyomo.core import Transformation, TransformationFactory
from pyomo.core.base.var import VarData
from scipy.sparse import csr_array

from emlopt import tolerances, tuning
from emlopt.bounds.crown import Interval, output_bounds
from emlopt.encode.conditioning import (
    condition,
    row_factors,
)
from emlopt.encode.graph_writer import ReluEncoding
from emlopt.graph.batch import Batch
from emlopt.modeling.compiled import CompiledModel
from emlopt.modeling.precision.allowances import Allowances, allowances
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.preparation import compile_model, presolve_bounds
from emlopt.modeling.reader.host import Host, active_predictors
from emlopt.modeling.requirements import require_known_encoding
from emlopt.modeling.writer.components import PyomoWriter, finite
from emlopt.modeling.writer.standalone import Style, book_with_margins, close_thresholds, encode_alone, input_box
from emlopt.presolve.outputs import own_limits
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import InputError
from emlopt.solvers.program.builder import Builder


class _Part(NamedTuple):
    """The evaluations of a batch that one Predictor declared."""

    batch: Batch
    # Among the Predictor's rows.
    positions: Ints
    # The numbers of categories that the graph knows by label alone.
    unread: frozenset[int]


def formulate(model: Any, relu: ReluEncoding = "bigm", *, collapse: bool = False, tolerance: float = 1e-3) -> float:
    """Write each active Predictor's rows into its block `encoding`, for any Pyomo solver, writer or `pprint`.

    This is a snapshot. `encoding.input_box` pins the bounds that it assumed and `encoding.assumed` the Params and
    fixed variables, so a later change can make the model infeasible, but never a prediction false. Call it again
    after a change.

    Args:
        model: A concrete model.
        relu: "bigm", with a binary for each unstable neuron, or "sos1", with an SOS1 constraint for each.
        collapse: Write a row that depends on one decision as its linear pieces, not neuron by neuron.
        tolerance: How far the straight pieces of a smooth function may be from it, as a share of its range.

    Returns:
        How far any output can be from the model's prediction, beyond the model's own rounding. It is 0 unless the
        model is smooth, or rounding can decide a constraint or a split. `encoding.error_bound` has it for each output.
    """
    if not (isinstance(tolerance, Real) and 1e-7 <= float(tolerance) <= 1):
        raise InputError(f"tolerance is {tolerance!r}. Give a share between 1e-7 and 1.")
    require_known_encoding(relu)
    predictors = active_predictors(model)
    problem = compile_model(model, predictors, for_bounds_only=True)
    allowed = allowances(problem)
    program = presolve_bounds(problem, allowed.program, problem.batches, relu)
    limits = Interval(*own_limits(problem.program))
    style = Style(relu, collapse, tolerance)
    worst = 0.0

    parts = _parts_by_predictor(problem)
    neighbours = close_thresholds(problem.batches, program)
    writers = [PyomoWriter(predictor.declaration.many) for predictor in predictors]
    with PauseGC():
        for predictor, writer in zip(predictors, writers, strict=True):
            for batch, positions, unread in parts[id(predictor)]:
                box = input_box(batch, program)
                variables = _pin_inputs(writer, predictor, problem.host, batch, positions, box, unread)
                variables += [variable for row in positions for variable in predictor.declaration.results(row)]
                builder, errors = _encode(batch, box, limits[batch.outputs], style, allowed, neighbours)
                writer.write(builder, positions, variables)
                for evaluation, output in np.argwhere(errors).tolist():
                    key = writer.key(int(positions[evaluation]), output)
                    writer.parameter("error_bound", key, float(errors[evaluation, output]))
                worst = max(worst, float(errors.max()))
    # Nothing above touches the model, so an error there leaves it as it was.
    for predictor, writer in zip(predictors, writers, strict=True):
        predictor.del_component("encoding")
        predictor.encoding = writer.block
        predictor.placeholder.deactivate()
        predictor.unencoded.set_value(0.0)
    return worst


def _parts_by_predictor(problem: CompiledModel) -> dict[int, list[_Part]]:
    """By the id of each Predictor."""
    parts: dict[int, list[_Part]] = defaultdict(list)
    for batch, origin in zip(problem.batches, problem.origins, strict=True):
        declared: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for evaluation, (predictor, position) in enumerate(origin.rows):
            declared[id(predictor)].append((evaluation, position))
        for key, places in declared.items():
            evaluations, positions = np.array(places).T
            parts[key].append(_Part(batch.take(evaluations), positions, origin.trained.unread_numbers))
    return parts


def _encode(
    batch: Batch, box: Interval, limits: Interval, style: Style, allowed: Allowances, neighbours: dict[int, Floats]
) -> tuple[Builder, Floats]:
    integer = allowed.program.integer[batch.inputs]
    slack = allowed.slack[batch.outputs]
    book = book_with_margins(batch, allowed.levels, neighbours)
    builder, errors = encode_alone(batch, box, integer, limits, style, book, slack=slack)
    condition(builder, np.arange(batch.inputs.size).reshape(batch.inputs.shape))
    ambiguous = np.flatnonzero(allowed.is_ambiguous[batch.inputs].any(axis=1))
    if len(ambiguous):
        errors[ambiguous] = 2 * output_bounds(batch.take(ambiguous), box[ambiguous]).radius
    return builder, errors


@TransformationFactory.register("emlopt.formulate", doc="Write Predictors as Vars and Constraints.")
class Formulate(Transformation):  # type: ignore[misc]
    def _apply_to(self, model: Any, **options: Any) -> None:
        formulate(model, **options)


def _pin_inputs(
    writer: PyomoWriter,
    predictor: Predictor,
    host: Host,
    batch: Batch,
    positions: Ints,
    box: Interval,
    unread: frozenset[int],
) -> list[VarData]:
    """Constrain the inputs to what the encoding assumes of them, and return the Vars of the decisions.

    It assumes nothing of the `unread` entries, the numbers of categories that the graph knows by label alone.
    """
    variables: list[VarData] = []
    ranges = np.nan_to_num(box.upper - box.lower, posinf=tuning.CONDITIONING_MOST_RANGE)
    widths = batch.placed(np.abs(batch.coefficients) * ranges[:, batch.term_decision])
    for evaluation, position in enumerate(positions.tolist()):
        decisions = []
        for decision, column in enumerate(batch.inputs[evaluation].tolist()):
            key = writer.key(position, decision)
            variable = host.variables[column]
            if variable is None:
                variable = writer.variable("input_sum", key)
            decisions.append(variable)
            low = finite(box.lower[evaluation, decision])
            high = finite(box.upper[evaluation, decision])
            if batch.nonlinear[decision] and (low, high) != (None, None):
                writer.constrain("input_box", key, (low, variable, high))
        terms = defaultdict(list)
        decision_ids = set(map(id, decisions))
        for at, decision, coefficient in zip(
            batch.term_position, batch.term_decision, batch.coefficients[evaluation], strict=True
        ):
            terms[at].append(float(coefficient) * decisions[decision])
        for at, entry in enumerate(predictor.declaration.rows[position].entries):
            is_decision = isinstance(entry, VarData) and id(entry) in decision_ids
            if at not in unread and type(entry) is not float and not is_decision:
                # Solvers may drop a constraint with no variable, so a pin on Params gets one that must be zero.
                assumed = float(batch.offset[evaluation, at]) + sum(terms[at])
                factor = _factor(list(host.linear(entry, predictor)[1].values()), widths[evaluation, at])
                play = 0.0 if factor <= 1 else tolerances.CONDITIONING_SLACK * tuning.SCALING_COMFORTABLE_RANGE
                drift = writer.variable("drift", writer.key(position, at), -play, play)
                difference = entry - assumed if factor == 1 else factor * (entry - assumed)
                writer.constrain("assumed", writer.key(position, at), drift == difference)
        variables += decisions
    return variables


def _factor(coefficients: list[float], width: float) -> float:
    """What the constraint on an input of this range is multiplied by, so that a solver heeds all its terms."""
    sizes = [*map(abs, coefficients), 1.0]
    if not 0 < width < tuning.CONDITIONING_LEAST_RANGE and min(sizes) >= tuning.CONDITIONING_LEAST_COEFFICIENT:
        # HiGHS's presolve loses solutions over a row of huge terms, whose rounding is near its tolerance.
        excess = min(
            max(sizes) / tuning.CONDITIONING_MOST_RANGE,
            width / tuning.CONDITIONING_MOST_RANGE,
            min(sizes) * tuning.CONDITIONING_MOST_RANGE,
        )
        return 2.0 ** -math.floor(math.log2(excess)) if excess > tuning.FORMULATE_LEAST_SCALING else 1.0
    return float(row_factors(csr_array([sizes]), np.array([min(width, 1.0)]))[0])
