"""`emlopt seasonal`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

import emlopt
from emlopt.models.cli.command import Report, add_table_options, aligned, dialect_of, require_outputs
from emlopt.progress import progress_line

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
    from emlopt.models.intervals import interval
    from emlopt.models.seasonal.season import default_grid

    require_outputs(arguments, arguments.sales)
    if arguments.episodes < 2:
        raise emlopt.InputError(f"--episodes is {arguments.episodes}. Give at least 2.")
    demand = arguments.sales and seasonal.fit_demand(
        arguments.sales, default_grid(arguments.competitors), dialect_of(arguments)
    )
    season = seasonal.season_of(arguments.stock, arguments.rounds, arguments.competitors, demand)
    with progress_line() as report:
        solved = seasonal.solve_season(season, arguments.time_limit, arguments.seed, report)
    solution, bound = solved.solution, solved.known_demand
    policies: dict[str, Any] = {
        name: {"mean_revenue": own.mean(), "interval": interval(own), "share_of_bound": own.mean() / bound}
        for name, own in solved.compare(arguments.episodes, arguments.seed).items()
    }
    table = [
        [
            name,
            f"{own['mean_revenue']:.2f}",
            "{:.2f} to {:.2f}".format(*own["interval"]),
            f"{own['share_of_bound']:.1%}",
        ]
        for name, own in policies.items()
    ]
    states, first = solution.policy.space.model.states, solved.seller().price
    lines = [
        f"{season.stock} units, {season.rounds} rounds, {season.competitors} competitors: {states:,} states, "
        f"solved in {solution.seconds:.1f} s",
        f"The best expected revenue is from {solution.lower_bound:.2f} to {solution.upper_bound:.2f}. "
        f"The first price is {first:g}.",
        "",
        aligned(
            [
                ["policy", "revenue", "95 % interval", "of the bound"],
                *table,
                ["known demand (the bound)", f"{bound:.2f}", "", ""],
            ]
        ),
    ]
    if arguments.out:
        seasonal.save_seller(solved.seller(), arguments.out)
        lines.append(f"\nThe policy is in {arguments.out}.")
    bounds = {"value": solution.lower_bound, "upper_bound": solution.upper_bound, "known_demand": bound}
    data = {"states": states, "seconds": solution.seconds, **bounds, "first_price": first, "policies": policies}
    return Report(
        "\n".join(lines), data, lambda: import_module("emlopt.models.seasonal.plot").plot_season(solved, arguments.seed)
    )
