"""`emlopt price`."""

from __future__ import annotations

import csv
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import emlopt
from emlopt.models.cli.command import (
    Report,
    add_solver_options,
    add_table_options,
    dialect_of,
    refuse_options,
    require_outputs,
    share,
)

if TYPE_CHECKING:
    from emlopt.models.pricing import PricePlan

SUMMARY = "learn demand from sales, and find the prices that earn most"
DESCRIPTION = (
    "Estimate the effect of price from a table of sales, and move each price as far as a gain in revenue or margin is "
    "likely, under your rules. With no file, generate sales of oranges, and "
    "show the best price beside the best tried price and the true optimum."
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sales",
        nargs="?",
        type=Path,
        help="a CSV or xlsx file, with a row for each product and period, or for each sale",
    )
    add = parser.add_argument_group("columns").add_argument
    add("--price", metavar="COL", help="the prices")
    add("--units", metavar="COL", help="the units sold")
    add("--by", metavar="COL", action="append", help="the product's name; repeat it if several columns make that")
    add("--context", metavar="COL", nargs="*", help="what else explains demand (default: all other columns)")
    add(
        "--at",
        metavar="COL=VALUE",
        action="append",
        help="the context or date to plan for (default: the latest row, next period)",
    )
    add("--period", metavar="COL", help="the dates, or the numbers of the periods (default: found)")
    add("--stock", metavar="COL", help="the units in stock, so that sold-out periods count as such (default: found)")
    add("--stockout", metavar="COL", help="in its place: yes or 1 where a product sold out")
    add("--horizon", type=int, metavar="N", help="the periods to plan, which share the supplies (default: 1)")
    add("--model", choices=("auto", "linear", "network", "trees"), help="(default: chosen on held-out rows)")
    add = parser.add_argument_group("rules").add_argument
    add("--cost", metavar="COL|N", help="the cost of a unit, to maximise margin in place of revenue")
    add("--supply", type=float, metavar="N", help="the most units of all products together")
    add("--product-supply", type=float, metavar="N", help="the most units of each product")
    add("--min-price", type=float, metavar="P", help="the lowest price")
    add("--max-price", type=float, metavar="P", help="the highest price")
    add("--extrapolate", action="store_true", default=None, help="let those two reach past the prices seen")
    add("--max-change", type=share, metavar="SHARE", help="the largest change of a price, as 0.1 or 10%%")
    add("--ladder", type=numbers, metavar="P,P,...", help="the only prices allowed")
    add("--endings", type=numbers, metavar="E,E,...", help="the only endings allowed, such as .49,.99")
    add("--order", type=names, action="append", metavar="A,B,...", help="products from cheapest to dearest; repeatable")
    add("--cross", type=names, action="append", metavar="A,B,...", help="products that affect each other; repeatable")
    add(
        "--rules",
        type=Path,
        metavar="FILE",
        help="a table by product of min_price, max_price, max_change, supply, cost",
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the plan as CSV")
    add_table_options(parser)
    add_solver_options(parser)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def names(text: str) -> list[str]:
    return next(csv.reader([text]), [])


def run(arguments: Namespace) -> Report:
    common = {"command", "seed", "plot", "json", "solver", "time_limit"}
    if arguments.sales is None:
        refuse_options(arguments, [name for name in vars(arguments) if name not in common], "needs a file of sales")
        from emlopt.models.pricing import price_oranges

        return price_oranges(arguments.seed, arguments.solver, arguments.time_limit)
    if not (arguments.price and arguments.units):
        raise emlopt.InputError(f"The columns of '{arguments.sales}' are not named. Give --price COL and --units COL.")
    require_outputs(arguments, arguments.sales, arguments.rules)
    plan = _plan(arguments)
    if arguments.out:
        plan.write_csv(arguments.out)
    return plan


def _plan(arguments: Namespace) -> PricePlan:
    from emlopt.models.pricing import Rules, plan_prices

    try:
        cost, cost_column = None if arguments.cost is None else float(arguments.cost), None
    except ValueError:
        cost, cost_column = None, arguments.cost
    for setting in (setting for setting in arguments.at or () if "=" not in setting):
        raise emlopt.InputError(f"--at is given {setting!r}. Write it as COLUMN=VALUE.")
    given: dict[str, Any] = {name: getattr(arguments, name) for name in Rules.__dataclass_fields__} | {"cost": cost}
    return plan_prices(
        arguments.sales,
        arguments.price,
        arguments.units,
        arguments.by or (),
        Rules(**{name: value for name, value in given.items() if value is not None}),
        rules_table=arguments.rules,
        cost_column=cost_column,
        context=arguments.context,
        at=dict(setting.split("=", 1) for setting in arguments.at or ()),
        period=arguments.period,
        stock=arguments.stock,
        stockout=arguments.stockout,
        horizon=1 if arguments.horizon is None else arguments.horizon,
        model=arguments.model or "auto",
        dialect=dialect_of(arguments),
        seed=arguments.seed,
        solver=arguments.solver,
        time_limit=arguments.time_limit,
    )
