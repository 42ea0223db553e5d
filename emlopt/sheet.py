"""Named columns and rows -> indexed Pyomo components on a block."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from pyomo.core import Binary, Constraint, Param, Set, SOSConstraint, Var
from pyomo.core.base.var import VarData
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from emlopt.host import Encoding
from emlopt.solvers.arrays import Ints
from emlopt.solvers.builder import Builder, Names

Key: TypeAlias = int | tuple[int, ...]


class Sheet:
    """Fills a block that belongs to no model yet. Indices start with the row only if there are `many`."""

    def __init__(self, many: bool) -> None:
        self.block, self.many = Encoding(concrete=True), many

    def key(self, row: int, *rest: int) -> Key:
        key = (row, *rest) if self.many else rest
        return key[0] if len(key) == 1 else key

    def variable(self, stem: str, key: Key, low: float = -math.inf, high: float = math.inf) -> VarData:
        variable = self._member_of(stem, key, lambda index: Var(index, dense=False))[key]
        variable.bounds = finite(low), finite(high)
        return variable

    def constrain(self, stem: str, key: Key, relation: Any) -> None:
        self._member_of(stem, key, Constraint)[key] = relation

    def state(self, stem: str, key: Key, number: float) -> None:
        self._member_of(stem, key, lambda index: Param(index, mutable=True))[key] = number

    def write(self, builder: Builder, rows: Ints, variables: list[VarData]) -> None:
        """Write what `builder` added to its base, whose columns are `variables`. Its row i is `rows[i]`."""
        variables = list(variables)
        lower, upper, integer = builder.lower.tolist(), builder.upper.tolist(), builder.integer.tolist()
        for names, columns in builder.column_groups:
            for (stem, key), column in zip(self._keys(names, rows), columns.tolist(), strict=True):
                variables.append(self.variable(stem, key, lower[column], upper[column]))
                if integer[column]:
                    variables[-1].domain = Binary
        for names, linear, row_lower, row_upper in builder.row_groups:
            entries = zip(linear.matrix.data.tolist(), linear.matrix.indices.tolist(), strict=True)
            terms = [MonomialTermExpression((coefficient, variables[column])) for coefficient, column in entries]
            starts = linear.matrix.indptr.tolist()
            sides = zip(self._keys(names, rows), row_lower.tolist(), row_upper.tolist(), strict=True)
            for i, ((stem, key), low, high) in enumerate(sides):
                body = LinearExpression(terms[starts[i] : starts[i + 1]])
                self.constrain(stem, key, body == low if low == high else (finite(low), body, finite(high)))
        for names, members in builder.exclusive_groups:
            for (stem, key), line in zip(self._keys(names, rows), members.tolist(), strict=True):
                ordered = self._member_of(stem, key, lambda index: SOSConstraint(index, rule=_no_members, sos=1))
                ordered.add(key, [variables[column] for column in line])

    def _keys(self, names: Names | None, rows: Ints) -> list[tuple[str, Key]]:
        assert names is not None
        lines = zip(rows[names.indices[:, 0]].tolist(), names.indices[:, 1:].tolist(), strict=True)
        return [(names.stem, self.key(row, *rest)) for row, rest in lines]

    def _member_of(self, stem: str, key: Key, make: Callable[[Any], Any]) -> Any:
        """The component called `stem`, made if it is new, with `key` added to its index."""
        component = self.block.component(stem)
        if component is None:
            index = Set()
            index.construct()
            component = make(index)
            self.block.add_component(stem, component)
        component.index_set().add(key)
        return component


def finite(side: float) -> float | None:
    return float(side) if math.isfinite(side) else None


def _no_members(*_: object) -> Any:
    return SOSConstraint.Skip
