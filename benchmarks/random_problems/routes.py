"""A problem as a Pyomo model, and what each way of solving that claims."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from benchmarks.random_problems.problem import Choice, Embedding, Entry, Problem
from emlopt.solvers.arrays import Floats

GAP = 1e-6
FORMULATE = "formulate/highs"
# Every problem takes the first two, and one of the others.
SOLVES = ("auto/highs", "milp/highs", "auto/scip", "milp/gurobi", "milp/scip", "auto/gurobi")


@dataclass(frozen=True)
class Claim:
    """In terms of the problem's cost, which is minimised."""

    status: str
    bound: float
    cost: float | None = None
    # A table of one point.
    point: Floats | None = None
    method: str = ""
    # After `formulate`: the error bound of each output that has one.
    approximation: dict[int, float] | None = None


def routes_for(problem: Problem, seed: int) -> list[str]:
    routes = [*SOLVES[:2], SOLVES[2 + seed % 4]]
    # Pyomo's HiGHS takes no products.
    return routes if any(feature.startswith("product") for feature in problem.features) else [*routes, FORMULATE]


def _entry(entry: Entry, embedding: Embedding, variables: Any) -> Any:
    if isinstance(entry, Choice):
        return {
            label: variables[number] for label, number in zip(embedding.learner.labels, entry.binaries, strict=True)
        }
    return entry if isinstance(entry, str) else entry.of(variables)


def _add_predictor(block: Any, embedding: Embedding, variables: Any) -> None:
    rows: list[Any] = [[_entry(entry, embedding, variables) for entry in row] for row in embedding.rows]
    if names := embedding.learner.column_names:
        rows = [dict(zip(names, row, strict=True)) for row in rows]
    outputs = [[variables[number] for number in row] for row in embedding.outputs]
    data = embedding.data if embedding.within else None
    block.predictor = emlopt.Predictor(embedding.learner.model, rows, outputs, within=embedding.within, data=data)
    if embedding.classes:
        block.predictor.require_class(embedding.classes)


def pyomo_model(problem: Problem) -> Any:
    m = pyo.ConcreteModel()
    m.v = pyo.Var(range(len(problem.variables)))
    m.limits = pyo.ConstraintList()
    for number in problem.decisions:
        variable = problem.variables[number]
        if variable.integer:
            m.v[number].domain = pyo.Binary if (variable.lower, variable.upper) == (0, 1) else pyo.Integers
        if variable.role == "fixed":
            m.v[number].fix(variable.lower)
        elif variable.role == "constrained":
            m.limits.add(m.v[number] >= variable.lower)
            m.limits.add(m.v[number] <= variable.upper)
        else:
            m.v[number].bounds = variable.lower, variable.upper
    m.learned = pyo.Block(range(len(problem.embeddings)))
    for block, embedding in zip(m.learned.values(), problem.embeddings, strict=True):
        _add_predictor(block, embedding, m.v)
    for constraint in problem.constraints:
        if not constraint.implicit:
            m.limits.add((0.0 if constraint.equality else None, constraint.body.of(m.v), 0.0))
    sense = pyo.maximize if problem.maximise else pyo.minimize
    m.objective = pyo.Objective(expr=(problem.cost * _sign(problem)).of(m.v), sense=sense)
    return m


def _sign(problem: Problem) -> float:
    return -1.0 if problem.maximise else 1.0


def _loaded_point(problem: Problem, m: Any) -> Floats:
    """A decision that nothing depends on may be left with no value, and then any will do."""
    point = np.array([[np.nan if variable.value is None else variable.value for variable in m.v.values()]], dtype=float)
    unused = [number for number in problem.decisions if np.isnan(point[0, number])]
    point[:, unused] = problem.planted[:, unused]
    return point


def take_route(problem: Problem, route: str, time_limit: float) -> Claim:
    m = pyomo_model(problem)
    if route == FORMULATE:
        return _formulate_and_solve(problem, m, time_limit)
    method: Any
    method, solver = route.split("/")
    result = emlopt.solve(m, solver, time_limit, GAP, method=method)
    sign = _sign(problem)
    if result.objective is None:
        return Claim(str(result.status), sign * result.bound, method=result.method)
    point = _loaded_point(problem, m)
    return Claim(str(result.status), sign * result.bound, sign * result.objective, point, result.method)


def _formulate_and_solve(problem: Problem, m: Any, time_limit: float) -> Claim:
    emlopt.formulate(m)
    approximation = {}
    for block, embedding in zip(m.learned.values(), problem.embeddings, strict=True):
        for (row, output), error in getattr(block.predictor.encoding, "error_bound", {}).items():
            # Past the outputs come a classifier's scores.
            for number in embedding.outputs[row][output : output + 1]:
                approximation[number] = float(pyo.value(error))
    options = {"mip_rel_gap": GAP, "time_limit": time_limit}
    outcome = pyo.SolverFactory("highs").solve(m, load_solutions=False, options=options)
    ending = outcome.solver.termination_condition
    if ending != pyo.TerminationCondition.optimal:
        undecided = ending == pyo.TerminationCondition.infeasibleOrUnbounded
        status = ("unbounded" if problem.ray and not problem.infeasible else "infeasible") if undecided else str(ending)
        return Claim(status, math.inf if status == "infeasible" else -math.inf, approximation=approximation)
    m.solutions.load_from(outcome)
    cost = _sign(problem) * pyo.value(m.objective)
    bound = cost - GAP * abs(cost)
    return Claim("optimal", bound, cost, _loaded_point(problem, m), approximation=approximation)
