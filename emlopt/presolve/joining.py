"""Rows that share a few decisions, joined into one row of one graph."""

from collections import defaultdict

import numpy as np
from scipy.sparse import coo_array, eye_array
from scipy.sparse.csgraph import connected_components

from emlopt.graph.batch import Batch
from emlopt.graph.builder import GraphBuilder
from emlopt.graph.tensor import joined
from emlopt.solvers.arrays import Ints

MOST_DECISIONS, MOST_MEMBERS = 4, 16


def join_rows(batches: list[Batch], size: int) -> list[Batch]:
    """The same equations. Groups of rows with the same models, wired in the same way, share a batch."""
    columns = np.concatenate([batch.inputs.ravel() for batch in batches] or [np.empty(0, dtype=np.int64)])
    if len(np.unique(columns)) == len(columns):
        return batches
    firsts = np.concatenate([np.repeat(batch.inputs[:, :1], batch.dimension) for batch in batches])
    group = connected_components(coo_array((np.ones(len(columns)), (firsts, columns)), (size, size)), directed=False)[1]
    members: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for number, batch in enumerate(batches):
        for row, own in enumerate(group[batch.inputs[:, :1].ravel()].tolist()):
            members[own].append((number, row))
    for batch in batches:
        for own in group[batch.outputs].ravel().tolist():
            members.pop(own, None)
    sizes, kept = np.bincount(group), [np.ones(len(batch), dtype=bool) for batch in batches]
    alike: dict[tuple[tuple[int, tuple[int, ...]], ...], list[tuple[list[int], list[int]]]] = defaultdict(list)
    for own, rows in members.items():
        if 1 < len(rows) <= MOST_MEMBERS and sizes[own] <= MOST_DECISIONS:
            place: dict[int, int] = {}
            wiring = tuple(
                (n, tuple(place.setdefault(c, len(place)) for c in batches[n].inputs[r].tolist())) for n, r in rows
            )
            alike[wiring].append((list(place), [row for _, row in rows]))
            for number, row in rows:
                kept[number][row] = False
    result = [batch.take(np.flatnonzero(own)) for batch, own in zip(batches, kept, strict=True) if own.any()]
    for wiring, groups in alike.items():
        inputs, rows_of = (np.array(part) for part in zip(*groups, strict=True))
        parts = [batches[number].take(rows_of[:, i]) for i, (number, _) in enumerate(wiring)]
        result.append(_side_by_side(parts, [np.array(places) for _, places in wiring], inputs))
    return result


def _side_by_side(parts: list[Batch], places: list[Ints], inputs: Ints) -> Batch:
    starts = np.cumsum([0, *(part.graph.input_size for part in parts)])
    builder = GraphBuilder(int(starts[-1]))
    outputs = [
        builder.inline(part.graph, eye_array(part.graph.input_size, builder.input_size, k=start, format="csr"))
        for part, start in zip(parts, starts.tolist(), strict=False)
    ]
    return Batch(
        builder.finish(joined(outputs)),
        np.hstack([part.offset for part in parts]),
        np.concatenate([part.term_position + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([own[part.term_decision] for part, own in zip(parts, places, strict=True)]),
        np.hstack([part.coefficients for part in parts]),
        inputs,
        np.hstack([part.outputs for part in parts]),
    )
