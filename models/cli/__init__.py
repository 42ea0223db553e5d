"""The `emlopt` command. A subcommand is one module here, and one entry in `COMMANDS`."""

import gc
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

import emlopt
from emlopt.models.cli import assort, cargo, hotel, inspect, map_jobs, pomdp, price, seasonal
from emlopt.models.cli.command import Command, add_common_options, outputs_of, shown
from emlopt.models.files import require_plot_file, written_whole

COMMANDS: dict[str, Command] = {
    "price": price,
    "assort": assort,
    "map-jobs": map_jobs,
    "hotel": hotel,
    "cargo": cargo,
    "seasonal": seasonal,
    "pomdp": pomdp,
    "inspect": inspect,
}

# As a shell reports a program that SIGINT or SIGPIPE ended.
INTERRUPTED, READER_LEFT = 130, 141


def entry_point() -> int:
    """`main`, in a process of its own, which need not search its libraries for garbage at the start and the end."""
    gc.set_threshold(50_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    try:
        _run(_parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"]))
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        return READER_LEFT
    except (emlopt.EmloptError, OSError) as error:
        return _fail(str(error), 1)
    return 0


def _run(arguments: Namespace) -> None:
    if arguments.plot is not None:
        require_plot_file(arguments.plot)
    report = COMMANDS[arguments.command].run(arguments)
    if arguments.plot is not None:
        with written_whole(arguments.plot) as draft:
            report.plot().savefig(draft)
    written = [] if arguments.json else [f"\nWritten: {path}" for path in outputs_of(arguments)]
    _print(shown(report, arguments) + "\n" * bool(written) + "".join(written))


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError:
        # Python flushes once more as it exits, and would report the same failure itself.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _fail(message: str, code: int) -> int:
    print(f"emlopt: {message}", file=sys.stderr)
    return code


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(_fail(f"{message}. See `{self.prog} --help`.", 2))


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="emlopt",
        description="Decisions from trained models, solved to a checked optimum.",
        epilog="`emlopt COMMAND --help` lists the options of a command.",
    )
    parser.add_argument("--version", action="version", version=f"emlopt {version('emlopt')}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.SUMMARY, description=command.DESCRIPTION)
        command.add_arguments(subparser)
        add_common_options(subparser)
    return parser
