"""Which columns of a program are free decisions, and in what order the others follow from them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emlopt.solvers.arrays import Ints
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.program.links import Link
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class Order:
    # For each column: 0 for a decision, and else a step after those of all that it is computed from.
    step: Ints
    # (count, 2): an equation, and the column that it is solved for.
    definitions: Ints


def causal_order(program: Program, links: Sequence[Link]) -> Order | None:
    """None if the links form a cycle. An equation that defines no column stays a constraint."""
    matrix, step = program.matrix, np.full(program.size, -1)
    rows = [(set(a), b) for link in links for a, b in zip(link.inputs.tolist(), link.outputs.tolist(), strict=True)]
    computed = {column for _, outputs in rows for column in outputs}
    equations = {
        row: set(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]].tolist())
        for row in np.flatnonzero(program.row_lower == program.row_upper).tolist()
    }
    waiting: dict[int, list[set[int]]] = defaultdict(list)
    for unknown in (*(inputs for inputs, _ in rows), *equations.values()):
        for column in unknown:
            waiting[column].append(unknown)

    def mark_known(columns: Sequence[int], when: int) -> None:
        for column in columns:
            step[column] = when
            for unknown in waiting[column]:
                unknown.discard(column)

    definable = set().union(*equations.values()) - computed - set(np.flatnonzero(program.integer).tolist())
    mark_known(sorted(set(range(program.size)) - computed - definable), 0)
    definitions, clock = [], 0
    while (step < 0).any():
        checkpoint()
        before = clock
        for inputs, outputs in rows:
            if not inputs and step[outputs[0]] < 0:
                mark_known(outputs, clock := clock + 1)
        for row, unknown in equations.items():
            if len(unknown) == 1 and unknown <= definable:
                definitions.append((row, *unknown))
                mark_known(list(unknown), clock := clock + 1)
        if clock == before:
            # The row that lacks the fewest inputs is most likely the first of a chain.
            wanted = [inputs for inputs, _ in rows if inputs and inputs <= definable]
            choices = min(wanted, key=len) if wanted else [column for column in definable if step[column] < 0]
            if not choices:
                return None
            mark_known([min(choices)], 0)
    return Order(step, np.array(definitions, dtype=np.int64).reshape(-1, 2))
