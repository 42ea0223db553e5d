"""`plan_prices`: from a table of sales to a proven price plan."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.pricing import report
from emlopt.models.pricing.decision import allow_rationing, pricing_model, ration_at_any_price
from emlopt.models.pricing.history import read_history
from emlopt.models.pricing.market import Market
from emlopt.models.pricing.rules import Names, Room, Rules, with_table
from emlopt.models.report import Report
from emlopt.models.tables import Dialect, read_table, write_csv
from emlopt.solvers.options import require_seed, require_time_limit

if TYPE_CHECKING:
    from emlopt.plots import Picture

FIELDS = ("price", "units", "revenue", "margin", "current_price", "current_units", "current_revenue", "note")


@dataclass(frozen=True, eq=False)
class PricePlan(Report):
    """The plan, and all that it came from.

    Attributes:
        rows: For each product: its columns, then `price`, the predicted `units` and `revenue` (and `margin`, with
            costs), the same at the `current_` price, and a `note`.
        result: That of the solve.
        market: The learned demand and its validation errors.
        model: The Pyomo model. Add constraints on its `price`, `units`, `revenue` or `margin`, and `solve_again`.
    """

    rows: list[dict[str, Any]]
    result: "emlopt.Result"
    market: Market
    model: pyo.ConcreteModel
    rules: Rules
    _room: Room

    def __str__(self) -> str:
        return report.plan_text(self)

    def to_dict(self) -> dict[str, Any]:
        return report.plan_data(self)

    def plot(self) -> "Picture":
        """Demand and revenue against price, for the five products that earn most."""
        from emlopt.models.pricing.plot import plot_plan

        return plot_plan(self)

    def solve_again(self, solver: str = "highs", time_limit: float | None = None) -> "PricePlan":
        """The plan for `model` as it is now."""
        ration_at_any_price(self.model)
        return _solved(self.market, self.model, self.rules, self._room, solver, time_limit)

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the rows."""
        write_csv(path, self.rows)


def plan_prices(
    sales: Any,
    price: str,
    units: str,
    by: str | Sequence[str] = (),
    rules: Rules | None = None,
    *,
    rules_table: Any = None,
    cost_column: str | None = None,
    context: Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    period: str | None = None,
    model: str = "auto",
    dialect: Dialect | None = None,
    seed: int = 0,
    solver: str = "highs",
    time_limit: float | None = None,
) -> PricePlan:
    """Learn demand from past sales, and find the prices that earn most under the rules.

    Args:
        sales: A CSV or xlsx file, a DataFrame or a dict of columns, with a row for each product and period.
        price: The column of prices.
        units: The column of units sold.
        by: The column, or columns, that name the product. With none there is one product.
        rules: Costs, supplies and limits on the prices.
        rules_table: A table that sets `min_price`, `max_price`, `max_change`, `supply` or `cost` for some products.
        cost_column: The column of unit costs, of which each product's latest counts.
        context: The columns that explain demand. By default all others, but for those that follow from price or sales.
        at: Values of context columns to plan for. By default each product's latest row.
        period: The column that tells which rows of rival products go together. By default the first of dates.
        model: "linear", "network", "trees", or "auto" to choose on held-out rows.
        dialect: The encoding, decimal mark and date order, where the file leaves them open.
        seed: Fixes the held-out rows and the training.
        solver: As for `emlopt.solve`.
        time_limit: Seconds for the solve.
    """
    by, rules = [by] if isinstance(by, str) else list(by), rules or Rules()
    require_seed(seed)
    require_time_limit(time_limit)
    table = read_table(sales, [price, units, *by], dialect)
    history = read_history(table, price, units, by, context, at or {}, [cost_column] if cost_column else [])
    for column in set(history.by).intersection(FIELDS):
        raise emlopt.InputError(f"The products' column is called {column!r}, as a column of the plan is. Rename it.")
    names = Names(history)
    if cost_column:
        rules = replace(
            rules, cost=dict(zip(names.all, table.numbers(cost_column)[history.context.latest], strict=True))
        )
    if rules_table is not None:
        rules = with_table(rules, rules_table, history, dialect)
    rivals: list[set[int]] = [set() for _ in names.all]
    for group in names.groups(rules.cross, "cross"):
        for product in group:
            rivals[product] |= set(group) - {product}
    periods: Any = table.text(period) if period else history.context.dates
    market = Market(history, list(map(sorted, rivals)), periods, model, seed)
    pyomo_model, room = pricing_model(market, rules)
    if rules.order or rules.cross:
        ration_at_any_price(pyomo_model)
    return _solved(market, pyomo_model, rules, room, solver, time_limit)


def _solved(
    market: Market, m: pyo.ConcreteModel, rules: Rules, room: Room, solver: str, seconds: float | None
) -> PricePlan:
    result = emlopt.solve(m, solver, seconds)
    limited = rules.supply is not None or len(m.product_supply)
    if result.status == "infeasible" and limited and m.component("rationed") is None:
        allow_rationing(m)
        result = emlopt.solve(m, solver, seconds and max(seconds - result.seconds, 0.0))
    if result.status == "infeasible":
        raise emlopt.InputError(
            "No prices meet all the rules together. Loosen the order between products, or their bounds."
        )
    if result.objective is None:
        raise emlopt.SolverError(f"The solve ended with the status {result.status}, and no plan. Give it more time.")
    return PricePlan(_rows(market, m, rules, room), result, market, m, rules, room)


def _rows(market: Market, m: pyo.ConcreteModel, rules: Rules, room: Room) -> list[dict[str, Any]]:
    history, rows = market.history, []
    current, (lowest, highest), cost = history.current_price, history.seen, Names(history).each(rules.cost, "cost")
    floor, cap = (
        Names(history).each(rules.min_price, "min_price", 0.0),
        Names(history).each(rules.max_price, "max_price", np.inf),
    )
    current_units = market.units(np.arange(len(current)), current, current)
    for number, name in enumerate(m.products):
        price, units = m.price[name].value, max(pyo.value(m.units[name]), 0.0)
        price = round(price, 6) if len(rules.ladder) or len(rules.endings) else price
        at_edge = min(abs(price - lowest[number]), abs(price - highest[number])) <= 1e-9 * highest[number]
        notes = {
            f"kept, since {room.kept.get(number)}": number in room.kept,
            "outside its bounds": number in room.kept and not floor[number] <= price <= cap[number],
            "at the edge of the prices seen": at_edge and number not in room.kept,
            "outside the prices seen": not at_edge and not lowest[number] <= price <= highest[number],
            f"sells out, with demand for {m.short[name].value:.4g} more": m.short[name].value
            > 1e-6 * market.mean_units[number],
        }
        margin = {} if rules.cost is None else {"margin": float((price - cost[number]) * units)}
        rows.append(
            {
                **dict(zip(history.by or ("product",), history.products[number], strict=True)),
                **{"price": price, "units": units, "revenue": price * units, **margin},
                "current_price": float(current[number]),
                "current_units": float(current_units[number]),
                "current_revenue": float(current[number] * current_units[number]),
                "note": "; ".join(note for note, applies in notes.items() if applies),
            }
        )
    return rows
