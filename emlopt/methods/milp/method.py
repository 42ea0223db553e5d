"""The method "MILP": the big-M or SOS1 encoding of `encode/graph_writer.py`, solved by the back-end.

It takes any problem. Where another method has published a tighter reformulation of some models, it starts again with
that in place of their encoding.
"""

import numpy as np

from emlopt.methods.method import Method, Role, Step
from emlopt.methods.milp.model import relaxed_model
from emlopt.methods.milp.refinement import refine_until_proven
from emlopt.methods.pausable import PausableRun
from emlopt.methods.state import Reformulation, SolveState
from emlopt.presolve.problem import Problem
from emlopt.solvers.backends.backend import Backend
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.clock import OutOfTimeError, checkpoint, unless


class MilpRun(PausableRun):
    wants_start = True

    def __init__(self, problem: Problem, state: SolveState) -> None:
        super().__init__(state)
        self.most_threads = state.budget.threads if state.options.backend.is_parallel else 1

    @property
    def delay(self) -> float:
        return 0.0 if self.state.reformulation else 1.0

    def work(self) -> Step:
        while not self.state.finished and not self._solve_unless_replaced(self.state.reformulation):
            pass
        return Step.EXHAUSTED

    def _solve_unless_replaced(self, reformulation: Reformulation | None) -> bool:
        def is_replaced() -> bool:
            return self.state.reformulation is not reformulation

        try:
            with unless(is_replaced):
                self._solve(reformulation)
        except OutOfTimeError:
            if not is_replaced():
                raise
        return not is_replaced()

    def _solve(self, reformulation: Reformulation | None) -> None:
        """HiGHS finishes what another back-end cannot, as SCIP cannot where its relative tolerance is too wide."""
        backend = self.state.options.backend
        if self._solve_on(backend, reformulation) and backend.name != "highs" and suits_highs(self.state):
            self._solve_on(get_backend("highs"), reformulation)

    def _solve_on(self, backend: Backend, reformulation: Reformulation | None) -> bool:
        state, problem = self.state, self.state.problem
        given = reformulation or Reformulation([], np.zeros(len(problem.presolved.products), dtype=bool), [])
        encoded = [batch for batch in problem.nonlinear if batch not in given.batches]
        model = relaxed_model(state, encoded, given.products, backend)
        checkpoint()
        relaxations = [*model.relaxations, *given.relaxations]
        # The heuristics are good on networks, but know little of the host's discrete choices.
        trust_start = bool(encoded) and not (problem.original.integer.any() or problem.original.ordered_sets)
        return refine_until_proven(model.program, relaxations, backend, state, self.slice.threads, trust_start)


def suits_highs(state: SolveState) -> bool:
    program = state.problem.presolved
    has_bounded_factors = np.isfinite(program.upper - program.lower)[program.products[:, 1:]].all()
    return bool(has_bounded_factors) and not state.has_ordered_sets


MILP = Method("MILP", Role.FALLBACK, MilpRun)
