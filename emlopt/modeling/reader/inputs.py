"""A Predictor's inputs as constants and terms over the host's columns."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from pyomo.core.base.var import VarData

from emlopt.graph.nodes import Trees
from emlopt.graph.splits import input_thresholds
from emlopt.importers.trained import TrainedModel
from emlopt.modeling.expressions import evaluate
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.reader.host import Host
from emlopt.modeling.reader.ties import Terms, is_near, rounds_alike, step_beside_thresholds, tied_thresholds
from emlopt.solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Sum:
    """An input that has a column of its own, which a row of the program equates with its expression."""

    entry: Any
    column: int
    columns: list[int]
    variables: list[VarData]
    terms: Terms
    # The thresholds of trees on it, and those on which it may land if it is discrete. Rounding then chooses the side.
    thresholds: Floats
    ties: Floats
    # Trees split on it, and it holds the output of a model.
    is_chained: bool
    # If not 0, the column is an integer that counts the sum's steps from its constant. Trees split right beside the
    # sum's values, and a solver that knows of the steps cannot take the wrong side.
    step: float

    def as_input(self) -> tuple[float, dict[int, float]]:
        return (self.terms.constant, {self.column: self.step}) if self.step else (0.0, {self.column: 1.0})

    def true_value(self, point: list[float]) -> float:
        return _true_value(self.entry, self.variables, point)

    def column_value(self, value: float) -> float:
        """Where the expression has this value."""
        return round((value - self.terms.constant) / self.step) if self.step else value


@dataclass(frozen=True, eq=False)
class RowInputs:
    # The constant of each input, and the terms of those that have any.
    offset: list[float]
    terms: dict[int, dict[int, float]]
    # The inputs of trees whose last bits only their expressions can give.
    expressions: dict[int, Any]


class InputReader:
    """Reads row after row, and collects the `sums`."""

    def __init__(self, host: Host, predictors: list[Predictor]) -> None:
        self.host, self.sums = host, list[Sum]()
        self._outputs = {
            id(variable) for predictor in predictors for row in predictor.declaration.outputs for variable in row
        }
        self._shared: dict[tuple[int, int], Sum] = {}
        self._thresholds = cache(lambda trained: input_thresholds(trained.scored))
        self._has_trees = cache(lambda trained: trained.scored.has(Trees))

    def read(self, predictor: Predictor, position: int, trained: TrainedModel) -> RowInputs:
        host, declared, has_trees = self.host, predictor.declaration.rows[position], self._has_trees(trained)
        row = RowInputs([], {}, {})
        for i, entry in enumerate(declared.entries):
            constant, terms = (0.0, {}) if i in trained.unread_numbers else host.linear(entry, predictor)
            row.offset.append(constant)
            if terms:
                row.terms[i] = terms
            elif has_trees and type(entry) is not float and i not in trained.unread_numbers:
                row.offset[i] = float(evaluate(entry))
        # The fewer decisions a row has the better, so sums of many variables become decisions themselves.
        crowded = len({column for terms in row.terms.values() for column in terms}) > len(row.terms)
        for i, terms in row.terms.items() if crowded or has_trees else ():
            entry = declared.entries[i]
            if i < trained.width:
                input_sum = self._own_column(entry, row.offset[i], terms, crowded, trained, i, declared.choices)
                if input_sum is not None:
                    row.offset[i], row.terms[i] = input_sum.as_input()
                elif has_trees and not rounds_alike(entry):
                    row.expressions[i] = entry
        return row

    def _own_column(
        self,
        entry: Any,
        constant: float,
        linear: dict[int, float],
        crowded: bool,
        trained: TrainedModel,
        place: int,
        choices: list[list[VarData]],
    ) -> Sum | None:
        """A column for the entry, if it needs one."""
        host, has_trees = self.host, self._has_trees(trained)
        variables: list[Any] = [host.variables[column] for column in linear]
        chained = has_trees and any(id(variable) in self._outputs for variable in variables)
        inexact = has_trees and not rounds_alike(entry) and not _is_one_choice(variables, choices)
        if not (chained or inexact or (crowded and len(linear) > 1)):
            return None
        lower, upper, integer = (list(part) for part in zip(*map(_domain, variables), strict=True))
        terms = Terms(constant, list(linear.values()), lower, upper, integer)
        ends, thresholds, ties, step = None, np.empty(0), np.empty(0), 0.0
        if has_trees and not chained:
            thresholds = self._thresholds(trained)[place]
            if terms.is_discrete:
                landings = tied_thresholds(terms, thresholds)
                ties = landings if inexact else ties
                step = step_beside_thresholds(terms, thresholds) if len(linear) > 1 and not len(landings) else 0.0
            elif inexact:
                ends = _disputed_ends(entry, variables, terms, thresholds)
        delicate = chained or step > 0 or len(ties) > 0 or ends is not None
        if not (delicate or (crowded and len(linear) > 1)):
            return None
        if delicate and (key := (id(entry), id(thresholds) if len(thresholds) else 0)) in self._shared:
            return self._shared[key]
        first = host.label(next(iter(linear)))
        column = host.add_column(f"the sum {first} + ..." if len(linear) > 1 else first, *(ends or ()))
        if step:
            host.add_row({term: round(factor / step) for term, factor in linear.items()} | {column: -1.0}, 0.0, 0.0)
        else:
            host.add_row(linear | {column: -1.0}, -constant, -constant)
            host.levels[column] = host.sum_levels(constant, linear, choices)
        self.sums.append(Sum(entry, column, list(linear), variables, terms, thresholds, ties, chained, step))
        if delicate:
            self._shared[key] = self.sums[-1]
        return self.sums[-1]


def _true_value(entry: Any, variables: list[VarData], point: list[float]) -> float:
    """As Pyomo evaluates the entry where its variables have these values."""
    return float(evaluate(entry, dict(zip(map(id, variables), point, strict=True))))


def _domain(variable: VarData) -> tuple[float, float, bool]:
    low, high = variable.bounds
    low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    if variable.is_integer():
        return float(np.ceil(low - 1e-9)), float(np.floor(high + 1e-9)), True
    return low, high, False


def _is_one_choice(variables: list[VarData], choices: list[list[VarData]]) -> bool:
    """Then at most one term is not zero, and the order of the sum cannot matter."""
    return any(set(map(id, variables)) <= set(map(id, choice)) for choice in choices)


def _disputed_ends(entry: Any, variables: list[VarData], terms: Terms, thresholds: Floats) -> list[float] | None:
    """The ends of the range as Pyomo evaluates them, if one is on a threshold and emlopt's would be another."""
    ends, disputed = [], False
    for corner in (terms.corner(highest=False), terms.corner(highest=True)):
        ends.append(end := terms.at(corner))
        if math.isfinite(end) and is_near(end, thresholds, terms.size):
            ends[-1] = _true_value(entry, variables, corner)
            disputed |= ends[-1] != end
    return ends if disputed else None
