"""The tools under test. Each is one file with a `solve` function, and an entry in `TOOLS` per solver."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from benchmarks.instance import Host

GAP = 1e-4
SUBJECT = "emlopt"
TOOLS = {
    SUBJECT: ("with_emlopt", "highs"),
    "omlt-highs": ("with_omlt", "highs"),
    "omlt-scip": ("with_omlt", "scip"),
}


@dataclass(frozen=True)
class Budget:
    seconds: float = 60.0
    threads: int = 1


@dataclass(frozen=True)
class Claim:
    """What a tool says of its own run. With an objective, it has loaded the solution into the host."""

    proven: bool
    objective: float | None
    bound: float | None


Solve = Callable[[Any, Host, Budget], Claim]


def load_tool(name: str) -> Solve:
    """Import one tool only, so that no other adds to its time or memory."""
    module, solver = TOOLS[name]
    return partial(import_module(f"{__name__}.{module}").solve, solver=solver)
