"""The tools under test. Each is one file with a `solve` function, and an entry in `TOOLS` per solver."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from benchmarks.harness.instance import Host

GAP = 1e-4
SUBJECT, ON_GUROBI, GUROBI_ML, SCIP_ML = "emlopt", "emlopt-gurobi", "gurobi-ml", "pyscipopt-ml"
OURS = (SUBJECT, ON_GUROBI)
TOOLS = {
    SUBJECT: ("with_emlopt", {"solver": "highs"}),
    "omlt-highs": ("with_omlt", {"solver": "highs"}),
    "omlt-scip": ("with_omlt", {"solver": "scip"}),
    ON_GUROBI: ("with_emlopt", {"solver": "gurobi"}),
    GUROBI_ML: ("with_gurobi_ml", {}),
    SCIP_ML: ("with_pyscipopt_ml", {}),
}
# An instance has one baseline, so OMLT's two solvers share a column of the report.
COLUMNS = {tool: "OMLT" if module == "with_omlt" else tool for tool, (module, _) in TOOLS.items()}


@dataclass(frozen=True)
class Budget:
    seconds: float = 60.0
    threads: int = 2

    def left_since(self, started: float) -> float:
        return max(started + self.seconds - time.perf_counter(), 0.0)


@dataclass(frozen=True)
class Claim:
    """What a tool says of its own run. With an objective, it has loaded the solution into the host."""

    proven: bool
    objective: float | None
    bound: float | None
    method: str = ""
    untimed_seconds: float = 0.0


Solve = Callable[[Any, Host, Budget], Claim]


def finite(bound: float | None) -> float | None:
    """SCIP writes infinity as 1e20."""
    return bound if bound is not None and abs(bound) < 1e20 else None


def load_tool(name: str) -> Solve:
    """Import one tool only, so that no other adds to its time or memory."""
    module, options = TOOLS[name]
    return partial(import_module(f"{__name__}.{module}").solve, **options)
