"""Read, compile and presolve: the steps that `solve`, `formulate` and `neuron_bounds` all begin with."""

import math
import time
from typing import Any

import numpy as np

from emlopt.bounds.fbbt import tighten_bounds
from emlopt.encode.graph_writer import ReluEncoding
from emlopt.graph.batch import Batch
from emlopt.modeling.compiled import CompiledModel, compile_problem
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.reader.host import Host
from emlopt.modeling.requirements import require_bounded_inputs
from emlopt.solvers.clock import OutOfTimeError
from emlopt.solvers.program.program import Program


def compile_model(model: Any, predictors: list[Predictor], *, for_bounds_only: bool = False) -> CompiledModel:
    """Read a Pyomo model, and compile it with its Predictors.

    With `for_bounds_only`, the objective and any constraint that emlopt cannot read are left out and not refused.
    That is a relaxation, so the bounds that it implies are valid.
    """
    host = Host()
    if for_bounds_only:
        host.read_understood(model)
    else:
        host.read(model)
    return compile_problem(host, predictors)


def presolve_bounds(
    problem: CompiledModel,
    program: Program,
    batches: list[Batch],
    relu: ReluEncoding,
    seconds: float = math.inf,
    *,
    required: list[Batch] | None = None,
) -> Program:
    """`program` with the bounds that its rows and `batches` imply.

    An input that still lacks a bound which the encoding needs is refused, by its name in `problem`. Only the inputs of
    the `required` batches count, which are by default all.
    """
    deadline = time.perf_counter() + seconds
    required = batches if required is None else required
    presolved = tighten_bounds(program, batches, seconds)
    # Had there been time, an LP might have found the bounds that are missing.
    is_open = np.isinf(presolved.upper - presolved.lower)
    if time.perf_counter() >= deadline and any(is_open[batch.nonlinear_inputs].any() for batch in required):
        raise OutOfTimeError
    require_bounded_inputs(problem, presolved, required, relu)
    return presolved
