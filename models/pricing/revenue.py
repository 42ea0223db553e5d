"""The decision model: the price at which price x learned sales is greatest."""

import pyomo.environ as pyo

import emlopt
from emlopt.models.pricing.demand import Demand


def revenue_model(demand: Demand) -> pyo.ConcreteModel:
    """A Pyomo model with the Vars `price` and `units` and the objective `revenue`, for `emlopt.solve`.

    The price stays within the range of the training data, since outside it the network only guesses.
    """
    seen = demand.training.price
    model = pyo.ConcreteModel()
    model.price = pyo.Var(bounds=(float(seen.min()), float(seen.max())))
    model.units = pyo.Var()
    model.demand = emlopt.NeuralNetwork(demand.network, inputs=model.price, outputs=model.units)
    model.revenue = pyo.Objective(expr=model.price * model.units, sense=pyo.maximize)
    return model
