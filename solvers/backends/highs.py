"""The HiGHS back-end: linear programs, with or without integers."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context

from emlopt import tuning
from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.backend import Outcome, Settings
from emlopt.solvers.backends.base import BaseBackend, search_outcome
from emlopt.solvers.backends.highs_run import run_highs
from emlopt.solvers.backends.process import run_in_process
from emlopt.solvers.backends.watch import Watch
from emlopt.solvers.program.program import Program


class HighsBackend(BaseBackend):
    name = "highs"
    # HiGHS takes a Hessian, but calls a stationary point of a non-convex one optimal.
    takes_products = False
    takes_ordered_sets = False

    def _run(self, program: Program, settings: Settings, watch: Watch) -> Outcome:
        if program.matrix.nnz >= tuning.FEWEST_ENTRIES_FOR_PROCESS:
            return run_in_process(run_highs, program, settings, watch)
        if program.matrix.nnz >= tuning.FEWEST_ENTRIES_FOR_THREAD:
            return _run_on_thread(program, settings, watch)
        return run_highs(program, settings, watch, lambda _: None)


def _run_on_thread(program: Program, settings: Settings, watch: Watch) -> Outcome:
    """If HiGHS is overdue, it is left to end on its own."""
    solutions: list[Floats | None] = [None]
    thread = ThreadPoolExecutor(1)
    running, overdue = thread.submit(copy_context().run, run_highs, program, settings, watch, solutions.append), 0
    thread.shutdown(wait=False)
    while wait([running], timeout=0.05).not_done and overdue < 3:
        overdue += not watch.is_paused and (watch.must_stop or watch.seconds_left <= 0)
    return running.result() if running.done() else search_outcome(solutions[-1], watch.bound, proven=False)
