"""`emlopt cargo`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from emlopt.models.cli.command import (
    Report,
    add_solver_options,
    add_table_options,
    dialect_of,
    refuse_table_options,
    require_outputs,
)
from emlopt.solvers.options import require_count

SUMMARY = "accept or reject pick-up requests that must be routed later"
DESCRIPTION = (
    "Train a policy for booking requests, and play it on episodes with true routing. With no file the instance is "
    "generated. --time-limit is for each plan of booking limits (default: 2). Needs the extra `cargo`."
)
EPISODES, EPISODES_TO_COMPARE = 200, 20


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("instance", nargs="?", type=Path, help="a JSON file of the fleet and the locations")
    add(
        "--episodes",
        type=Path,
        metavar="FILE",
        help="a table with the columns t0, t1, ...: each request's location, or 0",
    )
    add(
        "--count",
        type=int,
        metavar="N",
        help=f"so many episodes (default: all of the file, or else {EPISODES} drawn; {EPISODES_TO_COMPARE} to compare)",
    )
    add(
        "--policy",
        default="default",
        metavar="NAME",
        help="default, fcfs, random, limits, limits-replanned, learned-limits, learned-limits-replanned, exact, "
        "exact-learned, sarsa, mcts-random or mcts-sarsa",
    )
    add("--compare", action="store_true", help="also play every other policy that the instance allows")
    add_table_options(parser)
    add_solver_options(parser)


def run(arguments: Namespace) -> Report:
    from emlopt.models import cargo

    require_outputs(arguments, arguments.instance, arguments.episodes)
    if arguments.count is not None:
        require_count("--count", arguments.count)
    instance = (
        cargo.read_instance(path) if (path := arguments.instance) else cargo.generate_instance(seed=arguments.seed)
    )
    count = arguments.count or (EPISODES_TO_COMPARE if arguments.compare else None)
    episodes: Any = count or EPISODES
    if arguments.episodes:
        episodes = cargo.read_episodes(arguments.episodes, instance, dialect_of(arguments))[:count]
    else:
        refuse_table_options(arguments)
    return cargo.compare_policies(
        instance,
        [arguments.policy, *(cargo.POLICIES if arguments.compare else ())],
        episodes=episodes,
        seed=arguments.seed,
        solver=arguments.solver,
        time_limit=2.0 if arguments.time_limit is None else arguments.time_limit,
    )
