"""PySCIPOpt-ML on SCIP, with all rows in one call. SCIP's search has one thread."""

import time
from typing import Any

import numpy as np
from pyscipopt import Model
from pyscipopt.recipes.nonlinear import set_nonlinear_objective
from pyscipopt_ml import add_predictor_constr

from benchmarks.harness.instance import Host
from benchmarks.tools import GAP, Budget, Claim, finite
from benchmarks.tools.native import SPLIT_MARGIN, Translation, is_network, without_convolutions


def solve(trained: Any, host: Host, budget: Budget) -> Claim:
    started = time.perf_counter()
    model = Model()
    model.hideOutput()
    twin = Translation(host, model.addVar, model.addCons)
    set_objective = Model.setObjective if twin.objective.degree() <= 1 else set_nonlinear_objective
    set_objective(model, twin.objective, "maximize" if twin.maximise else "minimize")
    # For networks its default, SOS1, beats its big-M on the tuning set.
    options = {} if is_network(trained) else {"epsilon": SPLIT_MARGIN}
    inputs, outputs = np.array(twin.inputs, object), np.array(twin.outputs, object)
    add_predictor_constr(model, without_convolutions(trained, inputs.shape[1]), inputs, outputs, **options)
    model.setParams({"limits/gap": GAP, "limits/time": budget.left_since(started + twin.seconds)})
    model.optimize()
    if model.getNSols():
        twin.load(model.getVal)
    objective, proven = model.getObjVal() if model.getNSols() else None, model.getStatus() in ("optimal", "gaplimit")
    return Claim(proven, objective, finite(model.getDualbound()), untimed_seconds=twin.seconds)
