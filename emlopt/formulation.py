"""`emlopt.formulate`: the encoder's rows as ordinary Pyomo components."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from pyomo.common.gc_manager import PauseGC
from pyomo.core import Transformation, TransformationFactory
from pyomo.core.base.var import VarData

from emlopt.batch import Batch
from emlopt.bounds.infer import narrow
from emlopt.bounds.linear import Interval
from emlopt.encode.cells import write_cells
from emlopt.encode.neurons import GraphWriter, ReluEncoding
from emlopt.host import Host, active_predictors
from emlopt.predictor import Predictor
from emlopt.problem import compile_problem
from emlopt.requirements import require_bounded_inputs, require_known_encoding
from emlopt.search.collapse import collapse as collapse_rows
from emlopt.search.strategy import is_collapsible
from emlopt.search.tighten import tight_bounds
from emlopt.sheet import Sheet, finite
from emlopt.solvers.arrays import Ints, ranks
from emlopt.solvers.builder import Builder, Names, box_program


def formulate(model: Any, relu: ReluEncoding = "bigm", *, collapse: bool = False) -> None:
    """Write each active Predictor's rows into its block `encoding`, for any Pyomo solver, writer or `pprint`.

    This is a snapshot. `encoding.input_box` pins the bounds that it assumed and `encoding.assumed` the Params and
    fixed variables, so a later change can make the model infeasible, but never a prediction false. Call it again
    after a change.

    Args:
        model: A concrete model.
        relu: "bigm", with a binary for each unstable neuron, or "sos1", with an SOS1 constraint for each.
        collapse: Write a row that depends on one decision as its linear pieces, not neuron by neuron.
    """
    require_known_encoding(relu)
    predictors, host = active_predictors(model), Host()
    host.read_understood(model)
    problem = compile_problem(host, predictors)
    program = narrow(problem.program, problem.batches, math.inf)
    if relu == "bigm":
        require_bounded_inputs(problem, program)

    parts: dict[int, list[tuple[Batch, Ints]]] = defaultdict(list)
    for batch, origin in zip(problem.batches, problem.origins, strict=True):
        rows: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for row, (predictor, position) in enumerate(origin.rows):
            rows[id(predictor)].append((row, position))
        for key, places in rows.items():
            own, positions = np.array(places).T
            parts[key].append((batch.take(own), positions))
    sheets = [Sheet(predictor.declaration.many) for predictor in predictors]
    with PauseGC():
        for predictor, sheet in zip(predictors, sheets, strict=True):
            for batch, positions in parts[id(predictor)]:
                box = Interval(program.lower[batch.inputs], program.upper[batch.inputs])
                variables = _pin_inputs(sheet, predictor, host, batch, positions, box)
                variables += [variable for row in positions for variable in predictor.declaration.outputs[row]]
                sheet.write(_encode(batch, box, relu, collapse), positions, variables)
    # Nothing above touches the model, so an error there leaves it as it was.
    for predictor, sheet in zip(predictors, sheets, strict=True):
        predictor.del_component("encoding")
        predictor.encoding = sheet.block
        predictor.placeholder.deactivate()
        predictor.unencoded.set_value(0.0)


@TransformationFactory.register("emlopt.formulate", doc="Write Predictors as Vars and Constraints.")
class Formulate(Transformation):  # type: ignore[misc]
    def _apply_to(self, model: Any, **options: Any) -> None:
        formulate(model, **options)


def _encode(batch: Batch, box: Interval, relu: ReluEncoding, collapse: bool) -> Builder:
    """Encode on fresh columns, the decisions and then the outputs, so that nothing but the box is assumed."""
    free = np.full(batch.outputs.size, np.inf)
    builder = Builder(box_program(np.append(box.lower, -free), np.append(box.upper, free)))
    inputs = np.arange(batch.inputs.size).reshape(batch.inputs.shape)
    outputs = inputs.size + np.arange(len(free)).reshape(batch.outputs.shape)
    if collapse and is_collapsible(batch) and np.isfinite(box.radius).all():
        cells = collapse_rows(batch, box, np.zeros(inputs.shape, dtype=bool))
        names = Names("piece", np.column_stack([cells.row, ranks(cells.row)]))
        write_cells(builder, cells, np.hstack([inputs, outputs]), names)
    else:
        bounds = tight_bounds(batch, box.lower, box.upper, math.inf)
        GraphWriter(builder, replace(batch, inputs=inputs, outputs=outputs), relu).write_all(bounds)
    return builder


def _pin_inputs(
    sheet: Sheet, predictor: Predictor, host: Host, batch: Batch, positions: Ints, box: Interval
) -> list[VarData]:
    """Constrain the inputs to what the encoding assumes of them, and return the Vars of the decisions."""
    variables: list[VarData] = []
    for row, position in enumerate(positions.tolist()):
        own = []
        for decision, column in enumerate(batch.inputs[row].tolist()):
            key, variable = sheet.key(position, decision), host.variables[column]
            own.append(sheet.variable("input_sum", key) if variable is None else variable)
            low, high = finite(box.lower[row, decision]), finite(box.upper[row, decision])
            if batch.nonlinear[decision] and (low, high) != (None, None):
                sheet.constrain("input_box", key, (low, own[-1], high))
        terms = defaultdict(list)
        for at, decision, coefficient in zip(
            batch.term_position, batch.term_decision, batch.coefficients[row], strict=True
        ):
            terms[at].append(float(coefficient) * own[decision])
        for at, entry in enumerate(predictor.declaration.inputs[position]):
            if type(entry) is not float and not (isinstance(entry, VarData) and not entry.fixed):
                # Solvers may drop a constraint with no variable, so a pin on Params gets one that must be zero.
                drift = sheet.variable("drift", sheet.key(position, at), 0.0, 0.0)
                assumed = float(batch.offset[row, at]) + sum(terms[at])
                sheet.constrain("assumed", sheet.key(position, at), drift == entry - assumed)
        variables += own
    return variables
