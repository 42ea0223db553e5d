"""Constraint generation over a relaxation that has all the solutions of the user's objects, however they round.

Float32 noise widens the constraints that it reaches. Where it decides a discrete question, it gets a column of its
own, a residual, and the residual is pinned to its true value in each cell that a search has claimed wrongly. The user's
object is the oracle, as the subproblem is in logic-based Benders decomposition (Hooker and Ottosson, 2003, "Logic-based
Benders decomposition").
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array

from emlopt import tolerances, tuning
from emlopt.bounds.linearity import has_exact_jumps, sloped_entries
from emlopt.graph.batch import Batch
from emlopt.graph.builder import GraphBuilder
from emlopt.graph.splits import between
from emlopt.graph.tensor import Symbolic
from emlopt.modeling.precision.cells import cell_of
from emlopt.modeling.precision.noise import passed_on, widened
from emlopt.modeling.precision.tables import tables_of
from emlopt.modeling.precision.truth import Truth
from emlopt.modeling.reader.inputs import Sum
from emlopt.modeling.reader.ties import lattice_step
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class Cell:
    """Where `lower <= inputs <= upper` for the graph inputs of a batch of one evaluation."""

    evaluation: Batch
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class Pin:
    """Within all the cells, the residual of the column has this value."""

    column: int
    residual: float
    cells: list[Cell]


@dataclass(eq=False)
class RoundingRelaxation:
    truth: Truth
    # Of each output, and typical points, one a line.
    noise: Floats
    points: Floats
    pins: dict[tuple[int, bytes], Pin] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.problem = self.truth.problem
        self._sums = {input_sum.column: input_sum for input_sum in self.problem.sums}
        tied = [input_sum for input_sum in self.problem.sums if len(input_sum.ties)]
        sloped = [batch.inputs for batch in self.problem.batches if tied and sloped_entries(batch)[-1].any()]
        read_by_trees_alone = [
            input_sum for input_sum in tied if not any(input_sum.column in inputs for inputs in sloped)
        ]
        self._tables = tables_of(read_by_trees_alone)

    def build(self) -> tuple[Program, list[Batch]]:
        problem = self.problem
        noise = self.noise.copy()
        pinned = np.unique(np.array([pin.column for pin in self.pins.values()], dtype=np.int64))
        outputs = pinned[[column not in self._sums for column in pinned.tolist()]]
        noise[outputs] = 0.0
        blurred = [input_sum for input_sum in problem.sums if self._needs_residual(input_sum, pinned)]
        program = problem.program
        blurred_columns = [input_sum.column for input_sum in blurred]
        sum_rows, sum_columns = program.sums.T
        rows = sum_rows[np.isin(sum_columns, blurred_columns)]
        if noise.any():
            # The residual of a sum takes up the noise in its row, which then goes no further.
            others = np.ones(len(program.row_lower))
            others[rows] = 0.0
            noise, defining = passed_on(
                replace(program, matrix=csr_array(program.matrix.multiply(others[:, None]))),
                problem.batches,
                noise,
                self.points,
            )
            program = widened(program, noise, defining | (others == 0))
        if not blurred and not len(outputs):
            return program, problem.batches
        radius = np.append([self._radius(input_sum) for input_sum in blurred], self.noise[outputs])
        builder = Builder(program)
        residuals = builder.add_columns(-radius, radius)
        moved = np.arange(program.size)
        moved[outputs] = builder.add_columns(np.full(len(outputs), -np.inf), np.full(len(outputs), np.inf))
        builder.equate(Linear.of(outputs), Linear.of(moved[outputs]) + Linear.of(residuals[len(blurred) :]))
        batches = [replace(batch, outputs=moved[batch.outputs]) for batch in problem.batches]
        residual_of = dict(zip([*blurred_columns, *outputs.tolist()], residuals.tolist(), strict=True))
        for column, table in self._tables.items():
            table.write(builder, residual_of[column])
        for pin in self.pins.values():
            batches += _write_pin(builder, pin, residual_of[pin.column])
        program = builder.build()
        added = csr_array((np.ones(len(rows)), (rows, residuals[: len(rows)])), program.matrix.shape)
        return replace(program, matrix=csr_array(program.matrix + added)), batches

    def _needs_residual(self, input_sum: Sum, pinned: Ints) -> bool:
        is_noisy = input_sum.is_chained and self.noise[input_sum.columns].any()
        return bool(len(input_sum.ties) or input_sum.column in pinned or is_noisy)

    def _visible(self, input_sum: Sum) -> float:
        reach = np.abs(self.points[:, input_sum.columns]).max(axis=0)
        size = abs(input_sum.terms.constant) + float(np.abs(input_sum.terms.coefficients) @ reach)
        step = lattice_step(frozenset(input_sum.terms.coefficients)) if input_sum.terms.is_discrete else 0.0
        return min(
            tolerances.SUM_RESIDUAL_MARGIN * max(size, input_sum.terms.size),
            tuning.SUM_RESIDUAL_STEP_SHARE * step or np.inf,
        )

    def _radius(self, input_sum: Sum) -> float:
        if input_sum.column in self._tables:
            return float(np.abs(self._tables[input_sum.column].residuals).max())
        return self._visible(input_sum) + float(np.abs(input_sum.terms.coefficients) @ self.noise[input_sum.columns])

    def pin(self, claimed: Floats) -> bool:
        """Pin the residuals that made this point seem better than it is. False if there is nothing new to pin."""
        problem = self.problem
        true = self.truth.completed(claimed)
        count = len(self.pins)
        for batch, flipped in zip(problem.batches, self.truth.flipped(claimed, true), strict=True):
            if not flipped.any():
                continue
            for column in _crossing(batch.take(np.flatnonzero(flipped)), claimed, true).tolist():
                if column in self._sums and not self._sums[column].step and column not in self._tables:
                    self._pin_sum(self._sums[column], claimed, true)
        if len(self.pins) == count:
            self._pin_outputs(claimed, true)
        return len(self.pins) > count

    def _pin_sum(self, input_sum: Sum, claimed: Floats, true: Floats) -> None:
        cells = [
            _at_point([column], claimed) if self.truth.discrete[column] else self._cell_of(column, claimed)
            for column in input_sum.columns
        ]
        if all(cells):
            # An output that has a residual of its own already holds its true value.
            exact = {pin.column for pin in self.pins.values()}
            values = [(true if column in exact else claimed)[column] for column in input_sum.columns]
            away = np.sign(true[input_sum.column] - claimed[input_sum.column]) * self._visible(input_sum) / 2
            residual = true[input_sum.column] - input_sum.terms.at(values) + away
            self._add(input_sum.column, residual, [cell for cell in cells if cell])

    def _pin_outputs(self, claimed: Floats, true: Floats) -> None:
        columns = np.flatnonzero(self.noise)
        for column in columns.tolist() if len(columns) <= tuning.ROUNDING_MOST_PINNED_OUTPUTS else ():
            residual = true[column] - claimed[column]
            if abs(residual) <= self.noise[column] and (cell := self._cell_of(column, claimed)):
                self._add(column, residual, [cell])

    def _add(self, column: int, residual: float, cells: list[Cell]) -> None:
        walls = b"".join(side.tobytes() for cell in cells for side in (cell.lower, cell.upper))
        self.pins.setdefault((column, walls), Pin(column, residual, cells))

    def _cell_of(self, output: int, x: Floats) -> Cell | None:
        """Around `x`, where this output of a stepwise model stays as it is."""
        for batch, stepwise in zip(self.problem.batches, self.truth.stepwise, strict=True):
            evaluation = batch.take(np.nonzero(batch.outputs == output)[0])
            if not (stepwise and len(evaluation)):
                continue
            if has_exact_jumps(evaluation) and not sloped_entries(evaluation)[-1].any():
                lower, upper = cell_of(evaluation.graph, evaluation.graph_inputs(x[evaluation.inputs]))
                return Cell(evaluation, lower[0], upper[0])
            inputs = evaluation.inputs[0, evaluation.read].tolist()
            return _at_point([c for i in inputs for c in (self._sums[i].columns if i in self._sums else [i])], x)
        return None


def _crossing(evaluations: Batch, claimed: Floats, true: Floats) -> Ints:
    """The columns of the inputs that are not in the claimed cell at the true point."""
    lower, upper = cell_of(evaluations.graph, evaluations.graph_inputs(claimed[evaluations.inputs]))
    given = evaluations.graph_inputs(true[evaluations.inputs])
    outside = (given < lower) | (given > upper)
    return np.unique(evaluations.inputs[:, evaluations.term_decision][outside[:, evaluations.term_position]])


def _at_point(columns: list[int], x: Floats) -> Cell:
    inputs = np.unique(np.array(columns, dtype=np.int64))
    places = np.arange(len(inputs))
    none = np.empty((1, 0), dtype=np.int64)
    graph = GraphBuilder(len(inputs)).finish(Symbolic.of_node(0, (len(inputs),)))
    evaluation = Batch(graph, np.zeros((1, len(inputs))), places, places, np.ones((1, len(inputs))), inputs[None], none)
    return Cell(evaluation, x[inputs], x[inputs])


def _write_pin(builder: Builder, pin: Pin, residual: int) -> list[Batch]:
    """Stumps count the walls that a point is outside of, and each of those frees the residual."""
    batches = []
    outside = Linear.fixed(np.zeros(1))
    for cell in pin.cells:
        walled = np.flatnonzero(np.isfinite(cell.lower) | np.isfinite(cell.upper))
        walled = walled[np.isin(walled, cell.evaluation.term_position)]
        if not len(walled):
            continue
        stumps = GraphBuilder(cell.evaluation.graph.input_size)
        inputs = Symbolic.of_node(0, (stumps.input_size,)).taken(walled)
        walls = np.nextafter(cell.lower[walled], -np.inf).clip(-1e300), cell.upper[walled].clip(None, 1e300)
        graph = stumps.finish(between(stumps, inputs, *walls).mapped(np.ones((1, len(walled))), (1,)))
        inside = builder.add_columns(np.full(1, -np.inf), np.full(1, np.inf))
        batches.append(replace(cell.evaluation, graph=graph, outputs=inside[None]))
        outside += Linear.fixed(np.array([float(len(walled))])) - Linear.of(inside)
    distance = Linear.of(np.array([residual])) - Linear.fixed(np.array([pin.residual]))
    for sign in (1.0, -1.0):
        builder.at_most(distance * sign, outside * float(2 * builder.upper[residual]))
    return batches
