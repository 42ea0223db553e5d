"""Judge solutions by the trained model's own `predict`, and tools by each other's bounds."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo

from benchmarks.harness.instance import Host
from benchmarks.harness.record import Record
from benchmarks.tools import OURS, SCIP_ML
from benchmarks.training import predict

# Relative. Solvers' feasibility tolerances of 1e-6 grow on their way through a network.
TOLERANCE = 1e-5


def reevaluate(trained: Any, solved: Host, blank: Host) -> tuple[float, float]:
    """The true objective and worst relative violation of a solution, in a host that no tool has touched."""
    inputs = np.array([[pyo.value(entry) for entry in row.inputs] for row in solved.rows])
    predictions = predict(trained, inputs)
    variables = list(blank.model.component_data_objects(pyo.Var))
    for variable in variables:
        twin = solved.model.component(variable.parent_component().name)[variable.index()]
        variable.set_value(twin.value, skip_validation=True)
    for row, prediction in zip(blank.rows, predictions.tolist(), strict=True):
        for output, value in zip(row.outputs, prediction, strict=True):
            output.set_value(value, skip_validation=True)
    limited = [*variables, *blank.model.component_data_objects(pyo.Constraint)]
    return float(pyo.value(blank.model.objective)), max(_violation(item) for item in limited)


def _violation(limited: Any) -> float:
    value = float(pyo.value(limited))
    below = 0.0 if limited.lb is None else limited.lb - value
    above = 0.0 if limited.ub is None else value - limited.ub
    return max(below, above, 0.0) / max(1.0, abs(value))


class Finding(NamedTuple):
    text: str
    fails: bool


def untruths(record: Record) -> Iterator[str]:
    """How a solution departs from the trained model."""
    if record.violation > TOLERANCE:
        yield f"breaks a constraint by {record.violation:.1e} under the model's own prediction"
    if record.objective is None or record.claimed is None:
        return
    if abs(record.objective - record.claimed) > _slack(record.objective):
        yield f"claims {record.claimed:.8g} where the model predicts {record.objective:.8g}"


def disagreements(records: list[Record]) -> Iterator[Finding]:
    """Everything that is wrong with, or between, the runs of several tools. A peer's wrong answer fails nothing."""
    for record in records:
        who = f"{record.instance}: {record.tool}"
        if record.error:
            # A target would lose the instance in silence, but none refers to PySCIPOpt-ML.
            yield Finding(f"{who} failed: {record.error}", fails=record.tool != SCIP_ML)
        for untruth in untruths(record):
            yield Finding(f"{who} {untruth}", fails=record.tool in OURS)
    feasible = [record for record in records if record.objective is not None and record.violation <= TOLERANCE]
    for finder, prover in product(feasible, records):
        if finder.instance != prover.instance or prover.bound is None:
            continue
        if (finder.objective - prover.bound) * (1 if finder.maximise else -1) > _slack(finder.objective):
            found = f"{finder.instance}: {finder.tool} found {finder.objective:.8g}"
            yield Finding(f"{found}, which beats the bound {prover.bound:.8g} of {prover.tool}", prover.tool in OURS)


def _slack(objective: float) -> float:
    return TOLERANCE * max(1.0, abs(objective))
