"""A problem whose solutions include all those of the user's own objects, however they round.

Float32 noise widens the constraints that it reaches. Where it decides a discrete question, it gets a column of its
own, a residual, and the residual is pinned to its true value in each cell that a search has claimed wrongly. That is
row generation, with the user's object as the oracle.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array

from emlopt.bounds.pieces import has_exact_jumps, sloped_entries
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

# The residual of a sum reaches this share of its size, so that a solver can tell its two ends apart.
VISIBLE = 2e-6
# Pins on more rows than this would cost more than the problem itself.
MOST_PINNED_ROWS = 200


@dataclass(frozen=True, eq=False)
class Cell:
    """Where `lower <= inputs <= upper` for the graph inputs of a batch of one row."""

    row: Batch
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
        self._sums = {own.column: own for own in self.problem.sums}
        tied = [own for own in self.problem.sums if len(own.ties)]
        sloped = [batch.inputs for batch in self.problem.batches if tied and sloped_entries(batch)[-1].any()]
        self._tables = tables_of([own for own in tied if not any(own.column in each for each in sloped)])

    def build(self) -> tuple[Program, list[Batch]]:
        problem, noise = self.problem, self.noise.copy()
        pinned = np.unique(np.array([pin.column for pin in self.pins.values()], dtype=np.int64))
        outputs = pinned[[column not in self._sums for column in pinned.tolist()]]
        noise[outputs] = 0.0
        blurred = [
            own
            for own in problem.sums
            if len(own.ties) or own.column in pinned or (own.is_chained and self.noise[own.columns].any())
        ]
        program = problem.program
        rows = program.sums[np.isin(program.sums[:, 1], [own.column for own in blurred]), 0]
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
        radius = np.append([self._radius(own) for own in blurred], self.noise[outputs])
        builder = Builder(program)
        residuals = builder.add_columns(-radius, radius)
        moved = np.arange(program.size)
        moved[outputs] = builder.add_columns(np.full(len(outputs), -np.inf), np.full(len(outputs), np.inf))
        builder.equate(Linear.of(outputs), Linear.of(moved[outputs]) + Linear.of(residuals[len(blurred) :]))
        batches = [replace(batch, outputs=moved[batch.outputs]) for batch in problem.batches]
        residual_of = dict(zip([*(own.column for own in blurred), *outputs.tolist()], residuals.tolist(), strict=True))
        for column, table in self._tables.items():
            table.write(builder, residual_of[column])
        for pin in self.pins.values():
            batches += _write_pin(builder, pin, residual_of[pin.column])
        program = builder.build()
        added = csr_array((np.ones(len(rows)), (rows, residuals[: len(rows)])), program.matrix.shape)
        return replace(program, matrix=csr_array(program.matrix + added)), batches

    def _visible(self, own: Sum) -> float:
        size = abs(own.terms.constant) + float(
            np.abs(own.terms.coefficients) @ np.abs(self.points[:, own.columns]).max(axis=0)
        )
        step = lattice_step(frozenset(own.terms.coefficients)) if own.terms.is_discrete else 0.0
        return min(VISIBLE * max(size, own.terms.size), step / 4 or np.inf)

    def _radius(self, own: Sum) -> float:
        if own.column in self._tables:
            return float(np.abs(self._tables[own.column].residuals).max())
        return self._visible(own) + float(np.abs(own.terms.coefficients) @ self.noise[own.columns])

    def pin(self, claimed: Floats) -> bool:
        """Pin the residuals that made this point seem better than it is. False if there is nothing new to pin."""
        problem, true, count = self.problem, self.truth.completed(claimed), len(self.pins)
        for batch, flipped in zip(problem.batches, self.truth.flipped(claimed, true), strict=True):
            for column in (
                _crossing(batch.take(np.flatnonzero(flipped)), claimed, true).tolist() if flipped.any() else ()
            ):
                if column in self._sums and not self._sums[column].step and column not in self._tables:
                    self._pin_sum(self._sums[column], claimed, true)
        if len(self.pins) == count:
            self._pin_outputs(claimed, true)
        return len(self.pins) > count

    def _pin_sum(self, own: Sum, claimed: Floats, true: Floats) -> None:
        cells = []
        for column in own.columns:
            cells.append(
                _at_point([column], claimed) if self.truth.discrete[column] else self._cell_of(column, claimed)
            )
        if all(cells):
            # An output that has a residual of its own already holds its true value.
            exact = {pin.column for pin in self.pins.values()}
            values = [(true if column in exact else claimed)[column] for column in own.columns]
            away = np.sign(true[own.column] - claimed[own.column]) * self._visible(own) / 2
            self._add(own.column, true[own.column] - own.terms.at(values) + away, [cell for cell in cells if cell])

    def _pin_outputs(self, claimed: Floats, true: Floats) -> None:
        columns = np.flatnonzero(self.noise)
        for column in columns.tolist() if len(columns) <= MOST_PINNED_ROWS else ():
            residual = true[column] - claimed[column]
            if abs(residual) <= self.noise[column] and (cell := self._cell_of(column, claimed)):
                self._add(column, residual, [cell])

    def _add(self, column: int, residual: float, cells: list[Cell]) -> None:
        walls = b"".join(side.tobytes() for cell in cells for side in (cell.lower, cell.upper))
        self.pins.setdefault((column, walls), Pin(column, residual, cells))

    def _cell_of(self, output: int, x: Floats) -> Cell | None:
        """Around `x`, where this output of a stepwise model stays as it is."""
        for batch, stepwise in zip(self.problem.batches, self.truth.stepwise, strict=True):
            row = batch.take(np.nonzero(batch.outputs == output)[0])
            if not (stepwise and len(row)):
                continue
            if has_exact_jumps(row) and not sloped_entries(row)[-1].any():
                lower, upper = cell_of(row.graph, row.graph_inputs(x[row.inputs]))
                return Cell(row, lower[0], upper[0])
            inputs = row.inputs[0, row.read].tolist()
            return _at_point([c for i in inputs for c in (self._sums[i].columns if i in self._sums else [i])], x)
        return None


def _crossing(rows: Batch, claimed: Floats, true: Floats) -> Ints:
    """The columns of the inputs that are not in the claimed cell at the true point."""
    lower, upper = cell_of(rows.graph, rows.graph_inputs(claimed[rows.inputs]))
    given = rows.graph_inputs(true[rows.inputs])
    outside = (given < lower) | (given > upper)
    return np.unique(rows.inputs[:, rows.term_decision][outside[:, rows.term_position]])


def _at_point(columns: list[int], x: Floats) -> Cell:
    inputs = np.unique(np.array(columns, dtype=np.int64))
    places, none = np.arange(len(inputs)), np.empty((1, 0), dtype=np.int64)
    graph = GraphBuilder(len(inputs)).finish(Symbolic.of_node(0, (len(inputs),)))
    row = Batch(graph, np.zeros((1, len(inputs))), places, places, np.ones((1, len(inputs))), inputs[None], none)
    return Cell(row, x[inputs], x[inputs])


def _write_pin(builder: Builder, pin: Pin, residual: int) -> list[Batch]:
    """Stumps count the walls that a point is outside of, and each of those frees the residual."""
    batches, outside = [], Linear.fixed(np.zeros(1))
    for cell in pin.cells:
        walled = np.flatnonzero(np.isfinite(cell.lower) | np.isfinite(cell.upper))
        walled = walled[np.isin(walled, cell.row.term_position)]
        if not len(walled):
            continue
        stumps = GraphBuilder(cell.row.graph.input_size)
        inputs = Symbolic.of_node(0, (stumps.input_size,)).taken(walled)
        walls = np.nextafter(cell.lower[walled], -np.inf).clip(-1e300), cell.upper[walled].clip(None, 1e300)
        graph = stumps.finish(between(stumps, inputs, *walls).mapped(np.ones((1, len(walled))), (1,)))
        inside = builder.add_columns(np.full(1, -np.inf), np.full(1, np.inf))
        batches.append(replace(cell.row, graph=graph, outputs=inside[None]))
        outside += Linear.fixed(np.array([float(len(walled))])) - Linear.of(inside)
    distance = Linear.of(np.array([residual])) - Linear.fixed(np.array([pin.residual]))
    for sign in (1.0, -1.0):
        builder.at_most(distance * sign, outside * float(2 * builder.upper[residual]))
    return batches
