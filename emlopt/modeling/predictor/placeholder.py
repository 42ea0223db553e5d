"""The constraint that stands for a Predictor among a model's constraints.

Its body is a function that no solver knows, so other solvers refuse the model. The function's argument is a sum of
all the Predictor's inputs and outputs, so a transformation that rewrites constraints rewrites those too. They are
read back from there before each solve.
"""

import math
from typing import Any

from pyomo.core import Constraint
from pyomo.core.base.block import ScalarBlock
from pyomo.core.base.expression import ScalarExpression
from pyomo.core.base.var import VarData
from pyomo.core.expr import EqualityExpression, SumExpression, UnaryFunctionExpression

from emlopt.modeling.expressions import NonlinearError, Terms, evaluate, nodes_in, variables_in

# Solvers print this name when they refuse the placeholder.
PLACEHOLDER_FUNCTION = "Predictor_needs_emlopt_solve_or_emlopt_formulate"


class PickledAsBase:
    """Pickles as its first base, a class of Pyomo's. Its Predictor gives it its own class again."""

    def __reduce_ex__(self: Any, _: Any) -> tuple[Any, ...]:
        return object.__new__, (type(self).__bases__[0],), self.__getstate__()


class Encoding(ScalarBlock, PickledAsBase):  # type: ignore[misc]
    """What `formulate` wrote for a Predictor. Reading the host skips it."""


class Substitute(ScalarExpression, PickledAsBase):  # type: ignore[misc]
    """What a transformation put in place of an output, such as `y / 10`. It answers as a continuous Var does."""

    fixed = False

    @property
    def value(self) -> Any:
        try:
            return evaluate(self.expr)
        except ValueError:
            return None

    def is_continuous(self) -> bool:
        return True


def as_result(replacement: Any) -> Any:
    if isinstance(replacement, VarData | Substitute):
        return replacement
    substitute = Substitute(expr=replacement, name="a transformed output")
    substitute.construct()
    return substitute


def placeholder_relation(unencoded: Any, parts: list[Any], function: Any) -> Any:
    call = UnaryFunctionExpression((SumExpression([unencoded, *parts]),), PLACEHOLDER_FUNCTION, function)
    return EqualityExpression((call, 0))


def placeholder_call(expression: Any) -> Any:
    """The call of the placeholder's function in an expression, or None."""
    calls = (node for node in nodes_in([expression]) if type(node) is UnaryFunctionExpression)
    return next((call for call in calls if call.getname() == PLACEHOLDER_FUNCTION), None)


def present_parts(placeholder: Any) -> list[Any] | None:
    """What now stands in place of each part, or None if the placeholder has lost its form."""
    call = placeholder_call(placeholder.expr)
    return list(call.arg(0).args[1:]) if call is not None and type(call.arg(0)) is SumExpression else None


def constraints_in(encoding: Any) -> list[tuple[Any, Any]]:
    """Each active constraint with its relation, for `first_altered`."""
    components = encoding.component_map(Constraint).values()
    return [(member, member.expr) for component in components for member in component.values() if member.active]


def first_altered(written: list[tuple[Any, Any]], encoding: Any, parts: list[Any] | None) -> Any:
    """A constraint of the encoding that a transformation has turned against the declaration, or None.

    After `formulate` the placeholder is deactivated, and many transformations pass over such a constraint. The
    encoding shows what they did. `parts` are the Predictor's, if the transformation rewrote the placeholder too.
    """
    known = None if parts is None else set(map(id, variables_in(parts)))
    for constraint, relation in written:
        if constraint.active and constraint.expr is relation:
            continue
        try:
            now = Terms(constraint.body)
        except NonlinearError:
            return constraint
        variables = [now.variables[key] for key, factor in now.linear.items() if factor]
        if not constraint.active:
            # One that has become a bound, a fixed value or trivial loses nothing.
            agrees = len(variables) <= 1
        elif known is not None:
            agrees = all(id(variable) in known or variable.parent_block() is encoding for variable in variables)
        else:
            agrees = _same_row(constraint, relation)
        if not agrees:
            return constraint
    return None


def _same_row(constraint: Any, relation: Any) -> bool:
    earlier = Constraint(expr=relation)
    earlier.construct()
    rows: list[dict[Any, float]] = []
    for version in (constraint, earlier):
        low, body, high = version.to_bounded_expression(evaluate_bounds=True)
        terms = Terms(body)
        sides = {name: side - terms.constant for name, side in (("low", low), ("high", high)) if side is not None}
        rows.append({**{key: factor for key, factor in terms.linear.items() if factor}, **sides})
    now, before = rows
    return now.keys() == before.keys() and all(math.isclose(now[key], before[key], abs_tol=1e-12) for key in now)
