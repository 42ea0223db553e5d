"""`emlopt hotel`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import emlopt
from emlopt.models.cli.command import Report, add_table_options, aligned, dialect_of, require_outputs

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
    from emlopt.models.intervals import interval

    require_outputs(arguments, arguments.bookings)
    market, caveats = _market(arguments)
    hotel = Hotel(ROOMS if arguments.rooms is None else arguments.rooms, market)
    found = compare_policies(hotel, arguments.seasons, arguments.optimiser, arguments.budget, arguments.seed)
    policies: dict[str, Any] = {}
    table = [["policy", "revenue", "95 % interval", "of the bound", "gain over grid", ""]]
    for name, revenue in found.revenue.items():
        mean, (low, high), gain, tuned = (
            float(revenue.mean()),
            interval(revenue),
            found.gain(name, "grid"),
            found.policies[name].parameters,
        )
        policies[name] = {
            "mean_revenue": mean,
            "interval": [low, high],
            "share_of_bound": mean / found.bound,
            "gain_over_grid": gain,
            "parameters": tuned,
        }
        settings = ", ".join(f"{key} {value:.3g}" for key, value in tuned.items())
        table.append(
            [
                name,
                f"{mean:,.0f}",
                f"{low:,.0f} to {high:,.0f}",
                f"{mean / found.bound:.1%}",
                "{:+,.0f} to {:+,.0f}".format(*gain),
                settings,
            ]
        )
    summary = {
        "days": len(market.requests),
        "requests": float(market.requests.sum()),
        "cancelled": market.cancelled,
        "mu": market.mu,
        "eta": market.eta,
    }
    lines = [
        f"{hotel.rooms} rooms, in a market {'fitted to the bookings' if arguments.bookings else 'of our own'}: "
        + "{requests:,.0f} requests for {days} days, {cancelled:.0%} cancelled, mu {mu:.4g}, eta {eta:.4g}".format(
            **summary
        ),
        *(f"- {caveat}" for caveat in caveats),
        f"\nOn {arguments.seasons} fresh simulated seasons, where no policy can expect more than {found.bound:,.0f}:\n",
        aligned(table, notes=True),
    ]
    data = {
        "rooms": hotel.rooms,
        "market": summary,
        "caveats": caveats,
        "upper_bound": found.bound,
        "policies": policies,
    }
    return Report("\n".join(lines), data, lambda: import_module("emlopt.models.hotel.plot").plot_comparison(found))


def _market(arguments: Namespace) -> tuple[Market, list[str]]:
    from emlopt.models.hotel import Market, fit_market, read_bookings

    if arguments.bookings is None:
        return Market(mu=arguments.response[0], eta=arguments.response[1]) if arguments.response else Market(), []
    if arguments.rooms is None:
        raise emlopt.InputError(f"'{arguments.bookings}' cannot tell how many rooms the hotel has. Give --rooms N.")
    fit = fit_market(
        read_bookings(arguments.bookings, arguments.rooms, dialect_of(arguments)), arguments.rooms, arguments.response
    )
    return fit.market, fit.caveats
