"""Probing: hold one column to an interval, propagate, and read off the bounds that this implies for another.

The piecewise McCormick relaxation uses it to bound one factor of a product on each piece of the other. Savelsbergh
(1994), "Preprocessing and Probing Techniques for Mixed Integer Programming Problems", describes it for binaries.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from emlopt import tuning
from emlopt.bounds.crown import Interval, output_planes
from emlopt.bounds.fbbt import settle
from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.solvers.arrays import Floats, Ints, chunks, ranks
from emlopt.solvers.program.links import with_linear_links
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import propagate_lines


class Prober:
    """Bounds on one column while another is held to an interval, for many such questions at once.

    Without its long rows the program falls into parts, and one box can ask a question of every part.
    """

    def __init__(self, program: Program, batches: list[Batch]) -> None:
        linear = with_linear_links(program, batches)
        short = np.diff(linear.matrix.indptr) <= tuning.PROBING_MOST_ROW_ENTRIES
        self.program = replace(
            linear,
            matrix=linear.matrix[short],
            row_lower=linear.row_lower[short],
            row_upper=linear.row_upper[short],
        )
        self.batches = nonlinear_batches(batches)
        matrix = self.program.matrix
        firsts = [matrix.indices[np.repeat(matrix.indptr[:-1], np.diff(matrix.indptr))]]
        others = [matrix.indices]
        for members in (
            program.products,
            *(np.hstack([batch.inputs, batch.outputs]) for batch in self.batches),
        ):
            firsts.append(np.repeat(members[:, 0], members.shape[1]))
            others.append(members.ravel())
        edges = np.concatenate(firsts), np.concatenate(others)
        neighbours = coo_array((np.ones(len(edges[0])), edges), (program.size, program.size))
        self.part = connected_components(neighbours, directed=False)[1].astype(np.int64)
        self._answers: dict[tuple[float, ...], Floats] = {}

    def __call__(self, held: Ints, low: Floats, high: Floats, asked: Ints) -> Floats:
        questions = list(map(tuple, np.column_stack([held, low, high, asked]).tolist()))
        new = np.flatnonzero([question not in self._answers for question in questions])
        if len(new):
            answers = self._answer(held[new], low[new], high[new], asked[new])
            self._answers.update(zip((questions[i] for i in new), answers, strict=True))
        return np.array([self._answers[question] for question in questions])

    def _answer(self, held: Ints, low: Floats, high: Floats, asked: Ints) -> Floats:
        program = self.program
        conditions, condition = np.unique(
            np.column_stack([self.part[held], held, low, high]), axis=0, return_inverse=True
        )
        box = ranks(conditions[:, 0].astype(np.int64))[condition]
        answers = np.empty((len(held), 3, 2))
        for boxes in chunks(box.max() + 1, tuning.PROBING_ENTRIES_AT_ONCE // (program.size + program.matrix.nnz)):
            here = (boxes.start <= box) & (box < boxes.stop)
            line = box[here] - boxes.start
            lower = np.tile(program.lower, (line.max() + 1, 1))
            upper = np.tile(program.upper, (line.max() + 1, 1))
            lower[line, held[here]] = low[here]
            upper[line, held[here]] = high[here]
            lower, upper = settle(program, self.batches, lower, upper)
            floors, ceilings = self._lines(lower, upper, line, held[here], np.array([low[here], high[here]]))
            ends = np.stack([[lower, upper], *zip(floors, ceilings, strict=True)])
            answers[here] = ends[:, :, line, asked[here]].transpose(2, 0, 1)
        return answers

    def _lines(self, lower: Floats, upper: Floats, line: Ints, held: Ints, ends: Floats) -> tuple[Floats, Floats]:
        """Bounds that are linear in the held column, by their values at its two ends."""
        floors = np.array([lower, lower])
        ceilings = np.array([upper, upper])
        floors[:, line, held] = ceilings[:, line, held] = ends
        is_held = np.zeros(lower.shape, dtype=bool)
        is_held[line, held] = True
        for batch in self.batches:
            if batch.dimension > 1:
                continue
            boxes, evaluations = np.nonzero(is_held[:, batch.inputs[:, 0]])
            at = floors[:, boxes[:, None], batch.inputs[evaluations]]
            if len(evaluations):
                slopes, constants = output_planes(batch.take(evaluations), Interval(*at))
                below, negated_above = np.split(constants + slopes[..., 0] * at, 2, axis=-1)
                floors[:, boxes[:, None], batch.outputs[evaluations]] = below
                ceilings[:, boxes[:, None], batch.outputs[evaluations]] = -negated_above
        propagate_lines(self.program, floors, ceilings)
        return floors, ceilings
