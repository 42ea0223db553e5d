"""A linear program that is changed and solved again from its last basis."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from highspy import HighsModelStatus, HighsStatus
from highspy._core.cb import HighsCallbackInput, HighsCallbackType
from scipy.sparse import csc_array, csr_array

from emlopt import tolerances, tuning
from emlopt.solvers import clock
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.backends.backend import Settings, Status
from emlopt.solvers.backends.highs_model import new_highs, pass_program, require, set_options
from emlopt.solvers.backends.watch import watching
from emlopt.solvers.program.magnitudes import check_bounds, check_coefficients, check_costs, check_program
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.sparse import canonical

_DUAL_SIMPLEX, _PRIMAL_SIMPLEX = 1, 4
_CONCLUSIVE = {
    HighsModelStatus.kOptimal: Status.optimal,
    HighsModelStatus.kInfeasible: Status.infeasible,
    HighsModelStatus.kUnbounded: Status.unbounded,
}
_OBJECTIVE_WITHOUT_OPTIMUM = {Status.infeasible: math.inf, Status.unbounded: -math.inf}


@dataclass(frozen=True, eq=False)
class LpSolution:
    """The arrays mean something only if the status is optimal."""

    status: Status
    x: Floats
    # With the offset. It is inf if infeasible, -inf if unbounded and NaN if unknown.
    objective: float
    # The reduced costs are `cost - matrix.T @ row_duals`.
    row_duals: Floats


class WarmLp:
    """The LP relaxation of a program, on HiGHS: integrality, products and ordered sets are dropped."""

    def __init__(self, program: Program, strict: bool = False) -> None:
        check_program(program)
        self._cost = program.cost.astype(np.float64)
        self._offset = float(program.offset)
        self._row_count = len(program.row_lower)
        self._zero_is_feasible = bool(
            (np.maximum(program.row_lower, -program.row_upper) <= tolerances.LP_FEASIBILITY_TOLERANCE).all()
        )
        self._highs, self._is_large = new_highs(), program.matrix.nnz >= tuning.LP_FEWEST_ENTRIES_TO_WATCH
        if strict:
            set_options(self._highs, primal_feasibility_tolerance=1e-10)
        # The offset stays here, so that `minima` does not lose digits to it.
        pass_program(self._highs, replace(program, offset=0.0, integer=np.zeros(program.size, dtype=bool)))

    def solve(self, seconds: float = math.inf) -> LpSolution:
        """Minimise the cost. The status is `no_solution` if time runs out, or HiGHS fails even from cold."""
        status = self._run(time.monotonic() + seconds)
        if status is not Status.optimal:
            objective = _OBJECTIVE_WITHOUT_OPTIMUM.get(status, math.nan)
            return LpSolution(status, np.zeros(len(self._cost)), objective, np.zeros(self._row_count))
        if not len(self._cost):
            return LpSolution(status, np.empty(0), self._offset, np.zeros(self._row_count))
        solution = self._highs.getSolution()
        objective = self._highs.getObjectiveValue() + self._offset
        return LpSolution(status, np.array(solution.col_value), objective, np.array(solution.row_dual))

    def add_columns(self, cost: Floats, lower: Floats, upper: Floats, matrix: csc_array) -> None:
        matrix = canonical(matrix)
        lengths = np.diff(matrix.indptr)
        check_costs(cost)
        check_bounds(lower, upper)
        check_coefficients(matrix.data, np.repeat(lower, lengths), np.repeat(upper, lengths))
        status = self._highs.addCols(
            len(cost), cost, lower, upper, matrix.nnz, matrix.indptr, matrix.indices, matrix.data
        )
        require(status, "add columns")
        self._cost = np.concatenate([self._cost, cost])

    def set_costs(self, columns: Ints, cost: Floats) -> None:
        check_costs(cost)
        self._pass_costs(columns, cost)
        self._cost[columns] = cost

    def set_bounds(self, columns: Ints, lower: Floats, upper: Floats) -> None:
        check_bounds(lower, upper)
        status = self._highs.changeColsBounds(len(columns), columns.astype(np.int32), lower, upper)
        require(status, "change bounds")

    def minima(
        self, objectives: csr_array, seconds: float = math.inf, stop: Callable[[], bool] = lambda: False
    ) -> Floats:
        """The minimum of each line of `objectives @ x`, whatever the program's own cost and offset.

        It is -inf where unbounded, failed, out of time or told to stop, and inf everywhere if the LP is infeasible.
        """
        deadline, objectives = time.monotonic() + seconds, canonical(objectives)
        check_costs(objectives.data)
        every_column = np.arange(len(self._cost))
        self._pass_costs(every_column, np.zeros(len(self._cost)))
        try:
            if self._run(deadline) is Status.infeasible:
                return np.full(objectives.shape[0], math.inf)
            # A change of cost leaves the basis feasible, which suits the primal method.
            set_options(self._highs, simplex_strategy=_PRIMAL_SIMPLEX)
            return self._minima_if_feasible(objectives, deadline, stop)
        finally:
            set_options(self._highs, simplex_strategy=_DUAL_SIMPLEX)
            self._pass_costs(every_column, self._cost)

    def _minima_if_feasible(self, objectives: csr_array, deadline: float, stop: Callable[[], bool]) -> Floats:
        minima = np.full(objectives.shape[0], -math.inf)
        starts, indices = objectives.indptr.tolist(), objectives.indices.astype(np.int64)
        for line in range(len(minima)):
            if stop() or time.monotonic() >= deadline:
                break
            entries = slice(starts[line], starts[line + 1])
            columns, cost = indices[entries], objectives.data[entries]
            # The dual tolerance is absolute: unscaled, any vertex would pass as the minimum of a small cost.
            scale = np.abs(cost).max(initial=0.0) or 1.0
            self._pass_costs(columns, cost / scale)
            if self._run(deadline) is Status.optimal:
                minima[line] = self._highs.getObjectiveValue() * scale
            self._pass_costs(columns, np.zeros(len(columns)))
        return minima

    def _pass_costs(self, columns: Ints, cost: Floats) -> None:
        require(self._highs.changeColsCost(len(columns), columns.astype(np.int32), cost), "change costs")

    def _run(self, deadline: float) -> Status:
        status = self._attempt(deadline)
        if status is Status.no_solution and time.monotonic() < deadline and not clock.is_called_off():
            require(self._highs.clearSolver(), "drop its basis")
            status = self._attempt(deadline)
        return status

    def _attempt(self, deadline: float) -> Status:
        if (seconds := deadline - time.monotonic()) <= 0:
            return Status.no_solution
        # HiGHS compares the limit with the time of all its runs together.
        set_options(self._highs, time_limit=self._highs.getRunTime() + seconds)
        if (self._run_watched() if self._is_large else self._highs.run()) == HighsStatus.kError:
            return Status.no_solution
        status = self._highs.getModelStatus()
        if status == HighsModelStatus.kModelEmpty:
            # With no columns, HiGHS does not look at the rows.
            return Status.optimal if self._zero_is_feasible else Status.infeasible
        return _CONCLUSIVE.get(status, Status.no_solution)

    def _run_watched(self) -> HighsStatus:
        """Python sees Ctrl-C only while HiGHS calls back."""
        with watching(Settings(should_stop=clock.is_called_off)) as watch:

            def callback(_kind: object, _text: str, _out: object, reply: HighsCallbackInput, _: object) -> None:
                reply.user_interrupt = watch.must_stop

            require(self._highs.setCallback(callback, None), "take a callback")
            require(self._highs.startCallback(HighsCallbackType.kCallbackSimplexInterrupt), "start a callback")
            status = self._highs.run()
        if watch.interrupted:
            raise KeyboardInterrupt
        return status
