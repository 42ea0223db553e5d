"""The enclosure of batches by their nodes."""

import time
from dataclasses import dataclass, field

import numpy as np

from emlopt.bounds.crown import Interval
from emlopt.encode.piecewise import CurveColumns
from emlopt.encode.relu import GraphWriter, ReluEncoding
from emlopt.encode.splits import SplitBook
from emlopt.graph.batch import Batch
from emlopt.graph.nodes import Product, Smooth
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds
from emlopt.solvers.program.builder import Builder

# In neurons and nodes of trees: about a tenth of a second.
ENTRIES_AT_ONCE = 1_000_000


@dataclass(eq=False)
class NodeRelaxation:
    """It must be written first, so that its columns have the same numbers each time."""

    batches: list[tuple[Batch, list[Interval]]]
    relu: ReluEncoding
    _book: SplitBook = field(default_factory=SplitBook)
    _covers: list[PiecewiseRelaxation] = field(default_factory=list)

    @property
    def exact(self) -> bool:
        return not any(batch.graph.has(Smooth, Product) for batch, _ in self.batches)

    def write(self, builder: Builder) -> None:
        self._host_size, curves = builder.base.size, []
        self._book.clear()
        started = time.perf_counter()
        for batch, bounds in self.batches:
            for rows in chunks(len(batch), ENTRIES_AT_ONCE // (batch.neurons + batch.tree_nodes)):
                writer = GraphWriter(builder, batch.take(rows), self._book, self.relu)
                writer.write_all([bound[rows] for bound in bounds])
                curves += writer.curves
                # Joining and scaling the rows will take about as long again.
                checkpoint(time.perf_counter() - started)
        self._book.write(builder)
        self._covers = self._covers or [_cover(builder, curve) for curve in curves]
        for cover in self._covers:
            cover.write(builder)

    def refine(self, x: Floats | None, fractional: bool = False) -> bool:
        return bool([cover for cover in self._covers if cover.refine(x, fractional)])

    def threshold_bounds(self, x: Floats) -> list[ThresholdBounds]:
        return self._book.threshold_bounds(x, self._host_size)


def _cover(builder: Builder, curve: CurveColumns) -> PiecewiseRelaxation:
    count, width = len(curve.columns), (builder.upper - builder.lower)[curve.columns]
    cells = curve.enclose(np.arange(count), curve.lower[:, None], curve.upper[:, None])
    return PiecewiseRelaxation(
        curve.columns, np.empty((0, 2), dtype=np.int64), np.zeros((count, 1), dtype=bool), width, cells, curve
    )
