"""What a subcommand provides, and the options and output that subcommands share."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from emlopt.models.files import PLOT_FORMATS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from emlopt import Result
    from emlopt.models.tables import Dialect


@dataclass(frozen=True)
class Report:
    """One outcome in three forms: for a reader, for `--json` and for `--plot`."""

    text: str
    data: dict[str, Any]
    draw: Callable[[], Figure]


class Command(Protocol):
    """A subcommand's module. It imports its model inside `run`, so that `--help` does not wait for it."""

    SUMMARY: str
    DESCRIPTION: str

    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def run(self, arguments: Namespace) -> Report: ...


def add_common_options(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="fixes all randomness (default: 0)")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help=f"draw the result in FILE ({', '.join(PLOT_FORMATS)})"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the text")


def add_solver_options(parser: ArgumentParser) -> None:
    parser.add_argument("--solver", default="highs", metavar="NAME", help="highs (default), gurobi or scip")
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="stop the solve then, and keep its best solution"
    )


def add_table_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("where a table leaves it open").add_argument
    add("--encoding", metavar="NAME", help="that of a CSV file (default: UTF-8)")
    add("--decimal", choices=("point", "comma"), help="the decimal mark")
    add("--dates", choices=("day-first", "month-first"), help="the order in a date such as 01/02/2024")


def dialect_of(arguments: Namespace) -> Dialect:
    from emlopt.models.tables import Dialect

    decimal: Any = {"point": ".", "comma": ","}.get(arguments.decimal)
    return Dialect(arguments.encoding or Dialect.encoding, decimal, arguments.dates and arguments.dates == "day-first")


def result_data(result: Result) -> dict[str, Any]:
    """The fields of a result. JSON has no infinity, so an unknown bound or gap is null."""
    return {name: None if value in (math.inf, -math.inf) else value for name, value in asdict(result).items()}
