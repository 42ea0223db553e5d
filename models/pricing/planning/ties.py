"""Which products' prices hang together: through rivalry, or through a constraint of the rules or of the user."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_variables
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import emlopt
from emlopt.models.pricing.market import Market
from emlopt.solvers.arrays import Bools, Floats

TOLERANCE = 1e-6


class Ties:
    """The shared supply is no tie here, since it would make one group of all. It counts by its shadow price.

    Attributes:
        group: For each product, a number from 0.
        is_constrained: For each product, whether any constraint, the supply included, reaches its group.
    """

    def __init__(self, m: pyo.ConcreteModel, market: Market) -> None:
        self._model, self._market, count = m, market, len(market.history.products)
        own = [m.allowed, m.component("supply"), m.component("rationed")]
        constraints = [
            constraint
            for constraint in m.component_data_objects(pyo.Constraint, active=True)
            if not any(constraint.parent_component() is component for component in own)
            and not isinstance(constraint.parent_block(), emlopt.Predictor)
        ]
        # The nodes are the products, and then the user's own Vars.
        node = {
            id(var[o]): p for var in (m.price, m.demand, m.short) for o, p in zip(m.offers, market.product, strict=True)
        }
        links = [(product, rival) for product, rivals in enumerate(market.rivals) for rival in rivals]
        anchored: list[tuple[Any, int]] = []
        for constraint in constraints:
            if nodes := [node.setdefault(id(var), len(node)) for var in identify_variables(constraint.body)]:
                links += [(nodes[0], other) for other in nodes]
                anchored.append((constraint, nodes[0]))
        ends = np.array(links, dtype=np.int64).reshape(-1, 2).T
        component = connected_components(coo_array((np.ones(len(links)), ends), (len(node),) * 2), directed=False)[1]
        self.group = np.unique(component[:count], return_inverse=True)[1]
        group_of = dict(zip(component[:count].tolist(), self.group.tolist(), strict=True))
        self._constraints = [(own, group_of[component[at]]) for own, at in anchored if component[at] in group_of]
        self.has_supply = m.component("supply") is not None and m.supply.active
        self.is_constrained = np.isin(self.group, [group for _, group in self._constraints]) | self.has_supply

    def broken(self, prices: Floats) -> Bools:
        """For each group, whether these prices break one of its constraints. The model's values stay as they are."""
        m, broken = self._model, np.zeros(self.group.max() + 1, dtype=bool)
        if not self._constraints:
            return broken
        variables = [*m.price.values(), *m.demand.values()]
        before, demand = [var.value for var in variables], self._market.response(np.arange(len(prices)), prices, prices)
        _assign(variables, [*prices.tolist(), *demand.tolist()])
        for constraint, group in self._constraints:
            value = pyo.value(constraint.body, exception=False)
            slack = TOLERANCE * max(abs(value or 0), 1)
            low, high = (
                (-np.inf if constraint.lb is None else constraint.lb),
                (np.inf if constraint.ub is None else constraint.ub),
            )
            broken[group] |= value is None or not low - slack <= value <= high + slack
        _assign(variables, before)
        return broken


def _assign(variables: list[Any], values: list[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.set_value(value, skip_validation=True)
