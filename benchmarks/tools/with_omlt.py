"""OMLT at its best fair setting.

The weights go straight into a `NetworkDefinition`, which spares OMLT an ONNX export. Each row has its own
input bounds, and a constant is an input whose bounds are equal.
"""

import logging
import time
from typing import Any

import pyomo.environ as pyo
from highspy import Highs
from omlt import OmltBlock
from omlt.neuralnet import NetworkDefinition, ReluBigMFormulation
from omlt.neuralnet.layer import DenseLayer, InputLayer
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.contrib.solver.common.results import TerminationCondition

from benchmarks.instance import Host, Row
from benchmarks.tools import GAP, Budget, Claim

INTERFACES = {"highs": "highs", "scip": "scip_direct"}

# OMLT starts each input at 0, and Pyomo would spend time on a warning for each that is out of bounds.
logging.getLogger("pyomo.core").setLevel(logging.ERROR)


def solve(trained: Any, host: Host, budget: Budget, solver: str) -> Claim:
    deadline = time.perf_counter() + budget.seconds
    _attach(trained, host)
    # HiGHS fails a run that asks for other threads than an earlier one in the process.
    Highs.resetGlobalScheduler(True)
    results = SolverFactory(INTERFACES[solver]).solve(
        host.model,
        time_limit=max(deadline - time.perf_counter(), 0),
        rel_gap=GAP,
        threads=budget.threads,
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
    )
    objective, bound = results.incumbent_objective, results.objective_bound
    if objective is not None:
        results.solution_loader.load_vars()
    proven = results.termination_condition == TerminationCondition.convergenceCriteriaSatisfied
    # SCIP writes infinity as 1e20.
    return Claim(proven, objective, bound if bound is not None and abs(bound) < 1e20 else None)


def _attach(trained: Any, host: Host) -> None:
    m = host.model
    m.networks = OmltBlock(range(len(host.rows)))
    m.links = pyo.ConstraintList()
    for block, row in zip(m.networks.values(), host.rows, strict=True):
        block.build_formulation(ReluBigMFormulation(_definition(trained, row)))
        for inner, outer in zip(
            [*block.inputs.values(), *block.outputs.values()], row.inputs + row.outputs, strict=True
        ):
            m.links.add(inner == outer)


def _definition(trained: Any, row: Row) -> Any:
    bounds = [(entry, entry) if isinstance(entry, float) else entry.bounds for entry in row.inputs]
    network = NetworkDefinition(scaled_input_bounds=dict(enumerate(bounds)))
    previous = InputLayer([len(bounds)])
    network.add_layer(previous)
    for weights, biases in zip(trained.coefs_, trained.intercepts_, strict=True):
        activation = "linear" if weights is trained.coefs_[-1] else "relu"
        layer = DenseLayer(previous.output_size, [len(biases)], weights, biases, activation=activation)
        network.add_layer(layer)
        network.add_edge(previous, layer)
        previous = layer
    return network
