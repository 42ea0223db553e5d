"""What the columns of a point really hold: inputs as Pyomo evaluates them, and outputs by the user's own objects.

Models can feed each other, so this is a fixed-point iteration: each pass predicts anew where an input has changed.
"""

import numpy as np

from emlopt import tuning
from emlopt.bounds.linearity import has_exact_jumps, sloped_entries
from emlopt.graph.evaluate import evaluate
from emlopt.modeling.compiled import CompiledModel
from emlopt.modeling.expressions import evaluate as value_of
from emlopt.modeling.precision.cells import leaf_sums
from emlopt.solvers.arrays import Bools, Floats, Ints


class Truth:
    def __init__(self, problem: CompiledModel) -> None:
        self.problem = problem
        program = problem.program
        # The columns that take finitely many values.
        self.discrete = program.integer | (program.lower == program.upper)
        for input_sum in problem.sums:
            self.discrete[input_sum.column] = input_sum.terms.is_discrete
        # For each batch, whether small moves of its continuous inputs leave its outputs as they are.
        self.stepwise = [
            bool(self.discrete[batch.inputs[:, batch.read]].all())
            or (has_exact_jumps(batch) and not sloped_entries(batch)[-1].any())
            for batch in problem.batches
        ]
        chained_sums = [input_sum for input_sum in problem.sums if input_sum.is_chained]
        chained = np.array([column for input_sum in chained_sums for column in input_sum.columns], dtype=np.int64)
        self._feeds_trees = [bool(np.isin(batch.outputs, chained).any()) for batch in problem.batches]
        written = [column for input_sum in problem.sums for column in input_sum.columns]
        for batch, origin in zip(problem.batches, problem.origins, strict=True):
            written += batch.inputs.ravel().tolist() if origin.expressions else []
        self._written: Ints = np.unique(np.array(written, dtype=np.int64))
        self._ids = [id(problem.host.variables[column]) for column in self._written.tolist()]

    def inputs(self, x: Floats) -> list[Floats]:
        """What each batch's graph is given. The columns of the sums are set in place."""
        known = dict(zip(self._ids, x[self._written].tolist(), strict=True))
        for input_sum in self.problem.sums:
            x[input_sum.column] = input_sum.column_value(value_of(input_sum.entry, known))
        given = [batch.graph_inputs(x[batch.inputs]) for batch in self.problem.batches]
        for points, origin in zip(given, self.problem.origins, strict=True):
            for evaluation, place, entry in origin.expressions:
                points[evaluation, place] = value_of(entry, known)
        return given

    def completed(self, x: Floats, sloped_too: bool = True) -> Floats:
        """`x` with all that follows from its decisions. Unless `sloped_too`, sloped models go by their graphs."""
        program = self.problem.program
        problem = self.problem
        x = np.clip(x, program.lower, program.upper)
        x[program.integer] = np.round(x[program.integer])
        last = [np.full(batch.offset.shape, np.nan) for batch in problem.batches]
        for _ in range(tuning.TRUTH_MOST_PASSES):
            given = self.inputs(x)
            changed = [np.flatnonzero((new != old).any(axis=1)) for new, old in zip(given, last, strict=True)]
            if not any(map(len, changed)):
                break
            for number, evaluations in enumerate(changed):
                if len(evaluations):
                    outputs = problem.batches[number].outputs[evaluations]
                    x[outputs] = self._outputs(number, given[number][evaluations], sloped_too)
            last = given
        product, left, right = program.products.T
        x[product] = x[left] * x[right]
        return x

    def _outputs(self, number: int, points: Floats, sloped_too: bool) -> Floats:
        trained = self.problem.origins[number].trained
        outputs = evaluate(self.problem.batches[number].graph, points)
        if (trained.is_coarse or self._feeds_trees[number]) and (sloped_too or self.stepwise[number]):
            outputs[:, : trained.graph.output_size] = trained.predict(points)
        return outputs

    def flipped(self, claimed: Floats, true: Floats) -> list[Bools]:
        """For each batch, the evaluations whose trees give at the true point something else than was claimed."""
        return [
            (leaf_sums(batch.graph, batch.graph_inputs(claimed[batch.inputs])) != leaf_sums(batch.graph, points)).any(1)
            if batch.graph.has_jumps
            else np.zeros(len(batch), dtype=bool)
            for batch, points in zip(self.problem.batches, self.inputs(true), strict=True)
        ]
