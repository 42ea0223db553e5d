"""Large-neighbourhood search: solve the problem again with most decisions held at, or near, the best solution."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from emlopt.bounds.fbbt import tighten_bounds
from emlopt.graph.batch import Batch
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import EmloptError
from emlopt.solvers.numerics.repair import Repairer
from emlopt.solvers.program.links import output_columns

# And more for each column, since even one that is held takes time to read.
SECONDS_EACH, SECONDS_A_COLUMN = 0.5, 5e-5


class Neighbourhoods:
    def __init__(
        self, batches: list[Batch], state: SolveState, optimise: Callable[[SolveState], None], choices: Ints | None
    ) -> None:
        self.batches, self.state, self.optimise, self.choices = batches, state, optimise, choices
        self.random, self.tries = np.random.default_rng(0), 0
        program = state.repairer.presolved
        inputs = np.concatenate([batch.nonlinear_inputs.ravel() for batch in batches])
        # In the order of the rows, so that a run of them frees whole rows. A column of an equation may follow others.
        inputs = inputs[np.sort(np.unique(inputs, return_index=True)[1])]
        computed = output_columns(batches)
        short = np.diff(program.matrix.indptr) < 8
        tied = program.matrix[short & (program.row_lower == program.row_upper)].indices
        free = np.isin(inputs, np.append(computed, tied), invert=True) | program.integer[inputs]
        self.decisions = np.append(inputs[free], np.setdiff1d(np.flatnonzero(program.integer), inputs))
        self.decisions = self.decisions[np.isin(self.decisions, program.sums[:, 1], invert=True)]
        # How many decisions are free, or else what share of its range each may move.
        self.sizes = [float(min(6, len(self.decisions))), 0.1]

    def run(self, deadline: float) -> None:
        while self.state.best is not None and len(self.decisions) and not self.state.finished:
            if time.perf_counter() > deadline:
                return
            self.tries += 1
            seconds = SECONDS_EACH + SECONDS_A_COLUMN * len(self.state.best)
            self._try(self.tries % 2 if self.choices is None else 0, self.state.best, time.perf_counter() + seconds)

    def _try(self, kind: int, best: Floats, deadline: float) -> None:
        state, decisions = self.state, self.decisions
        presolved, count = state.repairer.presolved, len(decisions)
        lower, upper = presolved.lower.copy(), presolved.upper.copy()
        reach = np.zeros(count)
        if kind:
            reach = self.sizes[1] * np.nan_to_num(upper - lower, posinf=0.0)[decisions]
            reach = np.where(presolved.integer[decisions], np.floor(reach + self.random.random(count)), reach)
        elif self.choices is not None:
            reach[~np.isin(decisions, self._held(self.choices, best))] = np.inf
        else:
            starts = self.random.integers(count, size=max(round(self.sizes[0] / 2), 1))
            reach[np.append(starts, starts + 1) % count] = np.inf
        lower[decisions] = np.maximum(lower[decisions], np.minimum(best[decisions] - reach, upper[decisions]))
        upper[decisions] = np.minimum(upper[decisions], np.maximum(best[decisions] + reach, lower[decisions]))
        limits = replace(
            state.limits, deadline=min(deadline, state.limits.deadline), threads=1, log=False, on_progress=None
        )
        near = tighten_bounds(replace(presolved, lower=lower, upper=upper), self.batches, limits.seconds_left)
        part = SolveState(Repairer(state.repairer.original, near, self.batches), limits, best, state.objective)
        # Numerical trouble in one neighbourhood says nothing of the whole problem.
        with suppress(EmloptError):
            self.optimise(part)
        if part.best is not None and part.objective < state.objective:
            state.submit(part.best)
        self.sizes[kind] = min(self.sizes[kind] * (1.4 if part.closed else 0.7), 1.0 if kind else count)

    def _held(self, choices: Ints, best: Floats) -> Ints:
        """The binaries of an assignment, but for those that deal out again the groups at a few places."""
        place = np.where(choices >= 0, best[choices], 0.0).argmax(axis=1)
        opened = self.random.permutation(choices.shape[1])[: max(round(self.sizes[0] / 2), 2)]
        there = self.random.permutation(np.flatnonzero(np.isin(place, opened)))[: 3 * round(self.sizes[0])]
        freed = np.isin(np.arange(len(place)), there), np.isin(np.arange(choices.shape[1]), opened)
        return np.extract(~np.outer(*freed), choices)
