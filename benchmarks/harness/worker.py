"""Measure one tool on one instance, in a process of its own. The record is the last line of stdout."""

import copy
import gc
import json
import resource
import signal
import statistics
import sys
import time
from dataclasses import asdict
from pathlib import Path

import pyomo.environ as pyo

from benchmarks.families import build
from benchmarks.harness.audit import reevaluate
from benchmarks.harness.instance import Host, Instance
from benchmarks.harness.record import Record
from benchmarks.tools import OURS, Budget, Claim, Solve, load_tool

# A call shorter than this is noisy and feels lazy imports, so the median of some further calls replaces it.
REPEAT_UNDER_SECONDS, REPEAT_PEER_UNDER_SECONDS = 5.0, 1.0
REPEATS = 3
OVERRUN_SECONDS = 15.0
GUROBI_SIZE_LIMIT_EXCEEDED = 10010


def measure(name: str, variant: str, tool: str, budget: Budget) -> Record:
    instance = build(name, variant)
    started = time.perf_counter()
    solve = load_tool(tool)
    import_seconds = time.perf_counter() - started
    try:
        first, host, claim = _timed_call(solve, instance, budget)
    except Exception as error:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if not _is_past_licence(error):
            raise
        return Record(name, tool, 0.0, budget.seconds, instance.description, too_large=True)
    peak = _peak_megabytes()
    objective, violation = None, 0.0
    if claim.objective is not None:
        objective, violation = reevaluate(instance.trained, host, instance.make_host())
    times = [first]
    if claim.proven and first < (REPEAT_UNDER_SECONDS if tool in OURS else REPEAT_PEER_UNDER_SECONDS):
        times += [_timed_call(solve, instance, budget)[0] for _ in range(REPEATS)]
    return Record(
        instance=name,
        tool=tool,
        seconds=statistics.median(times[1:] or times),
        limit=budget.seconds,
        method=claim.method,
        overrun=max(max(times) - budget.seconds, 0.0),
        description=instance.description,
        first_seconds=import_seconds + first,
        peak_megabytes=peak,
        proven=claim.proven,
        maximise=host.model.objective.sense == pyo.maximize,
        claimed=claim.objective,
        objective=objective,
        bound=claim.bound,
        violation=violation,
    )


def _is_past_licence(error: BaseException | None) -> bool:
    """Gurobi's own error, or emlopt's that came of it."""
    if error is None:
        return False
    return getattr(error, "errno", None) == GUROBI_SIZE_LIMIT_EXCEEDED or _is_past_licence(error.__context__)


def _peak_megabytes() -> float:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux `ru_maxrss` starts from the parent's peak.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _timed_call(solve: Solve, instance: Instance, budget: Budget) -> tuple[float, Host, Claim]:
    # With a new copy, no tool can reuse what it made of the model in an earlier call.
    trained = copy.deepcopy(instance.trained)
    gc.collect()
    # Unhandled, the alarm ends the process even inside a solver.
    signal.setitimer(signal.ITIMER_REAL, budget.seconds + OVERRUN_SECONDS)
    started = time.perf_counter()
    host = instance.make_host()
    claim = solve(trained, host, budget)
    seconds = time.perf_counter() - started - claim.untimed_seconds
    signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds, host, claim


if __name__ == "__main__":
    name, variant, tool, limit, threads = sys.argv[1:]
    print(json.dumps(asdict(measure(name, variant, tool, Budget(float(limit), int(threads))))))
