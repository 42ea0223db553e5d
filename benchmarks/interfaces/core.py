"""The functions of `emlopt`, `emlopt.plots` and `emlopt.solvers`."""

from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from sklearn.ensemble import GradientBoostingRegressor

import emlopt
from benchmarks.interfaces import inputs
from benchmarks.interfaces.case import case
from emlopt import plots
from emlopt.solvers import blackbox, pomdp


def demand(seed: int) -> Any:
    x = np.random.default_rng(seed).uniform(0, 1, (400, 2))
    return emlopt.fit_network(x, (1 + x[:, 1]) * np.exp(-2 * x[:, 0]), (16, 16), penalty=0.01, seed=seed)


def catalogue(model: Any, rows: int, seed: int, **trust: Any) -> Any:
    m, context = pyo.ConcreteModel(), np.random.default_rng(seed).uniform(0.1, 0.9, rows).tolist()
    m.price = pyo.Var(range(rows), bounds=(0, 1))
    m.sales = emlopt.Predictor(model, [[m.price[i], own] for i, own in enumerate(context)], **trust)
    m.volume = pyo.Expression(expr=pyo.quicksum(m.sales.output.values()))
    m.supply = pyo.Constraint(expr=m.volume <= 0.45 * rows)
    m.revenue = pyo.Objective(expr=pyo.quicksum(m.price[i] * m.sales.output[i] for i in m.price), sense=pyo.maximize)
    return m


def one_row(model: Any) -> Any:
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(model.n_features_in_), bounds=(-1, 1), initialize=0)
    m.net = emlopt.Predictor(model, m.x)
    m.goal = pyo.Objective(expr=m.net.output)
    return m


@case("fit_network", 3000, "rows of 8 inputs")
def _fit(size: int, seed: int) -> Any:
    x = np.random.default_rng(seed).normal(size=(size, 8))
    return partial(emlopt.fit_network, x, np.sin(x).sum(axis=1))


@case("Predictor", 1000, "rows, 2x16 network")
def _declare(size: int, seed: int) -> Any:
    return partial(catalogue, demand(seed), size, seed)


@case("Predictor", 100, "rows, within the hull of 2,000 points")
def _within(size: int, seed: int) -> Any:
    return partial(catalogue, demand(seed), size, seed, within=np.random.default_rng(seed).random((2000, 2)))


@case("solve", 300, "prices under one supply")
def _solve(size: int, seed: int) -> Any:
    return partial(emlopt.solve, catalogue(demand(seed), size, seed))


@case("solve", 30, "rows of a price and a category, 50 trees")
def _solve_labelled(size: int, seed: int) -> Any:
    random = np.random.default_rng(seed)
    x = np.hstack([random.random((1000, 2)), np.eye(3)[random.integers(3, size=1000)]])
    y = (1 + x[:, 1] + x[:, 2:] @ [0, 0.3, 0.5]) * np.exp(-2 * x[:, 0])
    trees, m = GradientBoostingRegressor(n_estimators=50, random_state=seed).fit(x, y), pyo.ConcreteModel()
    m.price, m.offer = pyo.Var(range(size), bounds=(0, 1)), pyo.Var(range(size), range(3), domain=pyo.Binary)
    m.one = pyo.Constraint(range(size), rule=lambda m, i: sum(m.offer[i, :]) == 1)
    m.sales = emlopt.Predictor(trees, [[m.price[i], random.random(), *m.offer[i, :]] for i in m.price])
    m.budget = pyo.Constraint(expr=pyo.quicksum(k * m.offer[i, k] for i, k in m.offer) <= 0.7 * size)
    m.supply = pyo.Constraint(expr=pyo.quicksum(m.sales.output.values()) <= 0.6 * size)
    m.revenue = pyo.Objective(expr=pyo.quicksum(m.price[i] * m.sales.output[i] for i in m.price), sense=pyo.maximize)
    return partial(emlopt.solve, m, time_limit=60)


@case("Ensemble, solve", 3, "members, the worst of them")
def _ensemble(size: int, seed: int) -> Any:
    members = [demand(seed + member) for member in range(size)]
    return lambda: emlopt.solve(catalogue(emlopt.Ensemble(members, "min"), 5, seed), time_limit=60)


@case("formulate", 30, "rows, 2x16 network")
def _formulate(size: int, seed: int) -> Any:
    return partial(emlopt.formulate, catalogue(demand(seed), size, seed))


@case("check", 300, "rows, 2x16 network")
def _check(size: int, seed: int) -> Any:
    emlopt.solve(m := catalogue(demand(seed), size, seed))
    return partial(emlopt.check, m)


@case("inspect, plots.plot_graph", 30, "neurons in each of 3 layers")
def _inspect(size: int, seed: int) -> Any:
    model = inputs.network([8, size, size, size, 1], seed)
    return lambda: plots.plot_graph(emlopt.inspect(model, (-1, 1))).save("graph.png")


@case("neuron_bounds", 30, "neurons in each of 3 layers")
def _bounds(size: int, seed: int) -> Any:
    m = one_row(inputs.network([8, size, size, size, 1], seed))
    return lambda: emlopt.neuron_bounds(m.net)


@case("to_onnx", 100, "neurons in each of 3 layers")
def _export(size: int, seed: int) -> Any:
    return partial(emlopt.to_onnx, inputs.network([8, size, size, size, 1], seed), 8)


@case("pareto", 5, "points, 10 prices")
def _pareto(size: int, seed: int) -> Any:
    m = catalogue(demand(seed), 10, seed)
    m.reach = pyo.Objective(expr=m.volume, sense=pyo.maximize)
    m.supply.deactivate()
    return partial(emlopt.pareto, m, m.revenue, m.reach, size)


@case("refine", 15, "calls, 3 inputs")
def _refine(size: int, seed: int) -> Any:
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(range(3), bounds=(-2, 2)), pyo.Var()
    m.goal = pyo.Objective(expr=m.y)
    return partial(emlopt.refine, lambda x: (x**2 + np.sin(3 * x)).sum(), m, m.x, m.y, size, seed=seed)


@case("solve_many", 20, "models of 20 prices")
def _many(size: int, seed: int) -> Any:
    return partial(emlopt.solve_many, range(seed, seed + size), partial(catalogue, demand(seed), 20))


@case("plots.plot_neurons", 6, "neurons in each of 3 layers")
def _neurons(size: int, seed: int) -> Any:
    m = one_row(inputs.network([8, size, size, size, 1], seed))
    return lambda: plots.plot_neurons(m.net).save("neurons.png")


@case("plots.plot_slice", 300, "rows")
def _slice(size: int, seed: int) -> Any:
    emlopt.solve(m := catalogue(demand(seed), size, seed))
    return lambda: plots.plot_slice(m.sales).save("slice.png")


@case("plots.plot_history, plots.draw_history", 1, "solve")
def _history(size: int, seed: int) -> Any:
    results = {str(own): emlopt.solve(catalogue(demand(seed), 50, own)) for own in range(size)}
    return lambda: plots.plot_history(results).save("history.png")


@case("plots.plot_relaxation", 1, "big M")
def _relaxation(size: int, seed: int) -> Any:
    return lambda: plots.plot_relaxation(-1, 3, range(5, 5 + size)).save("relaxation.png")


@case("plots.new_figure, plots.draw_samples, plots.literal", 10_000, "values in each of 6 samples")
def _samples(size: int, seed: int) -> Any:
    samples = dict(zip("abcdef", np.random.default_rng(seed).normal(size=(6, size)), strict=True))

    def draw() -> None:
        figure, (axes,) = plots.new_figure(title="Samples")
        plots.draw_samples(axes, samples, "value")
        figure.save("samples.png")

    return draw


@case("solvers.blackbox.minimise", 1000, "calls, 10 inputs")
def _minimise(size: int, seed: int) -> Any:
    return partial(blackbox.minimise, lambda x: (x**2 + np.sin(9 * x)).sum(), [-2] * 10, [2] * 10, size, seed=seed)


@case("solvers.pomdp.read_pomdp, solvers.pomdp.read_cassandra", 200, "states")
def _read_pomdp(size: int, seed: int) -> Any:
    return partial(pomdp.read_pomdp, inputs.corridor(size, seed))


@case("solvers.pomdp.read_spudd", 9, "variables")
def _read_spudd(size: int, seed: int) -> Any:
    return partial(pomdp.read_spudd, inputs.machines(size))


@case("solvers.pomdp.solve", 200, "states, 1 s of backups")
def _solve_pomdp(size: int, seed: int) -> Any:
    return partial(pomdp.solve, pomdp.read_pomdp(inputs.corridor(size, seed)), 1.0)
