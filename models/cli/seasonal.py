"""`emlopt seasonal`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from emlopt.models.cli.command import Report, add_table_options, dialect_of, refuse_table_options, require_outputs

SUMMARY = "price a fixed stock over a season while learning the demand"
DESCRIPTION = "Solve a season of selling as a POMDP, and compare its policy with baselines by simulation."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sales",
        nargs="?",
        type=Path,
        help="a table of price, sold and maybe customers, for the prior (default: uniform)",
    )
    add("--stock", type=int, default=10, metavar="N", help="(default: 10)")
    add("--rounds", type=int, default=20, metavar="T", help="with one customer each (default: 20)")
    add("--competitors", type=int, default=0, metavar="K", help="(default: 0)")
    add("--time-limit", type=float, default=8.0, metavar="SECONDS", help="for solving (default: 8)")
    add("--episodes", type=int, default=300, metavar="N", help="seasons to simulate (default: 300)")
    add("--out", type=Path, metavar="FILE", help="save the policy, for `load_seller`")
    add_table_options(parser)


def run(arguments: Namespace) -> Report:
    from emlopt.models import seasonal
    from emlopt.models.seasonal.season import default_grid

    require_outputs(arguments, arguments.sales)
    if arguments.sales is None:
        refuse_table_options(arguments)
    demand = arguments.sales and seasonal.fit_demand(
        arguments.sales, default_grid(arguments.competitors), dialect_of(arguments)
    )
    season = seasonal.season_of(arguments.stock, arguments.rounds, arguments.competitors, demand)
    options = {name: getattr(arguments, name) for name in ("episodes", "seed", "time_limit")}
    comparison = seasonal.compare_policies(season, **options)
    if arguments.out:
        seasonal.save_seller(comparison.solved.seller(), arguments.out)
    return comparison
