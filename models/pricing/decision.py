"""The Pyomo model of a price plan."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.pricing.market import Market
from emlopt.models.pricing.rules import Names, Room, Rules, amount, room_for

# With at most this many allowed prices, and no rivals, a product's demand is a table of the model's predictions.
MOST_LEVELS = 250


def pricing_model(market: Market, rules: Rules) -> tuple[pyo.ConcreteModel, Room]:
    """By product: the Var `price`, and the Expressions `units`, `revenue` and `margin`. It maximises `earnings`."""
    names, room = Names(market.history), room_for(market.history, rules, MOST_LEVELS)
    cost, supply = (
        names.each(rules.cost, "cost", 0.0 if rules.cost is None else math.nan),
        names.each(rules.product_supply, "product_supply"),
    )
    for product in np.flatnonzero(np.isnan(cost)).tolist():
        raise emlopt.InputError(f"The product {names.all[product]!r} has no cost, and others do. Give one for each.")
    m = pyo.ConcreteModel()
    m.products = pyo.Set(initialize=names.all)
    m.price = pyo.Var(
        m.products, bounds=dict(zip(names.all, zip(room.lower.tolist(), room.upper.tolist(), strict=True), strict=True))
    )
    # Demand as a multiple of the product's mean, and the units of it that are turned away for lack of supply.
    m.demand, m.short = pyo.Var(m.products), pyo.Var(m.products, domain=pyo.NonNegativeReals)
    m.short.fix(0)
    m.level, m.whole, m.allowed = pyo.VarList(domain=pyo.Binary), pyo.VarList(domain=pyo.Integers), pyo.ConstraintList()
    takings = _write_demand(m, market, rules, room)

    scale, highest = (dict(zip(names.all, values.tolist(), strict=True)) for values in (market.mean_units, room.upper))
    m.units = pyo.Expression(m.products, rule={p: scale[p] * m.demand[p] - m.short[p] for p in m.products})
    # On its own, a product turns customers away only at its highest price, since below it a rise would do better.
    m.refused_at = pyo.Expression(m.products, rule=highest)
    m.revenue = pyo.Expression(
        m.products, rule={p: scale[p] * takings[p] - m.refused_at[p] * m.short[p] for p in m.products}
    )
    m.margin = pyo.Expression(
        m.products, rule={p: m.revenue[p] - c * m.units[p] for p, c in zip(names.all, cost.tolist(), strict=True)}
    )
    m.earnings = pyo.Objective(expr=pyo.quicksum(m.margin.values()), sense=pyo.maximize)

    limits = {p: m.units[p] <= limit for p, limit in zip(names.all, supply.tolist(), strict=True) if limit == limit}
    m.product_supply = pyo.Constraint(list(limits), rule=limits)
    if rules.supply is not None:
        m.supply = pyo.Constraint(expr=pyo.quicksum(m.units.values()) <= amount(rules.supply, "supply"))
    m.order = pyo.ConstraintList()
    for group in names.groups(rules.order, "order"):
        for cheaper, dearer in pairwise(group):
            m.order.add(m.price[names.all[cheaper]] - m.price[names.all[dearer]] <= 0)
    return m, room


def allow_rationing(m: pyo.ConcreteModel) -> None:
    """Let demand exceed the supply, for when no allowed prices can bring it down that far."""
    m.rationed = pyo.ConstraintList()
    for product in m.products if m.component("supply") is not None else m.product_supply:
        m.short[product].unfix()
        m.rationed.add(m.units[product] >= 0)


def ration_at_any_price(m: pyo.ConcreteModel) -> None:
    """For products that are tied to others, and so may sell out below their highest price. It adds a product each."""
    for product in m.products:
        m.refused_at[product] = m.price[product]


def _write_demand(m: pyo.ConcreteModel, market: Market, rules: Rules, room: Room) -> dict[str, Any]:
    """Tie each product's demand to the prices, and return price x demand."""
    names, current = list(m.products), market.history.current_price
    chosen = {product: [m.level.add() for _ in levels] for product, levels in room.levels.items()}
    prices = [_price(m, m.price[name], rules, room, product, chosen.get(product)) for product, name in enumerate(names)]
    takings = {name: price * m.demand[name] for name, price in zip(names, prices, strict=True)}
    tabled = [p for p, levels in room.levels.items() if not market.rivals[p] and len(levels) <= 2 * MOST_LEVELS]
    if tabled:
        products = np.repeat(tabled, [len(room.levels[p]) for p in tabled])
        units = market.units(products, np.concatenate([room.levels[p] for p in tabled]), current)
        for product in tabled:
            demand, name = units[products == product] / market.mean_units[product], names[product]
            m.allowed.add(m.demand[name] == _chosen_value(demand, chosen[product]))
            takings[name] = _chosen_value(demand * room.levels[product], chosen[product])
    if others := sorted(set(range(len(names))) - set(tabled)):
        rows = [market.inputs(product, prices[product], prices) for product in others]
        m.learned = emlopt.Predictor(market.learned.model, rows, [m.demand[names[product]] for product in others])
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
