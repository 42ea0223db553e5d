"""The assortment in which each item's price is a decision too."""

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.assortment.learning import Networks
from emlopt.models.assortment.shelf import Shelf, shelf_of
from emlopt.solvers.arrays import Floats


def priced_model(
    networks: Networks,
    features: Floats,
    price_column: int,
    bounds: tuple[Floats, Floats],
    min_satisfaction: float,
    shelf: Shelf | None = None,
) -> pyo.ConcreteModel:
    """By position: the Vars `offer`, `price`, `revenue` and `satisfaction`. Each price has its `bounds`."""
    m, items, shelf = pyo.ConcreteModel(), range(len(features)), shelf or shelf_of(len(features))
    m.offer = pyo.Var(items, domain=pyo.Binary, initialize=0)
    m.price = pyo.Var(items, bounds=dict(enumerate(map(tuple, np.transpose(bounds).tolist()))))
    m.price.set_values(dict(enumerate(features[:, price_column].clip(*bounds).tolist())))
    m.revenue, m.satisfaction = pyo.Var(items, initialize=0), pyo.Var(items, initialize=0)
    rows = [[*row[:price_column], m.price[i], *row[price_column + 1 :]] for i, row in enumerate(features.tolist())]
    m.learned_revenue = emlopt.NeuralNetwork(networks.revenue, rows, [m.revenue[i] for i in items])
    m.learned_satisfaction = emlopt.NeuralNetwork(networks.satisfaction, rows, [m.satisfaction[i] for i in items])
    m.satisfied = pyo.Constraint(
        expr=pyo.quicksum(m.offer[i] * (m.satisfaction[i] - min_satisfaction) for i in items) >= 0
    )
    m.limit = pyo.Constraint(shelf.names)
    for name, line, most in zip(shelf.names, shelf.use.toarray().tolist(), shelf.limits.tolist(), strict=True):
        if any(line):
            m.limit[name] = pyo.quicksum(use * m.offer[i] for i, use in enumerate(line) if use) <= most
    m.earnings = pyo.Objective(expr=pyo.quicksum(m.offer[i] * m.revenue[i] for i in items), sense=pyo.maximize)
    return m
