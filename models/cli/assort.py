"""`emlopt assort`."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import emlopt
from emlopt.models.cli.command import (
    Report,
    add_solver_options,
    add_table_options,
    aligned,
    dialect_of,
    refuse_options,
    require_outputs,
    share,
)

if TYPE_CHECKING:
    from emlopt.models.assortment import Assortment, Training

SUMMARY = "choose the items that earn most at a mean satisfaction"
DESCRIPTION = (
    "Choose which items to offer, for the most revenue while their mean satisfaction meets a threshold. "
    "With a history, "
    "learn both from the items' features. With no file, do that for a generated retailer, "
    "and judge the offer by its truth."
)
MOST_IDS_SHOWN = 30


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("items", nargs="?", type=Path, help="a CSV or xlsx file: item, and revenue and satisfaction or else features")
    add("--min-satisfaction", type=share, default=0.9, metavar="S", help="the threshold (default: 0.9)")
    add("--capacity", type=float, metavar="N", help="the most of the column space in all, or without it the most items")
    add(
        "--category-limit",
        type=limit,
        action="append",
        metavar="[NAME=]N",
        help="the most items of each category, or of one",
    )
    add("--out", type=Path, metavar="FILE", help="write every item as CSV, with whether it is offered")
    add = parser.add_argument_group("learning").add_argument
    add("--history", type=Path, metavar="FILE", help="past offers: the features, revenue and satisfaction")
    add("--features", nargs="+", metavar="COL", help="(default: all columns that the two files share)")
    add("--method", choices=("separate", "self-training", "joint"), help="(default: separate; joint needs torch)")
    add("--neurons", type=int, metavar="N", help="in each network (default: 32, and 4 for --compare)")
    add("--confidence", type=share, default=0.99, metavar="P", help="that the threshold holds in truth (default: 0.99)")
    add("--price", metavar="COL", help="a feature to decide too")
    add("--max-change", type=share, metavar="SHARE", help="the largest change of that price (default: 10%%)")
    add("--compare", action="store_true", default=None, help="run every method on the generated retailer")
    add_table_options(parser)
    add_solver_options(parser)


def limit(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    return name, int(count)


def run(arguments: Namespace) -> Report:
    require_outputs(arguments, arguments.items, arguments.history)
    if arguments.items is None:
        refuse_options(
            arguments,
            ["history", "features", "capacity", "category_limit", "price", "max_change"],
            "needs a file of items",
        )
        return _compared(arguments) if arguments.compare else _generated(arguments)
    refuse_options(arguments, ["compare"], "needs the truth of the generated retailer, and so takes no file")
    if arguments.history is None:
        refuse_options(arguments, ["features", "method", "neurons", "price"], "needs --history")
    if arguments.price is None:
        refuse_options(arguments, ["max_change"], "needs --price")
    from emlopt.models.assortment import plan_assortment

    limits = dict(arguments.category_limit or ())
    if "" in limits and len(limits) > 1:
        raise emlopt.InputError("--category-limit is given both for all categories and by name. Give one or the other.")
    plan = plan_assortment(
        arguments.items,
        arguments.min_satisfaction,
        arguments.history,
        capacity=arguments.capacity,
        category_limit=limits.get("", limits or None),
        features=arguments.features,
        method=arguments.method or "separate",
        training=_training(arguments),
        confidence=arguments.confidence,
        price=arguments.price,
        max_change=0.1 if arguments.max_change is None else arguments.max_change,
        dialect=dialect_of(arguments),
        solver=arguments.solver,
        time_limit=arguments.time_limit,
    )
    return _report(plan, arguments, {}, {})


def _training(arguments: Namespace) -> Training:
    from emlopt.models.assortment import Training
    from emlopt.models.assortment.methods import SMALL_NETWORK

    if arguments.neurons is not None and not 1 <= arguments.neurons <= 1024:
        raise emlopt.InputError(f"--neurons is {arguments.neurons}. Give a number from 1 to 1024.")
    usual = SMALL_NETWORK if arguments.compare else Training.layers
    return Training((arguments.neurons,) if arguments.neurons else usual, seed=arguments.seed)


def _plots() -> Any:
    return import_module("emlopt.models.assortment.plot")


def _generated(arguments: Namespace) -> Report:
    from emlopt.models.assortment import generate_retailer, learn
    from emlopt.models.assortment.methods import score
    from emlopt.models.assortment.plan import learned_plan

    retailer, threshold, method = (
        generate_retailer(arguments.seed),
        arguments.min_satisfaction,
        arguments.method or "separate",
    )
    items = learn(retailer.history, retailer.features, threshold, [method], _training(arguments), arguments.confidence)[
        method
    ]
    offer = items.offer(threshold, None, arguments.solver, arguments.time_limit)
    ids = [f"{number:04d}" for number in range(len(offer.chosen))]
    plan = learned_plan(ids, items, offer)
    truth = score(retailer, offer.chosen, threshold)
    lines = {
        "data": f"generated: {len(ids)} new items, and {len(retailer.history)} that were offered before",
        "in truth": (
            f"satisfaction {truth.satisfaction:.4f}, revenue {truth.revenue:,.2f}, {truth.regret:.2%} below the best"
        ),
    }
    return _report(plan, arguments, lines, {"truth": asdict(truth)})


def _report(plan: Assortment, arguments: Namespace, more_lines: dict[str, str], more_data: dict[str, Any]) -> Report:
    offer, ids, assurance = plan.offer, plan.offered, plan.assurance
    bound = offer.bound if math.isfinite(offer.bound) else None
    data = {"status": offer.status, "revenue": offer.revenue, "bound": bound, "satisfaction": offer.satisfaction}
    lines = {
        "status": offer.status,
        "revenue": f"{offer.revenue:,.2f}{' predicted' if assurance else ''} (bound {offer.bound:,.2f})",
        "satisfaction": f"{offer.satisfaction:.4g}" if ids else "none, as no item both earns and fits the limits",
    }
    if assurance:
        data |= {
            "satisfaction": assurance.expected,
            "assured_satisfaction": assurance.least,
            "expected_revenue": assurance.revenue,
        }
        lines["revenue"] += f", and {assurance.revenue:,.2f} expected"
        lines["satisfaction"] = (
            f"{assurance.expected:.4g} expected, "
            f"and at least {assurance.least:.4g} with {arguments.confidence:.0%} confidence"
        )
    if plan.features:
        lines["learned from"] = ", ".join(plan.features)
    shown = ids[:MOST_IDS_SHOWN]
    if plan.prices is not None:
        prices = dict(zip(ids, plan.prices[offer.chosen].tolist(), strict=True))
        more_data, shown = {"prices": prices}, [f"{name} at {prices[name]:.4g}" for name in shown]
    rest = ", ... (--out FILE and --json have them all)" if len(shown) < len(ids) else ""
    lines |= more_lines | {"offer": f"{len(ids)} of {len(plan.ids)} items: {', '.join(shown)}{rest}"}
    text = aligned([[name, line] for name, line in lines.items()], left=2)
    if arguments.out:
        plan.write_csv(arguments.out)
        text += f"\n\nThe items are in {arguments.out}."
    return Report(text, {**data, **more_data, "offer": ids}, lambda: _plots().plot_assortment(plan))


def _compared(arguments: Namespace) -> Report:
    from emlopt.models.assortment import compare, generate_retailer

    refuse_options(arguments, ["method", "out"], "does not go with --compare")
    retailer, threshold, training = generate_retailer(arguments.seed), arguments.min_satisfaction, _training(arguments)
    comparison = compare(
        retailer, threshold, training, arguments.confidence, solver=arguments.solver, time_limit=arguments.time_limit
    )
    scores = {
        **comparison.methods,
        f"separate, after {len(comparison.bandit)} rounds of the bandit": comparison.bandit[-1],
    }
    table = [[name, f"{own.regret:.2%}", f"{own.satisfaction:.4f}", str(own.items)] for name, own in scores.items()]
    title = (
        f"A generated retailer, networks of {training.layers[0]} neurons, and a threshold of {threshold:g}. In truth:"
    )
    text = f"{title}\n\n{aligned([['method', 'regret', 'satisfaction', 'items'], *table])}"
    return Report(
        text,
        {"neurons": training.layers[0], **asdict(comparison)},
        lambda: _plots().plot_comparison(comparison, retailer, threshold),
    )
