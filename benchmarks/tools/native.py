"""What gurobi-machinelearning and PySCIPOpt-ML share: the Pyomo host in their solver's own objects."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.repn import generate_standard_repn

from benchmarks.harness.instance import Host
from benchmarks.training import image_shape

# Both offer a margin at each split. Without one, two trees may take opposite sides of the same threshold.
SPLIT_MARGIN = 1e-5


class Translation:
    """Writes a host's variables and constraints, and keeps what the peer needs to add its rows and objective.

    Attributes:
        inputs, outputs: A row of variables for each row of the host. A constant is a variable with equal bounds.
        seconds: How long this took. A user of the peer would never have had a Pyomo model, so it is not counted.
    """

    def __init__(self, host: Host, add_variable: Callable[..., Any], add_constraint: Callable[[Any], Any]) -> None:
        started = time.perf_counter()
        self._twins = ComponentMap()
        for variable in host.model.component_data_objects(pyo.Var):
            lower, upper = variable.bounds
            self._twins[variable] = add_variable(
                lb=-math.inf if lower is None else lower, ub=math.inf if upper is None else upper
            )
        for constraint in host.model.component_data_objects(pyo.Constraint):
            if constraint.lb is not None:
                add_constraint(self._expression(constraint.body) >= constraint.lb)
            if constraint.ub is not None:
                add_constraint(self._expression(constraint.body) <= constraint.ub)

        def twin(entry: Any) -> Any:
            return add_variable(lb=entry, ub=entry) if isinstance(entry, float) else self._twins[entry]

        self.inputs = [[twin(entry) for entry in row.inputs] for row in host.rows]
        self.outputs = [[twin(entry) for entry in row.outputs] for row in host.rows]
        self.objective = self._expression(host.model.objective.expr)
        self.maximise = host.model.objective.sense == pyo.maximize
        self.seconds = time.perf_counter() - started

    def load(self, value_of: Callable[[Any], float]) -> None:
        for variable, twin in self._twins.items():
            variable.set_value(value_of(twin), skip_validation=True)

    def _expression(self, expression: Any) -> Any:
        terms, twins = generate_standard_repn(expression), self._twins
        linear = zip(terms.linear_coefs, terms.linear_vars, strict=True)
        products = zip(terms.quadratic_coefs, terms.quadratic_vars, strict=True)
        return (
            terms.constant
            + sum(weight * twins[variable] for weight, variable in linear)
            + sum(weight * twins[left] * twins[right] for weight, (left, right) in products)
        )


def is_network(trained: Any) -> bool:
    return not hasattr(trained, "n_estimators")


def without_convolutions(trained: Any, inputs: int) -> Any:
    """Neither peer reads a convolution, so each becomes the linear layer that computes the same."""
    if hasattr(trained, "predict"):
        return trained
    import torch
    from torch import nn

    layers, shape = [], image_shape(inputs)
    for layer in trained:
        if isinstance(layer, nn.Conv2d):
            responses = layer(torch.eye(np.prod(shape)).reshape(-1, *shape)).detach()
            shape, weight = responses.shape[1:], responses.flatten(1).T
            linear = nn.Linear(weight.shape[1], weight.shape[0])
            linear.load_state_dict({"weight": weight, "bias": torch.zeros(len(weight))})
            layers.append(linear)
        elif not isinstance(layer, nn.Flatten):
            layers.append(layer)
    return nn.Sequential(*layers)
