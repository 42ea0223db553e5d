"""emlopt at its defaults."""

import time
from typing import Any

from benchmarks.harness.instance import Host
from benchmarks.tools import GAP, Budget, Claim, finite
from emlopt import Predictor
from emlopt import solve as solve_host


def solve(trained: Any, host: Host, budget: Budget, solver: str) -> Claim:
    started = time.perf_counter()
    attach(trained, host)
    result = solve_host(host.model, solver, budget.left_since(started), GAP, threads=budget.threads)
    return Claim(result.status == "optimal", result.objective, finite(result.bound), result.method)


def attach(trained: Any, host: Host) -> None:
    host.model.predictor = Predictor(trained, [row.inputs for row in host.rows], [row.outputs for row in host.rows])
