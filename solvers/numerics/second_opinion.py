"""Re-solving with presolve off, to look for a solution that a back-end's verdict rules out.

Presolve can cut off solutions of a program whose numbers nearly tie, and the back-end then proves what is left.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from emlopt import tuning
from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.backend import Outcome, Settings, Status
from emlopt.solvers.clock import current_pace


def with_second_opinion(
    solve: Callable[[Settings], Outcome], settings: Settings, objective: Callable[[Floats], float], doubts_optimum: bool
) -> Outcome:
    clock = current_pace().clock
    deadline, started = time.perf_counter() + settings.seconds, clock.now()
    first = solve(settings)
    spent = clock.now() - started
    if settings.presolve and first.status is Status.infeasible:
        seconds, start = spent + tuning.EXTRA_SECONDS_IF_INFEASIBLE, settings.start
    elif settings.presolve and first.status is Status.optimal and doubts_optimum:
        seconds, start = min(spent + tuning.EXTRA_SECONDS_IF_OPTIMAL, tuning.MOST_SECONDS_IF_OPTIMAL), first.x
    else:
        return first
    end, left = clock.now() + seconds, deadline - time.perf_counter()
    if left <= 0:
        return first
    plain = replace(settings, presolve=False, start=start, trust_start=first.x is not None)
    brief = replace(plain, seconds=left if clock.is_counted else min(seconds, left), on_progress=None)
    second = solve(replace(brief, should_stop=lambda: settings.should_stop() or clock.now() > end))
    # A smaller gain comes from the solver's tolerances.
    least_gain = 0.0 if first.x is None else 2 * settings.absolute_gap + settings.gap / 10 * abs(first.bound)
    if second.x is None or objective(second.x) >= first.bound - least_gain:
        return replace(first, interrupted=first.interrupted or second.interrupted)
    left = deadline - time.perf_counter()
    if second.status is Status.optimal or second.interrupted or left <= 0:
        return second
    return solve(replace(settings, presolve=False, start=second.x, seconds=left))
