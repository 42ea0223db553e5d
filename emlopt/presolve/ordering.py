"""Causal ordering: which columns of a program are decisions, and in what order the others follow from them.

A link gives its outputs once its inputs are known, and an equation with one unknown column defines that column. This
is forward substitution (Simon, 1953, "Causal ordering and identifiability"). The two orders here differ in what they do
when it stalls.

`causal_order` tears: it makes one more column a decision (Steward, 1965, "Partitioning and tearing systems of
equations"). It orders every column, so an exact method can use it, and it gives each evaluation a step of its own.

`completion_order` is told the decisions, and puts a column at the bound of an inequality instead. That can cut off
solutions, so only a heuristic can use it. All that is ready at once shares a step.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emlopt import tuning
from emlopt.solvers.arrays import Bools, Ints
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.program.links import Link
from emlopt.solvers.program.program import Program

# The steps of a column that follows from nothing, and, in a completion order, of one that never changes.
UNKNOWN = -1
CONSTANT = 1


@dataclass(frozen=True, eq=False)
class Order:
    # For each column: 0 for a decision, and else a step after those of all that it is computed from.
    step: Ints
    # (count, 2): an equation, and the column that it is solved for.
    definitions: Ints


@dataclass(frozen=True, eq=False)
class CompletionOrder(Order):
    # (count, 2): an inequality, and the column that it bounds.
    bounds: Ints


def causal_order(program: Program, links: Sequence[Link]) -> Order | None:
    """None if the links form a cycle. An equation that defines no column stays a constraint."""
    substitution = _ForwardSubstitution(program, links)
    while (substitution.step == UNKNOWN).any():
        checkpoint()
        if not substitution.sweep() and not substitution.tear():
            return None
    return Order(substitution.step, np.array(substitution.definitions, dtype=np.int64).reshape(-1, 2))


class _Evaluation(NamedTuple):
    unknown_inputs: set[int]
    outputs: list[int]


class _ForwardSubstitution:
    """Starts with the columns known that nothing can compute. Those are decisions."""

    def __init__(self, program: Program, links: Sequence[Link]) -> None:
        self.step = np.full(program.size, UNKNOWN)
        self.definitions: list[tuple[int, ...]] = []
        self._last_step = 0
        self._evaluations = [
            _Evaluation(set(inputs), outputs)
            for link in links
            for inputs, outputs in zip(link.inputs.tolist(), link.outputs.tolist(), strict=True)
        ]
        matrix = program.matrix
        # The unknown columns of each equation.
        self._equations = {
            row: set(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]].tolist())
            for row in np.flatnonzero(program.row_lower == program.row_upper).tolist()
        }
        # For each column, the sets of unknowns that it is in.
        self._waiting: dict[int, list[set[int]]] = defaultdict(list)
        for unknown in (*(evaluation.unknown_inputs for evaluation in self._evaluations), *self._equations.values()):
            for column in unknown:
                self._waiting[column].append(unknown)
        computed = {column for evaluation in self._evaluations for column in evaluation.outputs}
        integers = set(np.flatnonzero(program.integer).tolist())
        self._definable = set().union(*self._equations.values()) - computed - integers
        self._mark_known(sorted(set(range(program.size)) - computed - self._definable), 0)

    def sweep(self) -> bool:
        """Take each evaluation and equation that is ready. False if none was."""
        before = self._last_step
        for unknown_inputs, outputs in self._evaluations:
            if not unknown_inputs and self.step[outputs[0]] == UNKNOWN:
                self._last_step += 1
                self._mark_known(outputs, self._last_step)
        for row, unknown in self._equations.items():
            if len(unknown) == 1 and unknown <= self._definable:
                self.definitions.append((row, *unknown))
                self._last_step += 1
                self._mark_known(list(unknown), self._last_step)
        return self._last_step > before

    def tear(self) -> bool:
        """Make one more column a decision. False if none can be."""
        definable = self._definable
        lacking = [inputs for inputs, _ in self._evaluations if inputs and inputs <= definable]
        # The evaluation that lacks the fewest inputs is most likely the first of a chain.
        step = self.step
        choices = min(lacking, key=len) if lacking else [column for column in definable if step[column] == UNKNOWN]
        if choices:
            self._mark_known([min(choices)], 0)
        return bool(choices)

    def _mark_known(self, columns: Sequence[int], step: int) -> None:
        for column in columns:
            self.step[column] = step
            for unknown in self._waiting[column]:
                unknown.discard(column)


def completion_order(program: Program, links: Sequence[Link], decisions: Ints) -> CompletionOrder:
    """A column that follows from no link, equation or inequality keeps the step `UNKNOWN`."""
    computed = np.zeros(program.size, dtype=bool)
    read = np.zeros(program.size, dtype=bool)
    for link in links:
        computed[link.outputs] = True
        read[link.inputs] = True
    step = np.where(_constant_columns(program) & ~computed, CONSTANT, UNKNOWN)
    step[decisions] = 0
    pattern = (program.matrix != 0).astype(np.int64)
    is_equation = program.row_lower == program.row_upper
    definitions = [np.empty((0, 2), dtype=np.int64)]
    bounds = [np.empty((0, 2), dtype=np.int64)]
    current_step = CONSTANT
    while True:
        current_step += 1
        unknown = step == UNKNOWN
        for link in links:
            ready = ~unknown[link.inputs].any(axis=1) & unknown[link.outputs].any(axis=1)
            step[link.outputs[ready]] = current_step
        unknown_count = pattern @ unknown
        rows = np.flatnonzero(unknown_count == 1)
        # In a row with one unknown column, the sum of the unknown columns' numbers is that column.
        columns = (pattern @ (np.arange(program.size) * unknown))[rows]
        rows = rows[~computed[columns]]
        columns = columns[~computed[columns]]
        pairs = np.column_stack([rows, columns])
        solved, first_equation = np.unique(columns[is_equation[rows]], return_index=True)
        definitions.append(pairs[is_equation[rows]][first_equation])
        step[solved] = current_step
        if (step == current_step).any():
            continue
        # A column waits for all its rows, unless a model or, last of all, the cost cannot do without it.
        has_all_rows = (unknown_count > 1) @ pattern == 0
        priorities = (wanted[columns] for wanted in (read, has_all_rows, program.cost != 0))
        bounded = next((chosen for chosen in priorities if chosen.any()), None)
        if bounded is None:
            return CompletionOrder(step, np.vstack(definitions), np.vstack(bounds))
        bounds.append(pairs[bounded])
        step[columns[bounded]] = current_step


def _constant_columns(program: Program) -> Bools:
    """The fixed columns, and the residuals of sums, which are too small to be worth a move and are left at zero."""
    constant: Bools = program.lower == program.upper
    sum_rows, sum_columns = program.sums.T
    which_sum, column = program.matrix[sum_rows].nonzero()
    width = program.upper - program.lower
    is_centred = (program.lower == -program.upper)[column]
    is_small = width[column] < tuning.COMPLETION_RESIDUAL_SHARE * width[sum_columns[which_sum]]
    constant[column[is_centred & is_small & ~program.integer[column]]] = True
    return constant
