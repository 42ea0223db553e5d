"""`emlopt cargo`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

import emlopt
from emlopt.models.cli.command import (
    Report,
    add_solver_options,
    add_table_options,
    aligned,
    dialect_of,
    require_outputs,
)

SUMMARY = "accept or reject pick-up requests that must be routed later"
DESCRIPTION = (
    "Train a policy for booking requests, and play it on episodes with true routing. With no file the instance is "
    "generated. --time-limit is for each plan of booking limits (default: 2). Needs the extra `cargo`."
)
EPISODES, EPISODES_TO_COMPARE, MOST_EPISODES = 200, 20, 100_000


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
    import numpy as np

    from emlopt.models import cargo
    from emlopt.models.cargo.exact import ExactPolicy
    from emlopt.models.intervals import interval

    require_outputs(arguments, arguments.instance, arguments.episodes)
    if arguments.count is not None and not 1 <= arguments.count <= MOST_EPISODES:
        raise emlopt.InputError(f"--count is {arguments.count}. Give a number from 1 to {MOST_EPISODES:,}.")
    instance = (
        cargo.read_instance(arguments.instance) if arguments.instance else cargo.generate_instance(seed=arguments.seed)
    )
    count = arguments.count or (EPISODES_TO_COMPARE if arguments.compare else None)
    if arguments.episodes:
        episodes = cargo.read_episodes(arguments.episodes, instance, dialect_of(arguments))[:count]
    else:
        # A stream that neither training nor a policy draws from.
        episodes = instance.draw(count or EPISODES, np.random.default_rng([arguments.seed, 9]))
    trainer = cargo.Trainer(
        instance, arguments.seed, arguments.solver, 2.0 if arguments.time_limit is None else arguments.time_limit
    )
    policy, skipped = trainer.policy(arguments.policy), {}
    outcomes = {arguments.policy: (first := cargo.evaluate(policy, episodes))}
    for name in (name for name in cargo.POLICIES if arguments.compare and name != arguments.policy):
        print(f"emlopt: playing {name}", file=sys.stderr)
        try:
            outcomes[name] = cargo.evaluate(trainer.policy(name), episodes)
        except emlopt.EmloptError as error:
            skipped[name] = str(error)

    policies: dict[str, Any] = {
        name: {
            "mean_profit": own.profits.mean(),
            "interval": interval(own.profits),
            "difference": interval(own.profits - first.profits),
        }
        for name, own in outcomes.items()
    }
    table = [["policy", "mean profit", "95 % interval", "accepted", f"against {arguments.policy}" * arguments.compare]]
    for name, own in policies.items():
        against = "{:+.2f} to {:+.2f}".format(*own["difference"]) * (name != arguments.policy)
        accepted = outcomes[name].accepted.sum() / max((episodes >= 0).sum(), 1)
        table.append(
            [name, f"{own['mean_profit']:.2f}", "{:.2f} to {:.2f}".format(*own["interval"]), f"{accepted:.0%}", against]
        )
    source = "given" if arguments.episodes else "drawn"
    lines = [
        f"{instance.locations} {'' if arguments.instance else 'generated '}locations, {instance.periods} periods, "
        f"{len(episodes)} {source} episodes",
        "",
        aligned(table),
    ]
    data = {"policy": arguments.policy, "mean_profit": first.profits.mean(), "policies": policies, "skipped": skipped}
    if isinstance(policy, ExactPolicy):
        data["expected_profit"] = policy.value
        lines.append(f"\nThe exact programme expects {policy.value:.4f}.")
    if "cost" in vars(trainer):
        lines.append(
            f"\nThe learned distance is off by {trainer.cost.error:.2f} on held-out states, "
            f"and their mean by {trainer.cost.naive_error:.2f}."
        )
    lines += [f"{name} was left out. {cause}" for name, cause in skipped.items()]
    played = zip(first.accepted.tolist(), first.tours, first.profits.tolist(), strict=True)
    data["episodes"] = [
        {"accepted": accepted, "routes": tour.routes, "profit": profit} for accepted, tour, profit in played
    ]
    return Report(
        "\n".join(lines), data, lambda: import_module("emlopt.models.cargo.plot").plot_outcomes(instance, outcomes)
    )
