"""OMLT at its best fair setting.

The weights go straight into a `NetworkDefinition`, which spares OMLT an ONNX export. Each row has its own
input bounds, and a constant is an input whose bounds are equal. Trees go through the stock ONNX converter.
"""

import logging
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo
from highspy import Highs
from omlt import OmltBlock
from omlt.gbt import GBTBigMFormulation, GradientBoostedTreeModel
from omlt.neuralnet import NetworkDefinition, ReluBigMFormulation
from omlt.neuralnet.layer import ConvLayer2D, DenseLayer, IndexMapper, InputLayer
from onnxmltools import convert_lightgbm, convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.contrib.solver.common.results import TerminationCondition
from skl2onnx import to_onnx

from benchmarks.harness.instance import Host
from benchmarks.tools import GAP, Budget, Claim, finite
from benchmarks.tools.native import is_network
from benchmarks.training import image_shape

INTERFACES = {"highs": "highs", "scip": "scip_direct"}

# OMLT starts each input at 0, and Pyomo would spend time on a warning for each that is out of bounds.
logging.getLogger("pyomo.core").setLevel(logging.ERROR)


def solve(trained: Any, host: Host, budget: Budget, solver: str) -> Claim:
    started = time.perf_counter()
    attach(trained, host)
    # HiGHS fails a run that asks for other threads than an earlier one in the process.
    Highs.resetGlobalScheduler(True)
    results = SolverFactory(INTERFACES[solver]).solve(
        host.model,
        time_limit=budget.left_since(started),
        rel_gap=GAP,
        threads=budget.threads,
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
    )
    objective, bound = results.incumbent_objective, results.objective_bound
    if objective is not None:
        results.solution_loader.load_vars()
    proven = results.termination_condition == TerminationCondition.convergenceCriteriaSatisfied
    return Claim(proven, objective, finite(bound))


def attach(trained: Any, host: Host) -> None:
    m = host.model
    m.predictors = OmltBlock(range(len(host.rows)))
    m.links = pyo.ConstraintList()
    for block, row in zip(m.predictors.values(), host.rows, strict=True):
        bounds = [(entry, entry) if isinstance(entry, float) else entry.bounds for entry in row.inputs]
        block.build_formulation(_network(trained, bounds) if is_network(trained) else _trees(trained, bounds))
        for inner, outer in zip(
            [*block.inputs.values(), *block.outputs.values()], row.inputs + row.outputs, strict=True
        ):
            m.links.add(inner == outer)


def _trees(trained: Any, bounds: list[Any]) -> Any:
    library = type(trained).__module__.partition(".")[0]
    if library == "sklearn":
        exported = to_onnx(trained, np.zeros((1, len(bounds)), np.float32))
    else:
        convert = {"lightgbm": convert_lightgbm, "xgboost": convert_xgboost}[library]
        exported = convert(trained, initial_types=[("x", FloatTensorType([None, len(bounds)]))])
    # OMLT would skip XGBoost's `<` splits and solve a model with no splits. Its rows do not tell `<` from `<=`.
    modes = next(field for field in exported.graph.node[0].attribute if field.name == "nodes_modes")
    modes.strings[:] = [b"BRANCH_LEQ" if mode == b"BRANCH_LT" else mode for mode in modes.strings]
    return GBTBigMFormulation(GradientBoostedTreeModel(exported, scaled_input_bounds=dict(enumerate(bounds))))


def _network(trained: Any, bounds: list[Any]) -> Any:
    is_dense = hasattr(trained, "coefs_")
    previous = InputLayer([len(bounds)] if is_dense else list(image_shape(len(bounds))))
    indexes = range(len(bounds)) if is_dense else previous.output_indexes
    network = NetworkDefinition(scaled_input_bounds=dict(zip(indexes, bounds, strict=True)))
    network.add_layer(previous)
    for layer in _dense(trained.coefs_, trained.intercepts_) if is_dense else _convolutional(trained, previous):
        network.add_layer(layer)
        network.add_edge(previous, layer)
        previous = layer
    return ReluBigMFormulation(network)


def _dense(matrices: list[Any], biases: list[Any], mapper: Any = None) -> Iterator[Any]:
    for weights, bias in zip(matrices, biases, strict=True):
        activation = "linear" if weights is matrices[-1] else "relu"
        yield DenseLayer([len(weights)], [len(bias)], weights, bias, activation=activation, input_index_mapper=mapper)
        mapper = None


def _convolutional(trained: Any, first: Any) -> Iterator[Any]:
    from torch import nn

    shape = first.output_size
    for layer in (layer for layer in trained if isinstance(layer, nn.Conv2d)):
        side = (shape[1] - layer.kernel_size[0]) // layer.stride[0] + 1
        before, shape = shape, [layer.out_channels, side, side]
        yield ConvLayer2D(before, shape, layer.stride, _array(layer.weight), activation="relu")
    linear = [layer for layer in trained if isinstance(layer, nn.Linear)]
    matrices, biases = [_array(layer.weight).T for layer in linear], [_array(layer.bias) for layer in linear]
    yield from _dense(matrices, biases, IndexMapper(shape, [math.prod(shape)]))


def _array(parameter: Any) -> Any:
    return parameter.detach().double().numpy()
