"""Moving a point between the program's columns and the user's Vars."""

import math
from typing import Any

import numpy as np
from pyomo.core.staleflag import StaleFlagManager

from emlopt.modeling.checking import TOLERANCE, Checked, NoSolutionError, check_values
from emlopt.modeling.compiled import CompiledModel
from emlopt.modeling.reader.host import clear_imported_suffixes
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import SolverError


def current_values(problem: CompiledModel) -> Floats | None:
    """What the Vars hold, as after an earlier solve, if they all hold something."""
    x = np.zeros(problem.program.size)
    for column, variable in enumerate(problem.host.variables):
        if variable is not None:
            if variable.value is None or not math.isfinite(variable.value):
                return None
            x[column] = variable.value
    return x


def load_if_true(model: Any, problem: CompiledModel, x: Floats, objective: float) -> Checked:
    """Load the values, and take them back if they do not pass the check or do not give this objective."""
    variables = [variable for variable in problem.host.variables if variable is not None]
    before = [variable.value for variable in variables]
    terms = float(np.abs(problem.program.cost) @ np.abs(x[: problem.program.size])) + abs(problem.program.offset)
    try:
        _load(problem, x)
        checked = check_values(model, [(origin.trained, origin.rows) for origin in problem.origins], variables)
        if not abs(checked.objective - objective) <= TOLERANCE * (1 + terms):
            raise NoSolutionError(f"their objective is {checked.objective}, and not {objective}")
    except BaseException as error:
        for variable, value in zip(variables, before, strict=True):
            variable.set_value(value, skip_validation=True)
        if isinstance(error, NoSolutionError):
            raise SolverError(
                f"The values that were found are not a solution, so none were loaded: {error}. If a trained model does "
                "something that its export lacks, such as branching on its input, remove that. Else rescale the model."
            ) from None
        raise
    clear_imported_suffixes(model)
    return checked


def _load(problem: CompiledModel, x: Floats) -> None:
    """As after any Pyomo solver, a Var that gets no value here is `stale`."""
    StaleFlagManager.mark_all_as_stale()
    for variable, value, integer in zip(
        problem.host.variables, x.tolist(), problem.program.integer.tolist(), strict=False
    ):
        if variable is not None:
            variable.set_value(round(value) if integer else value + 0.0, skip_validation=True)
    for origin in problem.origins:
        for predictor, _ in origin.rows:
            predictor.unencoded.set_value(0.0)
    StaleFlagManager.mark_all_as_stale(delayed=True)
