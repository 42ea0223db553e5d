"""A Pyomo model with Predictors -> a program, and batches that link its columns."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from pyomo.core.base.var import VarData

from emlopt.graph.batch import Batch
from emlopt.importers.trained import TrainedModel
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.reader.host import Host
from emlopt.modeling.reader.inputs import InputReader, Sum
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.errors import InputError
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the rows of a batch were declared: each in a Predictor, at a position."""

    trained: TrainedModel
    rows: list[tuple[Predictor, int]]
    # As (row, input, expression): the inputs of trees whose last bits only their expressions can give.
    expressions: list[tuple[int, int, Any]]


@dataclass(frozen=True, eq=False)
class CompiledModel:
    host: Host
    program: Program
    batches: list[Batch]
    origins: list[Origin]
    sums: list[Sum]

    def owner(self, output_column: int) -> Predictor:
        return next(
            origin.rows[row][0]
            for batch, origin in zip(self.batches, self.origins, strict=True)
            for row in np.nonzero(batch.outputs == output_column)[0]
        )


class _Row(NamedTuple):
    place: tuple[Predictor, int]
    offset: list[float]
    coefficients: list[float]
    inputs: list[int]
    outputs: list[int]
    expressions: dict[int, Any]


def compile_problem(host: Host, predictors: list[Predictor]) -> CompiledModel:
    """Rows go into one batch, whichever Predictor declared them, if they share a model and a pattern of terms."""
    current: dict[int, TrainedModel] = {}
    claimed: set[int] = set()
    reader = InputReader(host, predictors)
    groups: dict[tuple[TrainedModel, bool, tuple[tuple[int, int], ...]], list[_Row]] = defaultdict(list)
    for predictor in predictors:
        declaration = predictor.declaration
        key = id(declaration.trained)
        if key not in current:
            current[key] = _refreshed(predictor)
        for position, row in enumerate(declaration.rows):
            checkpoint()
            trained = current[key].without(row.missing)
            variables = declaration.results(position)
            _require_whole_choices(predictor, row.choices)
            inputs = reader.read(predictor, position, trained)
            entries = inputs.terms
            decisions: dict[int, int] = {}
            pattern = tuple(
                (i, decisions.setdefault(column, len(decisions))) for i, terms in entries.items() for column in terms
            )
            coefficients = [coefficient for terms in entries.values() for coefficient in terms.values()]
            outputs = [_output_column(host, variable, claimed, decisions) for variable in variables]
            rows = groups[trained, bool(declaration.scores), pattern]
            rows.append(
                _Row((predictor, position), inputs.offset, coefficients, list(decisions), outputs, inputs.expressions)
            )

    batches = []
    origins = []
    for (trained, scored, pattern), rows in groups.items():
        term_position, term_decision = np.array(pattern, dtype=np.int64).reshape(-1, 2).T
        batches.append(
            Batch(
                trained.scored if scored else trained.graph,
                np.array([row.offset for row in rows]),
                term_position,
                term_decision,
                np.array([row.coefficients for row in rows]),
                np.array([row.inputs for row in rows], dtype=np.int64),
                np.array([row.outputs for row in rows], dtype=np.int64),
            )
        )
        expressions = [(i, place, entry) for i, row in enumerate(rows) for place, entry in row.expressions.items()]
        origins.append(Origin(trained, [row.place for row in rows], expressions))
    checkpoint()
    return CompiledModel(host, _with_sums(host.program(), reader.sums), batches, origins, reader.sums)


def _with_sums(program: Program, sums: list[Sum]) -> Program:
    if not sums:
        return program
    columns = np.array([input_sum.column for input_sum in sums])
    by_column = program.matrix.tocsc()
    integer = program.integer.copy()
    integer[columns] = [input_sum.step > 0 for input_sum in sums]
    # The column of a sum is in no row but its own.
    rows = by_column.indices[by_column.indptr[columns]]
    return replace(program, integer=integer, sums=np.column_stack([rows, columns]).astype(np.int64))


def _refreshed(predictor: Predictor) -> TrainedModel:
    declared = predictor.declaration.trained
    trained = declared.refreshed()
    shapes = [
        (m.graph.input_size, m.graph.output_size, m.input_names, m.export.categories, m.export.classes)
        for m in (declared, trained)
    ]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"{trained.name} has other inputs or outputs than when {predictor.name} was declared. Declare it again."
        )
    return trained


def _require_whole_choices(predictor: Predictor, choices: list[list[VarData]]) -> None:
    for binary in chain.from_iterable(choices):
        if not (_is_whole(binary.value) if binary.fixed else binary.is_binary()):
            raise InputError(
                f"{binary.name} chooses a category for {predictor.name}, which takes no mix of labels, but it is no "
                "longer 0 or 1. Give it domain=Binary again, or fix it to 0 or 1."
            )


def _is_whole(value: float | None) -> bool:
    """Other solvers leave a binary within their tolerance of 0 or 1."""
    return value is not None and min(abs(value), abs(value - 1)) <= 1e-5


def _output_column(host: Host, variable: VarData, claimed: set[int], decisions: dict[int, int]) -> int:
    """A continuous column that no other row computes: the variable's own, or else a copy tied to it."""
    if variable.fixed:
        return host.constant_column(variable)
    column = host.column(variable)
    if column not in claimed and column not in decisions and variable.is_continuous():
        claimed.add(column)
        return column
    copy = host.add_column(variable.name)
    host.add_row({column: 1.0, copy: -1.0}, 0.0, 0.0)
    return copy
