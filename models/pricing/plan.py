"""`plan_prices`: from a table of sales to a price plan, and how sure its gain is."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.pricing import report
from emlopt.models.pricing.estimation.substitutes import substitutes
from emlopt.models.pricing.market import Market
from emlopt.models.pricing.planning.decision import pricing_model, ration_at_any_price
from emlopt.models.pricing.planning.gain import Gain, Prospects
from emlopt.models.pricing.planning.room import Room, room_for
from emlopt.models.pricing.planning.rows import FIELDS, plan_rows
from emlopt.models.pricing.planning.rules import Names, Rules, with_table
from emlopt.models.pricing.planning.solving import Solves
from emlopt.models.pricing.planning.support import support_of
from emlopt.models.pricing.sales.history import Columns, read_history
from emlopt.models.report import Report
from emlopt.models.tables import Dialect, read_table, write_csv
from emlopt.models.tables.reading import require_mapping_used
from emlopt.solvers.options import require_count, require_seed, require_time_limit

if TYPE_CHECKING:
    from emlopt.plots import Picture

LONGEST_HORIZON, MOST_PRICES = 366, 20_000


@dataclass(frozen=True, eq=False)
class PricePlan(Report):
    """The plan, and all that it came from.

    Attributes:
        rows: For each period and product: the product's columns, `plan_date`, `price`, the predicted `units` and
            `revenue` (and `margin`, with costs), the same at the `current_` price, the `elasticity` with its `_low` and
            `_high` end, a `test_price` and a `note`.
        gain: Over the current prices, with its interval.
        result: That of the solve.
        market: The learned demand and its validation errors.
        model: The Pyomo model. Add constraints on its `price`, `units`, `revenue` or `margin`, and `solve_again`.
    """

    rows: list[dict[str, Any]]
    gain: Gain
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
        """Demand and earnings against price, with their bands, for the five products that earn most."""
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
    stock: str | None = None,
    stockout: str | None = None,
    horizon: int = 1,
    model: str = "auto",
    dialect: Dialect | None = None,
    seed: int = 0,
    solver: str = "highs",
    time_limit: float | None = None,
) -> PricePlan:
    """Estimate the effect of price from past sales, and move each price as far as a gain is likely.

    Args:
        sales: A CSV or xlsx file, a DataFrame or a dict of columns, with a row for each product and period, or
            for each sale.
        price: The column of prices.
        units: The column of units sold.
        by: The column, or columns, that name the product. With none there is one product.
        rules: Costs, supplies and limits on the prices.
        rules_table: A table that sets `min_price`, `max_price`, `max_change`, `supply` or `cost` for some products.
        cost_column: The column of unit costs, of which each product's latest counts.
        context: The columns that explain demand. By default all others, but for those that follow from price or sales.
        at: Values of context columns to plan for, by default each product's latest, and the date, by default the next.
        period: The column of dates or of numbered periods. By default it is found.
        stock: The column of units in stock, at the start of a period or at its end. By default it is found by its name.
        stockout: In its place, a column that says yes, or 1, where the product sold out.
        horizon: How many periods to plan, which share the supplies.
        model: "linear", "network", "trees", or "auto" to choose on held-out rows.
        dialect: The rows to use, and what the file leaves open, such as its decimal mark.
        seed: Fixes the folds, the training and the draws from the posterior.
        solver: As for `emlopt.solve`.
        time_limit: Seconds for the solves. By default there is no limit, but with rivals.
    """
    by, rules = [by] if isinstance(by, str) else list(by), rules or Rules()
    require_seed(seed)
    require_time_limit(time_limit)
    require_count("The horizon", horizon, 1, LONGEST_HORIZON)
    table = read_table(sales, [price, units, *by], dialect)
    history = read_history(table, Columns(price, units, by, context, period, cost_column, stock, stockout), at or {})
    for column in set(history.by).intersection(FIELDS):
        raise emlopt.InputError(f"The products' column is called {column!r}, as a column of the plan is. Rename it.")
    names = Names(history)
    if horizon > 1 and horizon * len(names.all) > MOST_PRICES:
        raise emlopt.InputError(
            f"{len(names.all)} products over {horizon} periods have more than the limit of {MOST_PRICES:,} prices. "
            "Shorten the horizon, or choose some products with --where."
        )
    if cost_column:
        rules = replace(rules, cost=dict(zip(names.all, history.latest(cost_column), strict=True)))
    tables = [table]
    if rules_table is not None:
        tables.append(read_table(rules_table, history.by, replace(dialect or Dialect(), where=())))
        rules = with_table(rules, tables[-1], history)
    require_mapping_used(tables)
    groups, room = names.groups(rules.cross, "cross"), room_for(history, rules)
    market = Market(history, groups, horizon, model, seed)
    if not groups and (found := substitutes(market.effects)):
        market = Market(history, found, horizon, model, seed)
    pyomo_model = pricing_model(market, rules, room)
    if rules.order or market.groups:
        ration_at_any_price(pyomo_model)
    return _solved(market, pyomo_model, rules, room, solver, time_limit)


def _solved(
    market: Market, m: pyo.ConcreteModel, rules: Rules, room: Room, solver: str, seconds: float | None
) -> PricePlan:
    prospects, support = Prospects(market, rules), support_of(market, rules, room)
    solved = Solves(m, prospects, room, support, solver, seconds).plan(rules)
    rows = plan_rows(m, solved, prospects, rules, room, support)
    gain = prospects.gain(*np.array([(row["price"], row["units"]) for row in rows]).T)
    return PricePlan(rows, gain, solved.result, market, m, rules, room)
