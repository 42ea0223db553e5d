"""`emlopt.check`: the values that the Vars hold, against the constraints and the trained models.

It takes nothing from the solver. Pyomo's operations evaluate the expressions, and the user's objects predict.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from pyomo.core import Objective, SOSConstraint
from pyomo.core.base.var import VarData

from emlopt.importers.trained import TrainedModel
from emlopt.modeling.expressions import NonlinearError, Terms, evaluate, variables_in
from emlopt.modeling.predictor.classes import misclassified_rows
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.reader.host import active_predictors, own_components, own_constraints, require_readable
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError, SolverError

TOLERANCE = 1e-6
# What rounding may add, as a share of the size of a constraint's terms. Those of integers hardly round.
ROUNDING, INTEGER_SHARE = 2e-10, 0.01


class NoSolutionError(Exception):
    """Says what does not hold. The caller knows the remedy."""


class Checked(NamedTuple):
    # The largest error of an output, the largest of a constraint, a bound or a domain, and the objective's value.
    prediction_error: float
    constraint_error: float
    objective: float


def check(model: Any, tolerance: float = TOLERANCE) -> float:
    """Check that the values of the Vars are a solution, whichever solver gave them. It changes nothing.

    Args:
        model: A concrete model, with any constraints that Pyomo can evaluate.
        tolerance: By how much a constraint, a bound or a domain may be missed. An output may differ from its model's
            own prediction by this much, or by this share if it is above 1, and by the model's own rounding.

    Returns:
        The largest error: of an output against its model's prediction, or of a constraint, a bound or a domain.

    Raises:
        SolverError: If the values are not a solution. It names the first thing that does not hold.
    """
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < math.inf):
        raise InputError(f"tolerance is {tolerance!r}. Give a number of at least 0, such as 1e-6.")
    predictors = active_predictors(model)
    require_readable(model)
    current = {id(predictor.declaration.trained): predictor.declaration.trained for predictor in predictors}
    current = {key: trained.refreshed() for key, trained in current.items()}
    rows: dict[TrainedModel, list[tuple[Predictor, int]]] = defaultdict(list)
    for predictor in predictors:
        trained = current[id(predictor.declaration.trained)]
        for position, row in enumerate(predictor.declaration.rows):
            rows[trained.without(row.missing)].append((predictor, position))
    parts = [
        component.expr for kind in (own_constraints(model), own_components(model, Objective)) for component in kind
    ]
    parts += [predictor.placeholder.expr for predictor in predictors]
    parts += [variable for ordered in own_components(model, SOSConstraint) for variable in ordered.get_variables()]
    try:
        checked = check_values(model, rows.items(), variables_in(parts), float(tolerance))
    except NoSolutionError as error:
        raise SolverError(f"The values are not a solution: {error}. Solve the model again, or correct them.") from None
    return max(checked.prediction_error, checked.constraint_error)


def check_values(
    model: Any,
    rows: Iterable[tuple[TrainedModel, list[tuple[Predictor, int]]]],
    variables: Iterable[VarData],
    tolerance: float = TOLERANCE,
) -> Checked:
    """`rows` has each model as it is now, with the Predictors' rows that use it. `variables` are those in use."""
    values = _Values()
    errors = list(_domain_errors(variables, tolerance))
    prediction_error = max((_prediction_error(values, *row, tolerance) for row in rows), default=0.0)
    errors += [_constraint_error(values, constraint, tolerance) for constraint in own_constraints(model)]
    errors += [_ordered_set_error(values, ordered, tolerance) for ordered in own_components(model, SOSConstraint)]
    objectives = [values.of(objective.expr, objective) for objective in own_components(model, Objective)]
    return Checked(prediction_error, max(errors, default=0.0), objectives[0] if objectives else 0.0)


class _Values:
    """Evaluates each named Expression once, however many constraints use it."""

    def __init__(self) -> None:
        self._known: dict[int, Any] = {}

    def of(self, expression: Any, owner: Any, matters: bool = True) -> float:
        try:
            return float(evaluate(expression, self._known))
        except (ValueError, TypeError, ArithmeticError) as error:
            if not matters:
                return 0.0
            cause = " ".join(str(error).split()).removesuffix(".")
            raise NoSolutionError(f"{owner.name} cannot be evaluated ({cause})") from None


def _prediction_error(
    values: _Values, trained: TrainedModel, rows: list[tuple[Predictor, int]], tolerance: float
) -> float:
    read, inputs, loaded = trained.scored.reads().tolist(), [], []
    for predictor, position in rows:
        entries = zip(predictor.declaration.rows[position].entries, read, strict=True)
        inputs.append(
            [entry if type(entry) is float else values.of(entry, predictor, matters) for entry, matters in entries]
        )
        loaded.append([values.of(variable, predictor) for variable in predictor.declaration.outputs[position]])
    points = np.array(inputs)
    for row in np.flatnonzero(~np.isfinite(points).all(axis=1)):
        raise NoSolutionError(f"an input of {_row_name(*rows[row])} is no finite number")
    predicted = trained.predict(points)
    error = np.abs(predicted - loaded)
    beyond = ~(error <= tolerance * np.maximum(np.abs(predicted), 1.0))
    if (doubtful := np.flatnonzero(beyond.any(axis=1))).size:
        beyond[doubtful] &= ~(error[doubtful] <= trained.rounding(points[doubtful]) + tolerance)
    for row, output in np.argwhere(beyond):
        predictor, position = rows[row]
        raise NoSolutionError(
            f"{predictor.declaration.outputs[position][output].name} is {loaded[row][output]:.9g}, but "
            f"{trained.name[0].lower()}{trained.name[1:]} of {_row_name(predictor, position)} predicts "
            f"{predicted[row, output]:.9g}"
        )
    _require_classes(trained, rows, points)
    return float(error.max())


def _require_classes(trained: TrainedModel, rows: list[tuple[Predictor, int]], points: Floats) -> None:
    lines: dict[Predictor, dict[int, int]] = defaultdict(dict)
    for line, (predictor, position) in enumerate(rows):
        if predictor.declaration.scores:
            lines[predictor][position] = line
    for predictor, line_of_row in lines.items():
        for position in misclassified_rows(predictor, list(line_of_row), points[list(line_of_row.values())], trained):
            raise NoSolutionError(f"{_row_name(predictor, position)} does not predict the class that is required of it")


def _row_name(predictor: Predictor, position: int) -> str:
    return f"{predictor.name}, row {position}," if predictor.declaration.many else str(predictor.name)


def _constraint_error(values: _Values, constraint: Any, tolerance: float) -> float:
    relation = constraint.expr
    sides = [values.of(side, constraint) for side in relation.args if side is not None]
    if constraint.equality:
        error = max(sides) - min(sides)
    else:
        error = max([0.0, *(low - high for low, high in pairwise(sides) if low != high)])
    if any(map(math.isnan, sides)):
        raise NoSolutionError(f"the constraint {constraint.name} evaluates to NaN")
    if error > tolerance and not error <= tolerance + ROUNDING * sum(
        _size_of_terms(side) for side in relation.args if side is not None
    ):
        raise NoSolutionError(f"the constraint {constraint.name} is broken by {error:.3g}")
    return error


def _size_of_terms(expression: Any) -> float:
    """Terms that cancel still count, since their rounding does not cancel."""
    try:
        terms = Terms(expression)
    except NonlinearError:
        return abs(float(evaluate(expression)))
    size = {key: abs(variable.value or 0.0) for key, variable in terms.variables.items()}
    share = {key: 1.0 if variable.is_continuous() else INTEGER_SHARE for key, variable in terms.variables.items()}
    total = INTEGER_SHARE * abs(terms.constant) + sum(
        abs(factor) * size[key] * share[key] for key, factor in terms.linear.items()
    )
    total += sum(abs(factor) * size[left] * size[right] for (left, right), factor in terms.quadratic.items())
    return total if math.isfinite(total) else 0.0


def _ordered_set_error(values: _Values, ordered: Any, tolerance: float) -> float:
    members = sorted(ordered.get_items(), key=lambda member: member[1])
    sizes = [abs(values.of(variable, ordered, len(members) > ordered.level)) for variable, _ in members]
    starts = range(max(len(sizes) - ordered.level, 0) + 1)
    first = max(starts, key=lambda start: sum(sizes[start : start + ordered.level]))
    error = max(sizes[:first] + sizes[first + ordered.level :], default=0.0)
    if not error <= tolerance:
        raise NoSolutionError(f"the SOS {ordered.name} has a member of size {error:.3g} that should be zero")
    return error


def _domain_errors(variables: Iterable[VarData], tolerance: float) -> Iterator[float]:
    """A fixed Var counts as its value, whatever its bounds and domain."""
    for variable in variables:
        if variable.fixed or variable.value is None:
            continue
        (low, high), value = variable.bounds, variable.value
        error = max(0.0 if low is None else low - value, 0.0 if high is None else value - high)
        if not math.isfinite(value) or error > tolerance + ROUNDING * abs(value):
            raise NoSolutionError(f"{variable.name} is {value:.9g}, outside its bounds {low} and {high}")
        if not variable.is_continuous():
            miss = abs(value - round(value)) if variable.is_integer() else _distance(value, variable.domain)
            if (error := max(error, miss)) > tolerance + ROUNDING * abs(value):
                raise NoSolutionError(f"{variable.name} is {value:.9g}, which is not in {variable.domain}")
        if error > 0:
            yield float(error)


def _distance(value: float, domain: Any) -> float:
    if value in domain:
        return 0.0
    return float(min((abs(value - member) for member in domain), default=math.inf)) if domain.isfinite() else math.inf
