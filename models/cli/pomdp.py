"""`emlopt pomdp`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from emlopt.models.cli.command import Report, require_outputs

SUMMARY = "solve a POMDP from a file in Cassandra's format or SPUDD"
DESCRIPTION = (
    "Solve a POMDP by point-based value iteration, with bounds on its value. With no file it solves the tiger problem."
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", type=Path, help="a .pomdp or .spudd file")
    add(
        "--time-limit",
        type=float,
        default=10.0,
        metavar="SECONDS",
        help="for solving, not reading or simulating (default: 10)",
    )
    add(
        "--representation",
        choices=("auto", "arrays", "diagrams"),
        default="auto",
        help="(default: arrays where they fit)",
    )
    add(
        "--episodes",
        type=int,
        metavar="N",
        help="simulate the policy and QMDP (default: 100 if there is no lower bound)",
    )


def run(arguments: Namespace) -> Report:
    from emlopt.models.pomdp import solve_pomdp

    require_outputs(arguments, arguments.model)
    options = {name: getattr(arguments, name) for name in ("representation", "episodes", "seed", "time_limit")}
    return solve_pomdp(arguments.model, **options)
