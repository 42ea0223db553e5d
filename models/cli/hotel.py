"""`emlopt hotel`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import emlopt
from emlopt.models.cli.command import Report, add_table_options, dialect_of, refuse_table_options, require_outputs

if TYPE_CHECKING:
    from emlopt.models.hotel import Market

SUMMARY = "tune and compare pricing policies for a hotel"
DESCRIPTION = (
    "Simulate a hotel's seasons, tune pricing policies on some, and compare them on fresh ones. "
    "The market is fitted to a file of bookings, or else is one of our own."
)
ROOMS = 30


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "bookings",
        nargs="?",
        type=Path,
        help="a CSV or xlsx file: booking date, arrival, nights, rooms, price, cancelled",
    )
    add("--rooms", type=int, metavar="N", help=f"the hotel's size (with no file, by default {ROOMS})")
    add("--response", type=float, nargs=2, metavar=("MU", "ETA"), help="the price that half accept, and its spread")
    add("--seasons", type=int, default=200, metavar="N", help="fresh seasons to compare on (default: 200)")
    add(
        "--optimiser",
        default="cma-es",
        metavar="NAME",
        help="cma-es (default), affine-shaker, inertial-shaker, corso, random or refine",
    )
    add(
        "--budget",
        type=int,
        default=400,
        metavar="N",
        help="simulations of the training seasons, a policy (default: 400)",
    )
    add_table_options(parser)


def run(arguments: Namespace) -> Report:
    from emlopt.models.hotel import Hotel, compare_policies

    require_outputs(arguments, arguments.bookings)
    hotel = Hotel(ROOMS if arguments.rooms is None else arguments.rooms, _market(arguments))
    options = {name: getattr(arguments, name) for name in ("seasons", "optimiser", "budget", "seed")}
    return compare_policies(hotel, **options)


def _market(arguments: Namespace) -> Market:
    from emlopt.models.hotel import Market, fit_market, read_bookings

    if arguments.bookings is None:
        refuse_table_options(arguments)
        return Market(mu=arguments.response[0], eta=arguments.response[1]) if arguments.response else Market()
    if arguments.rooms is None:
        raise emlopt.InputError(f"'{arguments.bookings}' cannot tell how many rooms the hotel has. Give --rooms N.")
    bookings = read_bookings(arguments.bookings, arguments.rooms, dialect_of(arguments))
    return fit_market(bookings, arguments.rooms, arguments.response)
