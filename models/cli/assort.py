"""`emlopt assort`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import emlopt
from emlopt.models.cli.command import (
    Report,
    add_solver_options,
    add_table_options,
    dialect_of,
    refuse_options,
    refuse_table_options,
    require_outputs,
    share,
)

if TYPE_CHECKING:
    from emlopt.models.assortment import AssortmentPlan, Training

SUMMARY = "choose the items that earn most at a mean satisfaction"
DESCRIPTION = (
    "Choose which items to offer, for the most revenue while their mean satisfaction meets a threshold. "
    "With a history, "
    "learn both from the items' features. With no file, do that for a generated retailer, "
    "and judge the offer by its truth."
)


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
        refuse_table_options(arguments)
        return _compared(arguments) if arguments.compare else _saved(_generated(arguments), arguments)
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
        history=arguments.history,
        capacity=arguments.capacity,
        category_limit=limits.get("", limits or None),
        features=arguments.features,
        method=arguments.method or "separate",
        price=arguments.price,
        max_change=0.1 if arguments.max_change is None else arguments.max_change,
        dialect=dialect_of(arguments),
        **_learning_options(arguments),
    )
    return _saved(plan, arguments)


def _training(arguments: Namespace) -> Training:
    from emlopt.models.assortment import Training
    from emlopt.models.assortment.methods import SMALL_NETWORK

    usual = SMALL_NETWORK if arguments.compare else Training.layers
    return Training((arguments.neurons,) if arguments.neurons is not None else usual, seed=arguments.seed)


def _saved(plan: AssortmentPlan, arguments: Namespace) -> Report:
    if arguments.out:
        plan.write_csv(arguments.out)
    return plan


def _learning_options(arguments: Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("min_satisfaction", "confidence", "solver", "time_limit")}
    return given | {"training": _training(arguments)}


def _generated(arguments: Namespace) -> AssortmentPlan:
    from emlopt.models.assortment import generate_retailer, plan_for_retailer

    method = arguments.method or "separate"
    return plan_for_retailer(generate_retailer(arguments.seed), method=method, **_learning_options(arguments))


def _compared(arguments: Namespace) -> Report:
    from emlopt.models.assortment import compare_methods, generate_retailer

    refuse_options(arguments, ["method", "out"], "does not go with --compare")
    return compare_methods(generate_retailer(arguments.seed), **_learning_options(arguments))
