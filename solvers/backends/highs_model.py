"""Handing a program and options to highspy, which reports a failure only as a status."""

import os

import numpy as np
from highspy import HighsStatus, MatrixFormat, ObjSense

# The bare class: `highspy.Highs` adds a modelling layer whose set-up would dominate a tiny solve.
from highspy._core import _Highs as Highs

from emlopt import tolerances
from emlopt.solvers.errors import SolverError
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.sparse import canonical

__all__ = ["Highs", "new_highs", "pass_program", "require", "set_options"]

# A forked child has none of the threads of HiGHS's pool, and would wait for them for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: Highs.resetGlobalScheduler(True))


def require(status: HighsStatus, action: str) -> None:
    if status == HighsStatus.kError:
        raise SolverError(f"HiGHS failed to {action}. Check the model's scaling, or try another solver.")


def set_options(highs: Highs, **options: float | str) -> None:
    for name, value in options.items():
        if highs.setOptionValue(name, value) != HighsStatus.kOk:
            raise SolverError(f"HiGHS refused the option {name}={value!r}. Check the value, or upgrade highspy.")


def new_highs() -> Highs:
    highs = Highs()
    set_options(highs, output_flag=False, small_matrix_value=tolerances.TINY_COEFFICIENT)
    return highs


def pass_program(highs: Highs, program: Program) -> None:
    """Pass the linear part, with its integrality."""
    matrix = canonical(program.matrix)
    status = highs.passModel(
        program.size,
        len(program.row_lower),
        matrix.nnz,
        int(MatrixFormat.kRowwise),
        int(ObjSense.kMinimize),
        program.offset,
        program.cost,
        program.lower,
        program.upper,
        program.row_lower,
        program.row_upper,
        matrix.indptr,
        matrix.indices,
        matrix.data,
        program.integer.astype(np.int32),
    )
    require(status, "load the model")
