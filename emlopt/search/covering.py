"""Which rows get a cover, and their first cells."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from emlopt.batch import Batch
from emlopt.bounds.linear import Interval
from emlopt.encode.cells import Cells
from emlopt.graph.nodes import Trees
from emlopt.search.collapse import RowFunction, collapse, has_exact_jumps, is_piecewise_linear
from emlopt.search.cover import Cover, with_products
from emlopt.solvers.arrays import Bools, Ints
from emlopt.solvers.program import Program
from emlopt.solvers.scaling import ranges


def is_collapsible(batch: Batch, program: Program) -> bool:
    bounded = np.isfinite((program.upper - program.lower)[batch.inputs]).all()
    return batch.dimension == 1 and bool(bounded and batch.nonlinear.all()) and has_exact_jumps(batch)


def build_covers(program: Program, batches: list[Batch]) -> tuple[list[Cover], Bools]:
    """Covers for the batches, and which of the program's products they take over."""
    product_of = {(min(a, b), max(a, b)): number for number, (_, a, b) in enumerate(program.products.tolist())}
    taken = np.zeros(len(program.products), dtype=bool)
    width = ranges(program)
    width = np.where(np.isfinite(width) & (width > 0), width, 1.0)
    # Exact cells need no function, so those of different batches can share a cover.
    alike: dict[tuple[RowFunction | None, bool, int, tuple[tuple[int, int], ...]], list[tuple[Ints, Cells]]]
    alike = defaultdict(list)
    for batch in batches:
        columns = np.hstack([batch.inputs, batch.outputs])
        pairs = [(a, b) for b in range(columns.shape[1]) for a in range(b + 1)] if product_of else []
        numbers = np.array(
            [[product_of.get((min(c[a], c[b]), max(c[a], c[b])), -1) for a, b in pairs] for c in columns.tolist()],
            dtype=np.int64,
        )
        taken[numbers[numbers >= 0]] = True
        patterns, pattern_of = np.unique(numbers >= 0, axis=0, return_inverse=True)
        for i, pattern in enumerate(patterns):
            rows = np.flatnonzero(pattern_of == i)
            own = batch.take(rows)
            box = Interval(program.lower[own.inputs], program.upper[own.inputs])
            function = None if own.dimension == 1 and is_piecewise_linear(own) else RowFunction(own)
            key = function, own.graph.has(Trees), columns.shape[1], tuple(pairs[j] for j in np.flatnonzero(pattern))
            products = program.products[numbers[rows][:, pattern], 0]
            alike[key].append((np.hstack([columns[rows], products]), collapse(own, box, program.integer[own.inputs])))

    covers = []
    for (function, jumps, _, factor_pairs), parts in alike.items():
        columns, factors = np.vstack([c for c, _ in parts]), np.array(factor_pairs, dtype=np.int64).reshape(-1, 2)
        firsts = np.cumsum([0, *(len(c) for c, _ in parts[:-1])])
        cells = Cells.joined([replace(c, row=c.row + first) for (_, c), first in zip(parts, firsts, strict=True)])
        integer = program.integer[columns[:, : cells.lower.shape[1]]]
        covers.append(Cover(columns, factors, integer, width[columns], with_products(cells, factors), function, jumps))
    return covers, taken
