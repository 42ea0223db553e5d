"""emlopt at its defaults."""

import math
import time
from typing import Any

from benchmarks.instance import Host
from benchmarks.tools import GAP, Budget, Claim
from emlopt import Predictor
from emlopt import solve as solve_host


def solve(trained: Any, host: Host, budget: Budget, solver: str) -> Claim:
    deadline = time.perf_counter() + budget.seconds
    host.model.predictor = Predictor(trained, [row.inputs for row in host.rows], [row.outputs for row in host.rows])
    seconds_left = max(deadline - time.perf_counter(), 0)
    result = solve_host(host.model, solver, seconds_left, GAP, threads=budget.threads)
    bound = result.bound if math.isfinite(result.bound) else None
    return Claim(result.status == "optimal", result.objective, bound)
