"""Joining: evaluations that share a few decisions become one evaluation of one graph.

The columns fall into connected components, where an evaluation connects its inputs. The graphs of a small component
are put side by side, so that a method which takes one evaluation at a time sees all that its decisions affect.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, eye_array
from scipy.sparse.csgraph import connected_components

from emlopt import tuning
from emlopt.graph.batch import Batch
from emlopt.graph.builder import GraphBuilder
from emlopt.graph.tensor import joined
from emlopt.solvers.arrays import Ints


class _Member(NamedTuple):
    """An evaluation, by its batch and its position there."""

    batch: int
    position: int


class _Wiring(NamedTuple):
    """The batch of a member, and the place of each of its inputs among the decisions of the block."""

    batch: int
    places: tuple[int, ...]


class _Block(NamedTuple):
    decisions: list[int]
    # Of each member in its batch.
    positions: list[int]


def join_rows(batches: list[Batch], size: int) -> list[Batch]:
    """The same equations. Blocks with the same models, wired in the same way, share a batch."""
    columns = np.concatenate([batch.inputs.ravel() for batch in batches] or [np.empty(0, dtype=np.int64)])
    if len(np.unique(columns)) == len(columns):
        return batches
    alone = [np.ones(len(batch), dtype=bool) for batch in batches]
    alike: dict[tuple[_Wiring, ...], list[_Block]] = defaultdict(list)
    for members in _small_blocks(batches, columns, size):
        place_of: dict[int, int] = {}
        wirings = []
        for number, position in members:
            inputs = batches[number].inputs[position].tolist()
            wirings.append(_Wiring(number, tuple(place_of.setdefault(column, len(place_of)) for column in inputs)))
            alone[number][position] = False
        alike[tuple(wirings)].append(_Block(list(place_of), [member.position for member in members]))
    kept = [batch.take(np.flatnonzero(mask)) for batch, mask in zip(batches, alone, strict=True) if mask.any()]
    return kept + [_side_by_side(batches, wirings, blocks) for wirings, blocks in alike.items()]


def _small_blocks(batches: list[Batch], columns: Ints, size: int) -> list[list[_Member]]:
    """The members of each block that is worth merging. `columns` are the inputs of all evaluations."""
    first_inputs = np.concatenate([np.repeat(batch.inputs[:, :1], batch.dimension) for batch in batches])
    edges = coo_array((np.ones(len(columns)), (first_inputs, columns)), (size, size))
    _, block_of = connected_components(edges, directed=False)
    members_of: dict[int, list[_Member]] = defaultdict(list)
    for number, batch in enumerate(batches):
        for position, block in enumerate(block_of[batch.inputs[:, :1].ravel()].tolist()):
            members_of[block].append(_Member(number, position))
    # A block that reads the output of a model is no function of decisions alone.
    for batch in batches:
        for block in block_of[batch.outputs].ravel().tolist():
            members_of.pop(block, None)
    decision_count = np.bincount(block_of)
    return [
        members
        for block, members in members_of.items()
        if 1 < len(members) <= tuning.JOINING_MOST_EVALUATIONS
        and decision_count[block] <= tuning.JOINING_MOST_DECISIONS
    ]


def _side_by_side(batches: list[Batch], wirings: tuple[_Wiring, ...], blocks: list[_Block]) -> Batch:
    positions = np.array([block.positions for block in blocks])
    parts = [batches[wiring.batch].take(positions[:, member]) for member, wiring in enumerate(wirings)]
    starts = np.cumsum([0, *(part.graph.input_size for part in parts)])
    builder = GraphBuilder(int(starts[-1]))
    outputs = [
        builder.inline(part.graph, eye_array(part.graph.input_size, builder.input_size, k=start, format="csr"))
        for part, start in zip(parts, starts.tolist(), strict=False)
    ]
    term_decisions = [np.array(wiring.places)[part.term_decision] for part, wiring in zip(parts, wirings, strict=True)]
    return Batch(
        builder.finish(joined(outputs)),
        offset=np.hstack([part.offset for part in parts]),
        term_position=np.concatenate([part.term_position + start for part, start in zip(parts, starts, strict=False)]),
        term_decision=np.concatenate(term_decisions),
        coefficients=np.hstack([part.coefficients for part in parts]),
        inputs=np.array([block.decisions for block in blocks]),
        outputs=np.hstack([part.outputs for part in parts]),
    )
