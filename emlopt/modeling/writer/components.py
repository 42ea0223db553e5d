"""Named columns and rows -> indexed Pyomo components on a block."""

import math
from collections.abc import Callable
from itertools import repeat
from typing import Any, TypeAlias

from pyomo.core import Binary, Constraint, Param, Set, SOSConstraint, Var
from pyomo.core.base.var import VarData
from pyomo.core.expr import LinearExpression, MonomialTermExpression, ProductExpression, SumExpression

from emlopt.modeling.predictor.placeholder import Encoding, Substitute
from emlopt.solvers.arrays import Ints
from emlopt.solvers.program.builder import Builder, Names

Key: TypeAlias = int | tuple[int, ...]


class PyomoWriter:
    """Fills a block that belongs to no model yet. Indices start with the Predictor's row only if there are `many`."""

    def __init__(self, many: bool) -> None:
        self.block = Encoding(concrete=True)
        self.many = many
        self._components: dict[str, tuple[Any, Any]] = {}

    def key(self, row: int, *rest: int) -> Key:
        key = (row, *rest) if self.many else rest
        return key[0] if len(key) == 1 else key

    def variable(self, stem: str, key: Key, low: float = -math.inf, high: float = math.inf) -> VarData:
        variable = self._holding(stem, [key], _sparse_var)[key]
        variable.bounds = finite(low), finite(high)
        return variable

    def constrain(self, stem: str, key: Key, relation: Any) -> None:
        self._holding(stem, [key], Constraint)[key] = relation

    def parameter(self, stem: str, key: Key, number: float) -> None:
        self._holding(stem, [key], lambda index: Param(index, mutable=True))[key] = number

    def write(self, builder: Builder, rows: Ints, variables: list[VarData]) -> None:
        """Write what `builder` added to its base, whose columns are `variables`.

        Its evaluation i is the row `rows[i]` of the Predictor.
        """
        # A transformation may have turned outputs into expressions, which a LinearExpression cannot hold.
        plain = not any(isinstance(variable, Substitute) for variable in variables)
        variables = [variable.expr if isinstance(variable, Substitute) else variable for variable in variables]
        term, total = (MonomialTermExpression, LinearExpression) if plain else (ProductExpression, SumExpression)
        lower = builder.lower.tolist()
        upper = builder.upper.tolist()
        integer = builder.integer.tolist()
        for names, columns in builder.column_groups:
            for (component, key), column in zip(self._places(names, rows, _sparse_var), columns.tolist(), strict=True):
                variables.append(variable := component[key])
                variable.bounds = finite(lower[column]), finite(upper[column])
                if integer[column]:
                    variable.domain = Binary
        for names, linear, row_lower, row_upper in builder.row_groups:
            entries = zip(linear.matrix.data.tolist(), linear.matrix.indices.tolist(), strict=True)
            terms = [variables[i] if factor == 1 else term((factor, variables[i])) for factor, i in entries]
            starts = linear.matrix.indptr.tolist()
            sides = zip(self._places(names, rows, Constraint), row_lower.tolist(), row_upper.tolist(), strict=True)
            for i, ((component, key), low, high) in enumerate(sides):
                body = total(terms[starts[i] : starts[i + 1]])
                component[key] = body == low if low == high else (finite(low), body, finite(high))
        for names, members in builder.exclusive_groups:
            for (ordered, key), line in zip(self._places(names, rows, _empty_sos), members.tolist(), strict=True):
                ordered.add(key, [variables[column] for column in line])

    def _places(self, names: Names | None, rows: Ints, make: Callable[[Any], Any]) -> list[tuple[Any, Key]]:
        assert names is not None
        lines = zip(rows[names.indices[:, 0]].tolist(), names.indices[:, 1:].tolist(), strict=True)
        keys = [self.key(row, *rest) for row, rest in lines]
        return list(zip(repeat(self._holding(names.stem, keys, make) if keys else None), keys))

    def _holding(self, stem: str, keys: list[Key], make: Callable[[Any], Any]) -> Any:
        """The component called `stem`, made if it is new, with the keys added to its index."""
        if stem not in self._components:
            index = Set()
            index.construct()
            component = make(index)
            self._components[stem] = component, index
            self.block.add_component(stem, component)
        component, index = self._components[stem]
        index.update(keys)
        return component


def finite(side: float) -> float | None:
    return float(side) if math.isfinite(side) else None


def _sparse_var(index: Any) -> Any:
    return Var(index, dense=False)


def _empty_sos(index: Any) -> Any:
    return SOSConstraint(index, rule=_no_members, sos=1)


def _no_members(*_: object) -> Any:
    return SOSConstraint.Skip
