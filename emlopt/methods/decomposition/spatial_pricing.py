"""Rows of several decisions in the decomposition: at given prices, a box search finds each row's best point."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import qmc

from emlopt.graph.batch import Batch
from emlopt.methods.decomposition.blocks import Alike
from emlopt.methods.decomposition.pricing import PricingResult, Restriction
from emlopt.methods.spatial.expand import Variants
from emlopt.methods.spatial.pool import Pool
from emlopt.methods.spatial.wiring import wire
from emlopt.methods.spatial.workers import Task, WorkerPool, plan_for, roots
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.dense.branch_and_bound import Goal
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds
from emlopt.solvers.program.builder import box_program

SAMPLES, MOST_FOUND = 128, 128
ROWS_AT_ONCE = 200
_ALL = slice(None)
# A pricing that takes more rounds than this, and two for each row, is given up.
MOST_ROUNDS = 200


class SpatialPricer:
    """`columns` (rows, columns) are a row's decisions, its outputs, and then the products of its `factors`.

    Prices are set on a store of true points, which costs little. Only when that has nothing more to offer does the
    search run, for a bound and for better points.
    """

    guesses = True

    def __init__(self, blocks: Alike, width: Floats, state: SolveState, threads: Callable[[], int]) -> None:
        batch, columns, program = blocks.batch, blocks.columns, state.problem.presolved
        self.batch, self.columns, self.factors, self.state, self._threads = (
            batch,
            columns,
            blocks.factors,
            state,
            threads,
        )
        self.dimension, self.width = batch.dimension, width[columns]
        self.lower, self.upper, self.integer = (
            a[batch.inputs] for a in (program.lower, program.upper, program.integer)
        )

    def clip(self, weights: Floats, limits: Floats) -> bool:
        """Hold each row to `weights @ columns <= limits`, and wire its circuit."""
        self._weights, self._limits = weights, limits
        self._wire()
        corners = np.arange(2 ** min(self.dimension, 6))[:, None] >> np.arange(self.dimension) % 6 & 1
        shares = np.vstack([corners, qmc.Sobol(self.dimension, rng=self.state.budget.seed).random(SAMPLES)])
        self._store, self._searches = np.empty((len(weights), len(shares) + MOST_FOUND, self.columns.shape[1])), 0
        for rows in chunks(len(weights), ROWS_AT_ONCE):
            checkpoint()
            points = self.lower[rows, None] + shares * (self.upper - self.lower)[rows, None]
            values = self._true_columns(points, rows)
            values[(np.einsum("rpk,rlk->rpl", values, weights[rows]) > limits[rows, None]).any(axis=2)] = np.nan
            self._store[rows, : len(shares)], self._store[rows, len(shares) :] = values, np.nan
        return True

    def _true_columns(self, points: Floats, rows: slice = _ALL) -> Floats:
        """At (rows, points, decisions)."""
        points = np.where(self.integer[rows, None], np.round(points), points)
        flat = points.reshape(-1, self.dimension)
        values = np.hstack(
            [flat, self.batch.take(np.arange(len(self.batch))[rows].repeat(points.shape[1])).values(flat)]
        )
        return np.hstack([values, values[:, self.factors[:, 0]] * values[:, self.factors[:, 1]]]).reshape(
            *points.shape[:2], -1
        )

    def _wire(self) -> None:
        """One circuit for all rows. Their inputs are columns that equations define, so that only numbers differ."""
        batch, dimension, width, lines = self.batch, self.dimension, self.columns.shape[1], self._limits.shape[1]
        inputs = batch.graph.input_size
        matrix = np.zeros((inputs + lines, width + inputs))
        matrix[batch.term_position, batch.term_decision], matrix[inputs:, :width] = 1.0, 1.0
        matrix[:inputs, width:] = -np.eye(inputs)
        every, decision = np.arange(inputs), np.arange(width + inputs) < dimension
        program = replace(
            box_program(np.where(decision, 0.0, -np.inf), np.where(decision, 1.0, np.inf)),
            cost=(np.arange(width + inputs) < width).astype(float),
            integer=decision,
            matrix=csr_array(matrix),
            row_lower=np.append(np.zeros(inputs), np.full(lines, -np.inf)),
            row_upper=np.append(np.zeros(inputs), np.full(lines, np.inf)),
            products=np.column_stack([np.arange(width - len(self.factors), width), self.factors]),
        )
        outputs = dimension + np.arange(batch.graph.output_size)
        alone = Batch(
            batch.graph, np.zeros((1, inputs)), every, every, np.ones((1, inputs)), width + every[None], outputs[None]
        )
        wired = wire(program, program, [alone])
        assert wired is not None
        circuit, units, rows = wired.circuit._replace(integer=self.integer[0].copy()), wired.units, len(batch)
        count = len(circuit.kind)
        entry = csr_array((np.arange(len(circuit.source)) + 1, circuit.source, circuit.first), (count, count))
        self._variants = variants = Variants._make(np.tile(getattr(circuit, n), (rows, 1)) for n in Variants._fields)
        if len(batch.term_position):
            variants.weight[:, entry[units[width + batch.term_position], units[batch.term_decision]] - 1] = (
                batch.coefficients
            )
        variants.bias[:, units[width:]] = batch.offset
        last = entry[count - 1 - lines :][:, units[:width]].toarray() - 1
        variants.weight[:, last[:-1]], self._cost_entries = self._weights, last[-1]
        variants.most[:, count - 1 - lines : count - 1] = self._limits
        circuit.slack[count - 1 - lines : count - 1] = 1e-7 * min(self.width.min(), 1.0)
        circuit.width[:dimension] = self.width[:, :dimension].max(axis=0)
        self._plan = plan_for(circuit, branches_on_inputs=True)
        self._worker_pool = WorkerPool(circuit, self.state)

    def pick(
        self, weights: Floats, restrictions: Sequence[Restriction], precision: float, guess: bool
    ) -> PricingResult:
        lower, upper, line = self.lower.copy(), self.upper.copy(), np.arange(len(weights))
        costs = np.nan_to_num(np.einsum("rpk,rk->rp", self._store, weights), nan=np.inf)
        for limit in restrictions:
            at, stored = (limit.row, limit.side), self._store[limit.row, :, limit.side]
            lower[at], upper[at] = max(lower[at], limit.lower), min(upper[at], limit.upper)
            costs[limit.row, (stored < limit.lower) | (stored > limit.upper)] = np.inf
        best = costs.argmin(axis=1)
        solutions = np.column_stack([self._store[line, best, : self.dimension], costs[line, best]])
        if guess and np.isfinite(solutions[:, -1]).all():
            return PricingResult(-math.inf, self._store[line, best], unsettled=False)

        variants, pool = self._variants, Pool(len(self._variants.least[0]))
        variants.weight[:, self._cost_entries] = weights
        variants.least[:, : self.dimension], variants.most[:, : self.dimension] = lower, upper
        pool.add(roots(variants), slice(None))
        precision = min(precision, 1e-3 * float((np.abs(weights) * self.width).sum(axis=1).mean()))
        task = Task(pool, variants, self._plan, Goal(math.inf, 0.0, 0.0, precision), solutions, batch_size=256)
        for _ in self._worker_pool.rounds(task, self._threads, MOST_ROUNDS + 2 * len(weights) - 1):
            checkpoint()
        if len(pool):
            return PricingResult(-math.inf, None, unsettled=False)
        bound = float(np.minimum(task.closed, solutions[:, -1]).sum())
        if not np.isfinite(solutions[:, -1]).all():
            return PricingResult(bound, None, unsettled=False)
        values = self._true_columns(solutions[:, None, :-1])[:, 0]
        self._store[:, -1 - self._searches % MOST_FOUND], self._searches = values, self._searches + 1
        return PricingResult(bound, values, unsettled=False)

    def truth(self, mixed: Floats, importance: Floats) -> tuple[Floats, list[ThresholdBounds]]:
        return self._true_columns(mixed[:, None, : self.dimension])[:, 0], []

    def part(self, row: int, side: int, low: float, high: float, mean: float) -> tuple[float, float]:
        cut = float(np.clip(mean, low + 0.1 * (high - low), high - 0.1 * (high - low)))
        return (math.floor(cut), math.floor(cut) + 1) if self.integer[row, side] else (cut, cut)
