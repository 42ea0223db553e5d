"""Refusal of numbers that a solver would reject, or change without a word."""

import numpy as np

from emlopt import tolerances
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError, UnsupportedError
from emlopt.solvers.program.program import Program

_RESCALE = "Rescale the model, for example by a change of units."


def check_program(program: Program) -> None:
    check_costs(program.cost)
    _check_size(np.array([program.offset]), "objective constant", np.inf)
    check_bounds(program.lower, program.upper, program.row_lower, program.row_upper)
    columns = program.matrix.indices
    check_coefficients(program.matrix.data, program.lower[columns], program.upper[columns])


def has_faint_entries(values: Floats) -> bool:
    """Whether a solver must be told to keep smaller numbers than it does by default."""
    sizes = np.abs(values)
    return bool(((sizes > tolerances.TINY_COEFFICIENT) & (sizes <= tolerances.DEFAULT_SMALL_COEFFICIENT)).any())


def check_costs(cost: Floats) -> None:
    _check_size(cost, "objective coefficient", tolerances.INFINITE)


def check_bounds(*bounds: Floats) -> None:
    values = np.concatenate(bounds)
    _check_size(values[~np.isinf(values)], "finite bound or right-hand side", tolerances.INFINITE)


def check_coefficients(values: Floats, lower: Floats, upper: Floats) -> None:
    """`lower` and `upper` hold the bounds of each coefficient's column."""
    _check_size(values, "constraint coefficient", tolerances.SOLVER_LARGEST_COEFFICIENT)
    tiny = np.abs(values) <= tolerances.TINY_COEFFICIENT
    if not tiny.any():
        return
    # On a column with no bound, a tiny coefficient is taken for rounding noise.
    reach = np.nan_to_num(np.abs([lower[tiny], upper[tiny]]), posinf=0.0).max(axis=0)
    error = np.abs(values[tiny]) * reach
    if error[worst := error.argmax()] > tolerances.DROPPED_COEFFICIENT_TOLERANCE:
        raise UnsupportedError(
            f"The model has a constraint coefficient of {values[tiny][worst]:g} on a variable that reaches "
            f"{reach[worst]:g}, and solvers drop coefficients up to {tolerances.TINY_COEFFICIENT:g}. {_RESCALE}"
        )


def _check_size(values: Floats, what: str, limit: float) -> None:
    largest = np.abs(values).max(initial=0.0)
    if not np.isfinite(largest):
        raise InputError(f"The model's {what} is {largest} in one place. Replace it with a number.")
    if largest >= limit:
        raise UnsupportedError(
            f"The model's largest {what} is {largest:g}, and solvers take only sizes below {limit:g}. " + _RESCALE
        )
