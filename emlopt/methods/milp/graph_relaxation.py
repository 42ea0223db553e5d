"""The MILP encoding of trained models, node by node of their graphs.

ReLUs and trees are encoded exactly. Each smooth function gets a piecewise relaxation, which adaptive refinement then
tightens.
"""

import time
from dataclasses import dataclass, field

import numpy as np

from emlopt import tuning
from emlopt.bounds.crown import Interval
from emlopt.encode.graph_writer import GraphWriter, ReluEncoding
from emlopt.encode.piecewise import CurveColumns
from emlopt.encode.splits import SplitBook
from emlopt.graph.batch import Batch
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds
from emlopt.solvers.program.builder import Builder


@dataclass(eq=False)
class GraphRelaxation:
    """It must be written first, so that its columns have the same numbers each time."""

    batches: list[tuple[Batch, list[Interval]]]
    relu: ReluEncoding
    _book: SplitBook = field(default_factory=SplitBook)
    _curves: list[PiecewiseRelaxation] = field(default_factory=list)

    @property
    def exact(self) -> bool:
        return all(batch.graph.is_piecewise_linear for batch, _ in self.batches)

    def write(self, builder: Builder) -> None:
        self._host_size = builder.base.size
        curves = []
        self._book.clear()
        started = time.perf_counter()
        for batch, bounds in self.batches:
            for blocks in chunks(len(batch), tuning.ENCODING_ENTRIES_AT_ONCE // (batch.neurons + batch.tree_nodes)):
                writer = GraphWriter(builder, batch.take(blocks), self._book, self.relu)
                writer.write_all([bound[blocks] for bound in bounds])
                curves += writer.curves
                # Joining and scaling the constraints will take about as long again.
                checkpoint(time.perf_counter() - started)
        self._book.write(builder)
        self._curves = self._curves or [_piecewise_relaxation(builder, curve) for curve in curves]
        for relaxation in self._curves:
            relaxation.write(builder)

    def refine(self, x: Floats | None, fractional: bool = False) -> bool:
        refined = [relaxation.refine(x, fractional) for relaxation in self._curves]
        return any(refined)

    def threshold_bounds(self, x: Floats) -> list[ThresholdBounds]:
        return self._book.threshold_bounds(x, self._host_size)


def _piecewise_relaxation(builder: Builder, curve: CurveColumns) -> PiecewiseRelaxation:
    count = len(curve.columns)
    width = (builder.upper - builder.lower)[curve.columns]
    cells = curve.relax_on(np.arange(count), curve.lower[:, None], curve.upper[:, None])
    no_factors = np.empty((0, 2), dtype=np.int64)
    integer = np.zeros((count, 1), dtype=bool)
    return PiecewiseRelaxation(curve.columns, no_factors, integer, width, cells, function=curve)
