"""What a problem needs before it can be encoded, refused by name where it is missing."""

from typing import get_args

import numpy as np

from emlopt.encode.bilinear import convex_squares
from emlopt.encode.graph_writer import ReluEncoding
from emlopt.graph.batch import Batch
from emlopt.modeling.compiled import CompiledModel
from emlopt.solvers.arrays import Bools
from emlopt.solvers.backends.backend import Backend
from emlopt.solvers.errors import InputError, UnsupportedError
from emlopt.solvers.options import require_choice
from emlopt.solvers.program.program import Program

# Past this, a big-M times the integrality tolerance is no longer small beside anything.
LARGEST_BOUND = 1e12


def require_known_encoding(relu: str) -> None:
    require_choice("ReLU encoding", relu, get_args(ReluEncoding))


def require_capabilities(program: Program, backend: Backend, relu: ReluEncoding) -> None:
    if backend.takes_ordered_sets:
        return
    if relu == "sos1":
        raise UnsupportedError(
            f"{backend.name} has no SOS1 constraints. Use relu='bigm', or solver='gurobi' or 'scip'."
        )
    if program.ordered_sets:
        raise UnsupportedError(
            f"The model has an SOSConstraint, which {backend.name} does not take. "
            "Write it with binaries, or use solver='gurobi' or 'scip'."
        )


def require_bounded_inputs(problem: CompiledModel, program: Program, batches: list[Batch], relu: ReluEncoding) -> None:
    for batch in batches:
        if relu == "sos1" and not batch.graph.needs_bounds_with_sos1:
            continue
        for row, decision in np.argwhere(_is_open(program)[batch.inputs] & batch.nonlinear):
            column = batch.inputs[row, decision]
            raise InputError(
                f"{problem.host.label(column)}, an input of {problem.owner(batch.outputs[row, 0]).name}, "
                f"{_lack(program, column)}, and the encoding needs one. "
                "Bound the Var, or add constraints that limit it."
            )


def require_bounded_factors(problem: CompiledModel, program: Program, backend: Backend) -> None:
    if backend.takes_products:
        return
    factors = program.products[~convex_squares(program), 1:].ravel()
    for column in factors[_is_open(program)[factors]]:
        raise InputError(
            f"{problem.host.label(column)} is in a nonconvex quadratic term and {_lack(program, column)}, which "
            f"{backend.name} needs. Bound the Var, add constraints that limit it, or use solver='gurobi' or 'scip'."
        )


def _is_open(program: Program) -> Bools:
    return (program.lower < -LARGEST_BOUND) | (program.upper > LARGEST_BOUND)


def _lack(program: Program, column: int) -> str:
    side, bound = (
        ("lower", program.lower[column]) if program.lower[column] < -LARGEST_BOUND else ("upper", program.upper[column])
    )
    return f"is unbounded: it has no {side} bound" + (f" within {LARGEST_BOUND:g}" if np.isfinite(bound) else "")
