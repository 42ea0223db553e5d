"""The Pyomo model of a price plan."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.pricing.market import Market
from emlopt.models.pricing.planning.room import MOST_LEVELS, Room
from emlopt.models.pricing.planning.rules import Names, Rules, amount
from emlopt.solvers.arrays import Floats


def pricing_model(market: Market, rules: Rules, room: Room) -> pyo.ConcreteModel:
    """The Var `price`, and the Expressions `units`, `revenue` and `margin`, by offer. It maximises `earnings`.

    An offer is a product's name, or over a longer horizon that and the number of a period, from 1.
    """
    names, m = Names(market.history), pyo.ConcreteModel()
    m.products = pyo.Set(initialize=names.all)
    pairs = [(name, period + 1) for period in range(market.horizon) for name in names.all]
    offers: list[Any] = names.all if market.horizon == 1 else pairs
    m.offers = pyo.Set(initialize=offers)

    def by_offer(values: Floats) -> dict[Any, float]:
        return dict(zip(offers, values[market.product].tolist(), strict=True))

    lowest, highest, cost = by_offer(room.lower), by_offer(room.upper), by_offer(unit_costs(market, rules))
    m.price = pyo.Var(m.offers, bounds={offer: (lowest[offer], highest[offer]) for offer in offers})
    # Demand as a multiple of its level, and the units of it that are turned away for lack of supply.
    m.demand, m.short = pyo.Var(m.offers), pyo.Var(m.offers, domain=pyo.NonNegativeReals)
    m.short.fix(0)
    m.level, m.whole, m.allowed = pyo.VarList(domain=pyo.Binary), pyo.VarList(domain=pyo.Integers), pyo.ConstraintList()
    takings = _write_demand(m, market, rules, room)

    level = dict(zip(offers, market.level.tolist(), strict=True))
    m.units = pyo.Expression(m.offers, rule={o: level[o] * m.demand[o] - m.short[o] for o in offers})
    # On its own, a product turns customers away only at its highest price, since below it a rise would do better.
    m.refused_at = pyo.Expression(m.offers, rule=highest)
    m.revenue = pyo.Expression(m.offers, rule={o: level[o] * takings[o] - m.refused_at[o] * m.short[o] for o in offers})
    m.margin = pyo.Expression(m.offers, rule={o: m.revenue[o] - cost[o] * m.units[o] for o in offers})
    m.earnings = pyo.Objective(expr=pyo.quicksum(m.margin.values()), sense=pyo.maximize)

    limits = {
        names.all[product]: pyo.quicksum(m.units[offer] for offer in offers[product :: len(names.all)]) <= limit
        for product, limit in enumerate(names.each(rules.product_supply, "product_supply").tolist())
        if not math.isnan(limit)
    }
    m.product_supply = pyo.Constraint(list(limits), rule=limits)
    if rules.supply is not None:
        m.supply = pyo.Constraint(expr=pyo.quicksum(m.units.values()) <= amount(rules.supply, "supply"))
    m.order = pyo.ConstraintList()
    for group in names.groups(rules.order, "order"):
        for cheaper, dearer in pairwise(group):
            for first in range(0, len(offers), len(names.all)):
                m.order.add(m.price[offers[first + cheaper]] - m.price[offers[first + dearer]] <= 0)
    return m


def unit_costs(market: Market, rules: Rules) -> Floats:
    """For each product, and 0 with no costs."""
    names = Names(market.history)
    cost = names.each(rules.cost, "cost", 0.0 if rules.cost is None else math.nan)
    for product in np.flatnonzero(np.isnan(cost)).tolist():
        raise emlopt.InputError(f"The product {names.all[product]!r} has no cost, and others do. Give one for each.")
    return cost


def allow_rationing(m: pyo.ConcreteModel) -> None:
    """Let demand exceed the supply, for when no allowed prices can bring it down that far."""
    m.rationed = pyo.ConstraintList()
    for offer in m.offers:
        if m.component("supply") is not None or (offer[0] if m.offers.dimen > 1 else offer) in m.product_supply:
            m.short[offer].unfix()
            m.rationed.add(m.units[offer] >= 0)


def ration_at_any_price(m: pyo.ConcreteModel) -> None:
    """For products that are tied to others, and so may sell out below their highest price. It adds a product each."""
    for offer in m.offers:
        m.refused_at[offer] = m.price[offer]


def _write_demand(m: pyo.ConcreteModel, market: Market, rules: Rules, room: Room) -> dict[Any, Any]:
    """Tie each offer's demand to the prices, and return price x demand."""
    offers, products = list(m.offers), market.product.tolist()
    levels = {offer: room.levels[product] for offer, product in enumerate(products) if product in room.levels}
    chosen = {offer: [m.level.add() for _ in own] for offer, own in levels.items()}
    prices = [_price(m, m.price[key], rules, room, products[o], chosen.get(o)) for o, key in enumerate(offers)]
    takings = {key: price * m.demand[key] for key, price in zip(offers, prices, strict=True)}
    # With few allowed prices and no rivals, demand is a table of the model's predictions.
    tabled = [o for o, own in levels.items() if not market.rivals[products[o]] and len(own) <= 2 * MOST_LEVELS]
    if tabled:
        lengths = [len(levels[offer]) for offer in tabled]
        tried = np.concatenate([levels[offer] for offer in tabled])
        demands = market.response(np.repeat(tabled, lengths), tried, market.current_price)
        for offer, demand in zip(tabled, np.split(demands, np.cumsum(lengths)[:-1]), strict=True):
            m.allowed.add(m.demand[offers[offer]] == _chosen_value(demand, chosen[offer]))
            takings[offers[offer]] = _chosen_value(demand * levels[offer], chosen[offer])
    if others := sorted(set(range(len(offers))) - set(tabled)):
        outputs = [m.demand[offers[offer]] for offer in others]
        m.learned = emlopt.Predictor(market.learned.model, market.inputs(others, prices), outputs)
    return takings


def _price(m: pyo.ConcreteModel, price: Any, rules: Rules, room: Room, product: int, chosen: list[Any] | None) -> Any:
    """The price in the terms that show the solver which values it can take."""
    if product in room.kept:
        price.fix(float(room.lower[product]))
    elif chosen:
        m.allowed.add(pyo.quicksum(chosen) == 1)
        m.allowed.add(price == _chosen_value(room.levels[product], chosen))
    elif len(rules.endings) == 1:
        m.allowed.add(price == (stepped := m.whole.add() + float(rules.endings[0])))
        return stepped
    elif len(rules.endings):
        ending = [m.level.add() for _ in rules.endings]
        m.allowed.add(pyo.quicksum(ending) == 1)
        m.allowed.add(price == m.whole.add() + _chosen_value(rules.endings, ending))
    return price


def _chosen_value(values: Any, binaries: list[Any]) -> Any:
    return pyo.quicksum(float(value) * binary for value, binary in zip(values, binaries, strict=True))
