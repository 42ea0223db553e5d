"""Pricing by spatial branch and bound, for the blocks of a Dantzig-Wolfe decomposition that have several decisions
(Dantzig and Wolfe 1960, "Decomposition principle for linear programs").

At the master LP's prices, a box search finds the best point of each block. The blocks share one circuit and differ only
in its numbers, so all are searched in one pool.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import qmc

from emlopt import tolerances, tuning
from emlopt.graph.batch import Batch
from emlopt.methods.decomposition.blocks import BlockGroup
from emlopt.methods.decomposition.pricing import PricingResult, Restriction
from emlopt.methods.spatial.expand import Variants
from emlopt.methods.spatial.pool import Pool
from emlopt.methods.spatial.wiring import wire
from emlopt.methods.spatial.workers import Task, WorkerPool, plan_for, roots
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.dense.branch_and_bound import Goal
from emlopt.solvers.dense.simplex import COST
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds
from emlopt.solvers.program.builder import box_program

_ALL = slice(None)


class SpatialPricer:
    """`columns` (blocks, columns) are a block's decisions, its outputs, and then the products of its `factors`.

    Prices are set on a store of true points, which costs little. Only when that has nothing more to give does the
    search run, for a bound and for better points.
    """

    has_heuristic = True

    def __init__(self, blocks: BlockGroup, width: Floats, state: SolveState, threads: Callable[[], int]) -> None:
        batch = blocks.batch
        columns = blocks.columns
        program = state.problem.presolved
        self.batch = batch
        self.columns = columns
        self.factors = blocks.factors
        self.state = state
        self._threads = threads
        self.dimension = batch.dimension
        self.width = width[columns]
        self.lower, self.upper, self.integer = (
            array[batch.inputs] for array in (program.lower, program.upper, program.integer)
        )

    def add_block_constraints(self, weights: Floats, limits: Floats) -> bool:
        """Hold each block to `weights @ columns <= limits`, and wire its circuit."""
        self._weights = weights
        self._limits = limits
        self._wire()
        corners = (
            np.arange(2 ** min(self.dimension, tuning.SPATIAL_PRICING_CORNER_SIDES))[:, None]
            >> np.arange(self.dimension) % tuning.SPATIAL_PRICING_CORNER_SIDES
            & 1
        )
        shares = np.vstack(
            [corners, qmc.Sobol(self.dimension, rng=self.state.budget.seed).random(tuning.SPATIAL_PRICING_SAMPLES)]
        )
        self._store = np.empty((len(weights), len(shares) + tuning.SPATIAL_PRICING_MOST_FOUND, self.columns.shape[1]))
        self._searches = 0
        for rows in chunks(len(weights), tuning.SPATIAL_PRICING_BLOCKS_AT_ONCE):
            checkpoint()
            points = self.lower[rows, None] + shares * (self.upper - self.lower)[rows, None]
            values = self._true_columns(points, rows)
            values[(np.einsum("rpk,rlk->rpl", values, weights[rows]) > limits[rows, None]).any(axis=2)] = np.nan
            self._store[rows, : len(shares)] = values
            self._store[rows, len(shares) :] = np.nan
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
        """One circuit for all blocks. Their inputs are columns that equations define, so that only numbers differ."""
        batch = self.batch
        dimension = self.dimension
        width = self.columns.shape[1]
        lines = self._limits.shape[1]
        inputs = batch.graph.input_size
        matrix = np.zeros((inputs + lines, width + inputs))
        matrix[batch.term_position, batch.term_decision] = 1.0
        matrix[inputs:, :width] = 1.0
        matrix[:inputs, width:] = -np.eye(inputs)
        every = np.arange(inputs)
        decision = np.arange(width + inputs) < dimension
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
        circuit = wired.circuit._replace(integer=self.integer[0].copy())
        units = wired.units
        rows = len(batch)
        count = len(circuit.kind)
        entry = csr_array((np.arange(len(circuit.source)) + 1, circuit.source, circuit.first), (count, count))
        self._variants = variants = Variants._make(
            np.tile(getattr(circuit, name), (rows, 1)) for name in Variants._fields
        )
        if len(batch.term_position):
            variants.weight[:, entry[units[width + batch.term_position], units[batch.term_decision]] - 1] = (
                batch.coefficients
            )
        variants.bias[:, units[width:]] = batch.offset
        last = entry[count - 1 - lines :][:, units[:width]].toarray() - 1
        variants.weight[:, last[:-1]] = self._weights
        self._cost_entries = last[-1]
        variants.most[:, count - 1 - lines : count - 1] = self._limits
        circuit.slack[count - 1 - lines : count - 1] = tolerances.SPATIAL_PRICING_ROW_SLACK * min(self.width.min(), 1.0)
        circuit.width[:dimension] = self.width[:, :dimension].max(axis=0)
        self._plan = plan_for(circuit, branches_on_inputs=True)
        self._worker_pool = WorkerPool(circuit, self.state)

    def price(
        self, weights: Floats, restrictions: Sequence[Restriction], precision: float, is_heuristic: bool
    ) -> PricingResult:
        lower = self.lower.copy()
        upper = self.upper.copy()
        line = np.arange(len(weights))
        costs = np.nan_to_num(np.einsum("rpk,rk->rp", self._store, weights), nan=np.inf)
        for limit in restrictions:
            at = (limit.block, limit.decision)
            stored = self._store[limit.block, :, limit.decision]
            lower[at] = max(lower[at], limit.lower)
            upper[at] = min(upper[at], limit.upper)
            costs[limit.block, (stored < limit.lower) | (stored > limit.upper)] = np.inf
        best = costs.argmin(axis=1)
        solutions = np.column_stack([self._store[line, best, : self.dimension], costs[line, best]])
        if is_heuristic and np.isfinite(solutions[:, COST]).all():
            return PricingResult(-math.inf, self._store[line, best], unsettled=False)

        variants = self._variants
        pool = Pool(len(self._variants.least[0]))
        variants.weight[:, self._cost_entries] = weights
        variants.least[:, : self.dimension] = lower
        variants.most[:, : self.dimension] = upper
        pool.add(roots(variants), slice(None))
        precision = min(
            precision, tuning.SPATIAL_PRICING_GAP_SHARE * float((np.abs(weights) * self.width).sum(axis=1).mean())
        )
        task = Task(
            pool,
            variants,
            self._plan,
            Goal(math.inf, 0.0, 0.0, precision),
            solutions,
            batch_size=tuning.SPATIAL_PRICING_BATCH_SIZE,
        )
        for _ in self._worker_pool.rounds(
            task,
            self._threads,
            tuning.SPATIAL_PRICING_MOST_ROUNDS + tuning.SPATIAL_PRICING_ROUNDS_PER_BLOCK * len(weights) - 1,
        ):
            checkpoint()
        if len(pool):
            return PricingResult(-math.inf, None, unsettled=False)
        bound = float(np.minimum(task.closed, solutions[:, COST]).sum())
        if not np.isfinite(solutions[:, COST]).all():
            return PricingResult(bound, None, unsettled=False)
        values = self._true_columns(solutions[:, None, :COST])[:, 0]
        self._store[:, -1 - self._searches % tuning.SPATIAL_PRICING_MOST_FOUND] = values
        self._searches = self._searches + 1
        return PricingResult(bound, values, unsettled=False)

    def true_values(self, master_values: Floats, importance: Floats) -> tuple[Floats, list[ThresholdBounds]]:
        return self._true_columns(master_values[:, None, : self.dimension])[:, 0], []

    def branching_point(self, row: int, side: int, low: float, high: float, mean: float) -> tuple[float, float]:
        cut = float(
            np.clip(
                mean,
                low + tuning.SPATIAL_PRICING_LEAST_PART_SHARE * (high - low),
                high - tuning.SPATIAL_PRICING_LEAST_PART_SHARE * (high - low),
            )
        )
        return (math.floor(cut), math.floor(cut) + 1) if self.integer[row, side] else (cut, cut)
