"""gurobi-machinelearning on Gurobi, with all rows in one call."""

import time
from typing import Any

import gurobipy as gp
from gurobi_ml import add_predictor_constr

from benchmarks.harness.instance import Host
from benchmarks.tools import GAP, Budget, Claim, finite
from benchmarks.tools.native import SPLIT_MARGIN, Translation, is_network, without_convolutions


def solve(trained: Any, host: Host, budget: Budget) -> Claim:
    started = time.perf_counter()
    with gp.Env(params={"OutputFlag": 0, "MIPGap": GAP, "Threads": budget.threads}) as env, gp.Model(env=env) as model:
        twin = Translation(host, model.addVar, model.addConstr)
        model.setObjective(twin.objective, gp.GRB.MAXIMIZE if twin.maximise else gp.GRB.MINIMIZE)
        model.update()
        options = {} if is_network(trained) else {"epsilon": SPLIT_MARGIN}
        inputs, outputs = gp.MVar.fromlist(twin.inputs), gp.MVar.fromlist(twin.outputs)
        add_predictor_constr(model, without_convolutions(trained, inputs.shape[1]), inputs, outputs, **options)
        model.Params.TimeLimit = budget.left_since(started + twin.seconds)
        model.optimize()
        if model.SolCount:
            twin.load(lambda variable: variable.X)
        objective, bound = model.ObjVal if model.SolCount else None, finite(getattr(model, "ObjBound", None))
        return Claim(model.Status == gp.GRB.OPTIMAL, objective, bound, untimed_seconds=twin.seconds)
