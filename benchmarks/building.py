"""The time to write 500 trees of depth 6 into a Pyomo model, from the trained object. Nothing is solved."""

import gc
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pyomo.environ as pyo

from benchmarks.families.single_row import boosted_trees, generated
from benchmarks.harness.instance import VARIANTS, Host, Instance
from benchmarks.harness.report import table
from benchmarks.tools import with_emlopt, with_omlt
from emlopt import formulate

INPUTS = 8


def _formulate(trained: Any, host: Host) -> None:
    with_emlopt.attach(trained, host)
    formulate(host.model)


def _timed(attach: Callable[[Any, Host], None], instance: Instance) -> tuple[float, list[str]]:
    host = instance.make_host()
    gc.collect()
    started = time.perf_counter()
    attach(instance.trained, host)
    seconds = time.perf_counter() - started
    counts = [
        sum(1 for _ in host.model.component_data_objects(kind, active=True)) for kind in (pyo.Var, pyo.Constraint)
    ]
    return seconds, [f"{seconds:.2f}", *map(str, counts)]


def main() -> None:
    small, large = (
        generated(partial(boosted_trees, count, 6), INPUTS, VARIANTS["report"], budget=False) for count in (2, 500)
    )
    seconds, lines = {}, []
    for tool, attach in {"emlopt": _formulate, "OMLT": with_omlt.attach}.items():
        # The small model pays for the tool's lazy imports.
        _timed(attach, small)
        seconds[tool], cells = _timed(attach, large)
        lines.append([tool, *cells])
    print(large.description, table(["Tool", "Time (s)", "Variables", "Constraints"], lines), sep="\n\n")
    print(f"\nemlopt builds {seconds['OMLT'] / seconds['emlopt']:.1f}x as fast.")


if __name__ == "__main__":
    main()
