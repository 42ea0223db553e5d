"""What a subcommand provides, and the options and output that subcommands share."""

from __future__ import annotations

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import emlopt
from emlopt.models.files import PLOT_FORMATS, require_output_file
from emlopt.solvers.options import LARGEST_SEED

if TYPE_CHECKING:
    from emlopt.models.tables import Dialect
    from emlopt.plots import Picture


class Report(Protocol):
    """What a subcommand shows: `str` for a reader, and these for `--json` and `--plot`."""

    def to_dict(self) -> dict[str, Any]: ...

    def plot(self) -> Picture: ...


class Command(Protocol):
    """A subcommand's module. It imports its model inside `run`, so that `--help` does not wait for it."""

    SUMMARY: str
    DESCRIPTION: str

    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def run(self, arguments: Namespace) -> Report: ...


def seed(text: str) -> int:
    if not 0 <= int(text) <= LARGEST_SEED:
        raise ArgumentTypeError(f"the seed is {text}. Give a whole number from 0 to {LARGEST_SEED}")
    return int(text)


def share(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def column_pair(text: str) -> tuple[str, str]:
    name, _, own = map(str.strip, text.partition("="))
    if not (name and own):
        raise ArgumentTypeError(f"{text!r} maps no column. Write it as NAME=COL, with the file's own name last")
    return name, own


def add_common_options(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=seed, default=0, metavar="N", help="fixes all randomness (default: 0)")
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
    add = parser.add_argument_group("reading a table").add_argument
    add(
        "--where",
        action="append",
        metavar="COND",
        help="read only such rows: 'type=organic', 'store!=1,2' or 'date>=2023-01-01'; repeatable",
    )
    add(
        "--column",
        action="append",
        type=column_pair,
        metavar="NAME=COL",
        help="read the file's column COL as NAME; repeatable",
    )
    add("--encoding", metavar="NAME", help="that of a CSV file (default: UTF-8)")
    add("--decimal", choices=("point", "comma"), help="the decimal mark")
    add("--dates", choices=("day-first", "month-first"), help="the order in a date such as 01/02/2024")


def dialect_of(arguments: Namespace) -> Dialect:
    from emlopt.models.tables import Dialect

    decimal: Any = {"point": ".", "comma": ","}.get(arguments.decimal)
    day_first = arguments.dates and arguments.dates == "day-first"
    if len(columns := dict(arguments.column or ())) < len(set(arguments.column or ())):
        raise emlopt.InputError("--column gives one name to two columns. Give each name once.")
    return Dialect(arguments.encoding or Dialect.encoding, decimal, day_first, columns, arguments.where or ())


def refuse_table_options(arguments: Namespace) -> None:
    """For a run on generated data, which a filter would leave as it is."""
    refuse_options(arguments, ["where", "column"], "needs a table to read")


def refuse_options(arguments: Namespace, names: Sequence[str], cause: str) -> None:
    """An option that would do nothing is an error, not ignored."""
    for name in (name for name in names if getattr(arguments, name) is not None):
        raise emlopt.InputError(f"--{name.replace('_', '-')} {cause}. See `emlopt {arguments.command} --help`.")


def outputs_of(arguments: Namespace) -> list[Path]:
    return [path for path in (getattr(arguments, "out", None), arguments.plot) if path]


def require_outputs(arguments: Namespace, *inputs: Path | None) -> None:
    """Before the work starts: `--out` and `--plot` can be written, and overwrite no input."""
    for position, path in enumerate(outputs := outputs_of(arguments)):
        require_output_file(path, [*inputs, *outputs[:position]])


def shown(report: Report, arguments: Namespace) -> str:
    return json.dumps(report.to_dict(), indent=2, allow_nan=False) if arguments.json else str(report)
