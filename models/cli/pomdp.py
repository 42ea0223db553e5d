"""`emlopt pomdp`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import emlopt
from emlopt.models.cli.command import Report, aligned, require_outputs
from emlopt.progress import progress_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUMMARY = "solve a POMDP from a file in Cassandra's format or SPUDD"
DESCRIPTION = (
    "Solve a POMDP by point-based value iteration, with bounds on its value. With no file it solves the tiger problem."
)
TIGER = """
discount: 0.95
states: left right
actions: listen open-left open-right
observations: left right
T: * uniform
T: listen identity
O: * uniform
O: listen 0.85 0.15 0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-right : right : * : * -100
"""
EPISODES = 100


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
        help=f"simulate the policy and QMDP (default: {EPISODES} if there is no lower bound)",
    )


def run(arguments: Namespace) -> Report:
    from emlopt.models.intervals import interval
    from emlopt.solvers import pomdp

    require_outputs(arguments, arguments.model)
    if arguments.episodes is not None and arguments.episodes < 2:
        raise emlopt.InputError(f"--episodes is {arguments.episodes}. Give at least 2.")
    model = pomdp.read_pomdp(arguments.model) if arguments.model else pomdp.read_cassandra(TIGER)
    bounds: list[tuple[float, float, float]] = []
    with progress_line() as show:

        def report(lower: float, upper: float) -> None:
            bounds.append((perf_counter(), lower, upper))
            show(lower, upper)

        solution = pomdp.solve(
            model, arguments.time_limit, representation=arguments.representation, seed=arguments.seed, report=report
        )
    policy, lower = solution.policy, solution.lower_bound
    data: dict[str, Any] = {
        "value": lower,
        "value_is": "lower bound",
        "upper_bound": solution.upper_bound,
        "states": model.states,
    }
    data |= {
        "representation": solution.representation,
        "backups": solution.backups,
        "seconds": solution.seconds,
        "first_action": policy.action(policy.start),
    }
    lines = {
        "model": f"{model.states:,} states, {len(model.actions)} actions, discount {model.discount:g}",
        "solved": f"in {solution.seconds:.1f} s, by {solution.backups:,} backups on {solution.representation}",
        "lower bound": "none, since the diagrams are approximate" if lower is None else f"{lower:.6g}",
        "upper bound": f"{solution.upper_bound:.6g}",
        "first action": data["first_action"],
    }
    samples = {}
    if episodes := arguments.episodes or (lower is None) * EPISODES:
        samples = {
            "simulated_value": policy.simulate(episodes, arguments.seed),
            "simulated_qmdp": policy.simulate(episodes, arguments.seed, policy.qmdp),
        }
    for name, own in samples.items():
        data |= {name: own.mean(), f"{name}_interval": interval(own)}
        lines[name.replace("_", " ")] = "{:.6g} ({:.6g} to {:.6g})".format(own.mean(), *interval(own))
    if lower is None:
        data |= {"value": data["simulated_value"], "value_is": "simulated"}
    else:
        bounds.append((perf_counter(), lower, solution.upper_bound))
    return Report(aligned(list(lines.items()), left=2), data, lambda: _draw(bounds, samples))


def _draw(bounds: list[tuple[float, float, float]], samples: dict[str, Any]) -> Figure:
    from emlopt.plots.box_plot import draw_boxes
    from emlopt.plots.style import BLUE, ORANGE, new_figure

    figure, (axes,) = new_figure()
    if not bounds:
        draw_boxes(
            axes, {name.replace("_", " "): own for name, own in samples.items()}, "discounted reward of an episode"
        )
        return figure
    times, *sides = zip(*bounds, strict=True)
    for side, label, colour in zip(sides, ("lower bound", "upper bound"), (ORANGE, BLUE), strict=True):
        axes.step([own - times[0] for own in times], side, where="post", color=colour, label=label)
    axes.set(xlabel="seconds", ylabel="value at the start")
    axes.legend(frameon=False)
    return figure
