"""The value and the terms of a Pyomo expression, however deep it is and however often it reuses its parts.

Pyomo's own functions recurse, or walk a shared part once for each use. These visit each node once. The linear terms
come from one backward pass, as the gradient does in reverse-mode differentiation.
"""

from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import Any

from pyomo.common.numeric_types import native_numeric_types, native_types
from pyomo.core.expr import (
    DivisionExpression,
    Expr_ifExpression,
    LinearExpression,
    MonomialTermExpression,
    NegationExpression,
    PowExpression,
    ProductExpression,
    SumExpression,
)

# A factor holds a product of its own only where terms cancel, so deeper nesting counts as nonlinear.
_MOST_NESTED_PRODUCTS = 6
_MOST_NODES_SHOWN = 200
# Stands for the value of a node that depends on a free Var.
_FREE = object()


class NonlinearError(Exception):
    """`node` is neither linear nor quadratic."""

    def __init__(self, node: Any) -> None:
        self.node = node


class Terms:
    """A polynomial of degree at most 2 in the free Vars, which it knows by their ids.

    Fixed Vars and Params count as numbers. With `present`, so does every Var that has a value.
    """

    __slots__ = ("_present", "_values", "constant", "linear", "quadratic", "variables")

    def __init__(self, expression: Any, present: bool = False) -> None:
        self.constant = 0.0
        self.linear: dict[int, float] = {}
        self.quadratic: dict[tuple[int, int], float] = {}
        self.variables: dict[int, Any] = {}
        self._present = present
        if type(expression) is LinearExpression:
            self._add_linear(expression.args)
        else:
            self._add_graph(expression, 0)

    def _is_free(self, variable: Any) -> bool:
        return not variable.fixed and not (self._present and variable.value is not None)

    def _add_linear(self, terms: Any) -> None:
        """Nearly all of a large model passes through this loop."""
        linear, variables, present = self.linear, self.variables, self._present
        for term in terms:
            if type(term) is MonomialTermExpression:
                factor, term = term.args
                factor = factor if type(factor) is float else float(evaluate(factor))
            elif type(term) in native_types or not term.is_variable_type():
                self.constant += float(evaluate(term))
                continue
            else:
                factor = 1.0
            if term.fixed or (present and term.value is not None):
                self.constant += factor * float(_leaf_value(term)) if factor else 0.0
            elif (key := id(term)) in linear:
                linear[key] += factor
            else:
                linear[key] = factor
                variables[key] = term

    def _add_graph(self, root: Any, nesting: int) -> None:
        if type(root) in native_types:
            self.constant = float(root)
            return
        values: dict[int, Any] = {}
        self._values = values
        parts: dict[int, Terms] = {}
        varying = []
        for node in _bottom_up(root, values, self._is_whole):
            if type(node) is LinearExpression:
                parts[id(node)] = part = Terms(node, self._present)
                self.variables.update(part.variables)
                value = _FREE if any(part.linear.values()) else part.constant
            elif node.is_expression_type():
                value = _folded(node, values)
            elif node.is_variable_type() and self._is_free(node):
                self.variables[id(node)] = node
                value = _FREE
            else:
                value = _leaf_value(node)
            values[id(node)] = value
            if value is _FREE:
                varying.append(node)
        # The Vars keep the order in which they were written.
        self.linear = linear = dict.fromkeys(self.variables, 0.0)
        weights: dict[int, float] = {}
        self._pass_down(root, 1.0, weights)
        for node in reversed(varying):
            if not (weight := weights.get(id(node))):
                continue
            if type(node) is LinearExpression:
                self._add_scaled(parts[id(node)], weight)
            elif id(node) in linear:
                linear[id(node)] += weight
            else:
                self._expand(node, weight, weights, nesting)

    @staticmethod
    def _is_whole(node: Any) -> bool:
        return type(node) is LinearExpression

    def _pass_down(self, node: Any, weight: float, weights: dict[int, float]) -> None:
        value = _value_of(node, self._values)
        if value is _FREE:
            weights[id(node)] = weights.get(id(node), 0.0) + weight
        else:
            self.constant += weight * float(value)

    def _expand(self, node: Any, weight: float, weights: dict[int, float], nesting: int) -> None:
        """Hand a node's weight on to its arguments, or add its product of two of them."""
        arguments = node.args
        if isinstance(node, SumExpression) or node.is_named_expression_type():
            for argument in arguments:
                self._pass_down(argument, weight, weights)
            return
        first = _value_of(arguments[0], self._values)
        if isinstance(node, Expr_ifExpression) and first is not _FREE:
            self._pass_down(arguments[1 if first else 2], weight, weights)
            return
        last = _value_of(arguments[-1], self._values)
        if isinstance(node, NegationExpression):
            self._pass_down(arguments[0], -weight, weights)
        elif isinstance(node, ProductExpression) and first is not _FREE:
            self._pass_down(arguments[1], weight * float(first), weights)
        elif isinstance(node, ProductExpression) and last is not _FREE:
            self._pass_down(arguments[0], weight * float(last), weights)
        elif isinstance(node, DivisionExpression) and last is not _FREE:
            self._pass_down(arguments[0], weight / float(last), weights)
        elif isinstance(node, PowExpression) and last is not _FREE and last == 1:
            self._pass_down(arguments[0], weight, weights)
        elif nesting < _MOST_NESTED_PRODUCTS:
            self._add_nonlinear(node, [self._part(argument, nesting + 1) for argument in arguments], weight)
        else:
            raise NonlinearError(node)

    def _part(self, expression: Any, nesting: int) -> "Terms":
        part = Terms(0.0, self._present)
        # An external function also takes text.
        if isinstance(_value_of(expression, self._values), str):
            raise NonlinearError(expression)
        part._add_graph(expression, nesting)
        part.linear = {key: factor for key, factor in part.linear.items() if factor}
        part.quadratic = {pair: factor for pair, factor in part.quadratic.items() if factor}
        return part

    def _add_nonlinear(self, node: Any, parts: list["Terms"], weight: float) -> None:
        degrees = [2 if part.quadratic else 1 if part.linear else 0 for part in parts]
        if not any(degrees):
            self.constant += weight * float(node._apply_operation([part.constant for part in parts]))
        elif isinstance(node, ProductExpression) and sum(degrees) <= 2:
            self._add_product(parts[0], parts[1], weight)
        elif isinstance(node, PowExpression) and degrees == [1, 0] and parts[1].constant == 2:
            self._add_product(parts[0], parts[0], weight)
        elif isinstance(node, DivisionExpression) and not degrees[1]:
            self._add_scaled(parts[0], weight / parts[1].constant)
        else:
            raise NonlinearError(node)

    def _add_scaled(self, part: "Terms", weight: float) -> None:
        self.constant += weight * part.constant
        for key, factor in part.linear.items():
            self.linear[key] += weight * factor
        for pair, factor in part.quadratic.items():
            self.quadratic[pair] = self.quadratic.get(pair, 0.0) + weight * factor

    def _add_product(self, left: "Terms", right: "Terms", weight: float) -> None:
        constant = self.constant + weight * left.constant * right.constant
        self._add_scaled(left, weight * right.constant)
        self._add_scaled(right, weight * left.constant)
        self.constant = constant
        for (first, one), (second, other) in product(left.linear.items(), right.linear.items()):
            pair = (first, second) if first <= second else (second, first)
            self.quadratic[pair] = self.quadratic.get(pair, 0.0) + weight * one * other


def evaluate(expression: Any, known: dict[int, Any] | None = None) -> Any:
    """What `pyomo.value` gives, by Pyomo's own operations. A Var needs no value if its terms cancel.

    `known` has values by id, which replace those of Vars. It gains those of the named Expressions.

    Raises:
        ValueError: The result depends on a Var or a Param that has no value.
    """
    if type(expression) in native_types:
        return expression
    known = {} if known is None else known
    if not expression.is_expression_type():
        return known[id(expression)] if id(expression) in known else _leaf_value(expression)
    values: dict[int, Any] = {}
    for node in _bottom_up(expression, values, lambda part: type(part) is LinearExpression or id(part) in known):
        if id(node) in known:
            values[id(node)] = known[id(node)]
        elif type(node) is LinearExpression:
            values[id(node)] = _linear_value(node, known)
        elif not node.is_expression_type():
            values[id(node)] = _FREE if node.is_variable_type() and node.value is None else _leaf_value(node)
        else:
            values[id(node)] = _folded(node, values)
            if node.is_named_expression_type():
                known[id(node)] = values[id(node)]
    if values[id(expression)] is not _FREE:
        return values[id(expression)]
    return _value_if_unknowns_cancel(expression)


def _value_if_unknowns_cancel(expression: Any) -> float:
    try:
        terms = Terms(expression, present=True)
    except NonlinearError as error:
        lacking = [variable for variable in variables_in([error.node]) if variable.value is None]
    else:
        keys = [key for key, factor in terms.linear.items() if factor]
        keys += [pair[0] for pair, factor in terms.quadratic.items() if factor]
        if not keys:
            return terms.constant
        lacking = [terms.variables[key] for key in keys]
    raise ValueError(f"{lacking[0].name} has no value.")


def _linear_value(node: Any, known: dict[int, Any]) -> Any:
    """Nearly all of a large model passes through this loop."""
    values = []
    for term in node.args:
        if type(term) is MonomialTermExpression:
            factor, variable = term.args
            factor = factor if type(factor) is float else evaluate(factor)
        elif type(term) in native_types or not term.is_variable_type():
            values.append(evaluate(term))
            continue
        else:
            factor, variable = 1.0, term
        value = known.get(id(variable), variable.value)
        if value is None and factor:
            return _FREE
        values.append(factor * float(value or 0.0))
    return node._apply_operation(values)


def nodes_in(expressions: list[Any]) -> Iterator[Any]:
    """Each distinct node and leaf other than plain numbers, from left to right."""
    seen: set[int] = set()
    stack = expressions[::-1]
    while stack:
        node = stack.pop()
        if type(node) not in native_types and id(node) not in seen:
            seen.add(id(node))
            yield node
            if node.is_expression_type():
                stack.extend(reversed(node.args))


def variables_in(expressions: list[Any]) -> list[Any]:
    """Each Var once, fixed or not."""
    return [node for node in nodes_in(expressions) if node.is_variable_type()]


def described(expression: Any) -> str:
    """For a message. Printing spells out each use of a shared part, so a large expression is only named."""
    if next(islice(_spelled_out(expression), _MOST_NODES_SHOWN, None), None) is None:
        return str(expression)
    return str(expression.name) if expression.is_named_expression_type() else f"{expression.getname()}(...)"


def _spelled_out(expression: Any) -> Iterator[bool]:
    stack = [expression]
    while stack:
        node = stack.pop()
        yield True
        if type(node) not in native_types and node.is_expression_type():
            stack.extend(node.args)


def _bottom_up(root: Any, values: dict[int, Any], is_whole: Callable[[Any], bool] | None = None) -> Iterator[Any]:
    """Each node after its arguments, unless it `is_whole`. The caller puts its value into `values`."""
    stack = [root]
    while stack:
        node = stack[-1]
        if id(node) in values:
            stack.pop()
            continue
        if node.is_expression_type() and not (is_whole and is_whole(node)):
            arguments = _needed(node, values) if isinstance(node, Expr_ifExpression) else node.args
            waiting = [
                argument for argument in arguments if type(argument) not in native_types and id(argument) not in values
            ]
            if waiting:
                stack.extend(reversed(waiting))
                continue
        yield stack.pop()


def _needed(choice: Any, values: dict[int, Any]) -> Any:
    """The branch that is not taken may be undefined, such as a division by zero."""
    condition = choice.arg(0)
    if type(condition) not in native_types and id(condition) not in values:
        return [condition]
    value = _value_of(condition, values)
    return choice.args if value is _FREE else [choice.arg(1 if value else 2)]


def _value_of(node: Any, values: dict[int, Any]) -> Any:
    return node if type(node) in native_types else values[id(node)]


def _folded(node: Any, values: dict[int, Any]) -> Any:
    """A node's value from those of its arguments."""
    if isinstance(node, Expr_ifExpression) and _value_of(node.arg(0), values) is not _FREE:
        return _value_of(_needed(node, values)[0], values)
    arguments = [argument if type(argument) in native_types else values[id(argument)] for argument in node.args]
    for argument in arguments:
        if argument is _FREE:
            if isinstance(node, ProductExpression) and 0 in arguments:
                return 0.0
            return 1.0 if isinstance(node, PowExpression) and arguments[1] == 0 else _FREE
    if node.is_named_expression_type() and (not arguments or arguments[0] is None):
        raise ValueError(f"The Expression {node.name} has no value.")
    return node._apply_operation(arguments)


def _leaf_value(leaf: Any) -> Any:
    value = leaf(exception=False)
    if value is None:
        raise ValueError(f"{leaf.name} has no value.")
    # NumPy would round a sum with a float32 to float32.
    return float(value) if type(value) in native_numeric_types else value
