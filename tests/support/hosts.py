"""Small networks and host models that several test files share."""

from itertools import pairwise

import numpy as np
import pyomo.environ as pyo
from sklearn.neural_network import MLPRegressor

import emlopt

SOLVERS = ["highs", "gurobi", "scip"]


def random_mlp(sizes, seed=0, activation="relu"):
    """A fitted-looking MLPRegressor with random weights."""
    rng = np.random.default_rng(seed)
    net = MLPRegressor(hidden_layer_sizes=sizes[1:-1], activation=activation)
    net.coefs_ = [rng.normal(size=(a, b)) * (2 / a) ** 0.5 for a, b in pairwise(sizes)]
    net.intercepts_ = [rng.normal(size=b) * 0.5 for b in sizes[1:]]
    net.n_layers_, net.n_outputs_, net.n_features_in_ = len(sizes), sizes[-1], sizes[0]
    net.out_activation_ = "identity"
    return net


def box_model(net, count, low=-1.0, high=1.0, sense=pyo.maximize):
    """Optimise the first output over a box."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(count), bounds=(low, high))
    m.net = emlopt.Predictor(net, m.x)
    m.goal = pyo.Objective(expr=m.net.output[0], sense=sense)
    return m


def values(variables):
    return np.array([pyo.value(variable) for variable in variables.values()])


def grid(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def assert_feasible(m, tolerance=2e-6):
    """Pyomo's own evaluation of the user's constraints, bounds and domains."""
    for constraint in m.component_data_objects(pyo.Constraint, active=True):
        assert constraint.slack() >= -tolerance, constraint.name
    for variable in m.component_data_objects(pyo.Var):
        if variable.value is not None:
            assert variable.lb is None or variable.value >= variable.lb - tolerance, variable.name
            assert variable.ub is None or variable.value <= variable.ub + tolerance, variable.name
            assert not variable.is_integer() or abs(variable.value - round(variable.value)) <= tolerance


def solve_plainly(m, solver="highs"):
    """The optimum by an ordinary Pyomo solver, or None if the model is infeasible."""
    options = {
        "highs": {"mip_rel_gap": 1e-9, "mip_abs_gap": 1e-12},
        "gurobi_direct": {"MIPGap": 1e-9},
        "scip_direct": {},
    }[solver]
    outcome = pyo.SolverFactory(solver).solve(m, load_solutions=False, options=options)
    if not pyo.check_optimal_termination(outcome):
        assert "nfeasible" in str(outcome.solver.termination_condition)
        return None
    m.solutions.load_from(outcome)
    return pyo.value(next(m.component_data_objects(pyo.Objective, active=True)))


def textbook_big_m(block, net, inputs, big=60.0):
    """An encoding that shares nothing with emlopt's. Returns the output expressions."""
    block.y, block.z, block.rows = pyo.VarList(), pyo.VarList(domain=pyo.Binary), pyo.ConstraintList()
    layer = list(inputs)
    for depth, (weights, biases) in enumerate(zip(net.coefs_, net.intercepts_, strict=True), 1):
        layer = [
            sum(float(w) * v for w, v in zip(column, layer, strict=True)) + float(bias)
            for column, bias in zip(weights.T, biases, strict=True)
        ]
        for i, argument in enumerate(layer if depth < len(net.coefs_) else ()):
            y, z = block.y.add(), block.z.add()
            y.bounds = 0, big
            for relation in (y >= argument, y <= argument + big * (1 - z), y <= big * z):
                block.rows.add(relation)
            layer[i] = y
    return layer
