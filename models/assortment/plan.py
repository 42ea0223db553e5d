"""`plan_assortment`: from a table of items, and maybe their history, to an offer."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

import emlopt
from emlopt.models.assortment import report
from emlopt.models.assortment.calibration import Assurance, Matched
from emlopt.models.assortment.knapsack import Knapsack, Offer
from emlopt.models.assortment.learning import Training
from emlopt.models.assortment.methods import Score, learn, score
from emlopt.models.assortment.priced import priced_model
from emlopt.models.assortment.reading import (
    OWN_COLUMNS,
    read_features,
    read_items,
    read_items_and_history,
    read_satisfaction,
)
from emlopt.models.assortment.retailer import Retailer
from emlopt.models.assortment.shelf import Shelf, shelf_of
from emlopt.models.clock import countdown
from emlopt.models.report import Report
from emlopt.models.tables import Dialect, Table, write_csv
from emlopt.solvers.arrays import Floats

if TYPE_CHECKING:
    from emlopt.plots import Picture


@dataclass(frozen=True, eq=False)
class AssortmentPlan(Report):
    """An offer, and all that it came from.

    Attributes:
        ids: Those of all items.
        offer: Its revenue and satisfaction are as given, or as predicted.
        knapsack: The items' numbers and the limits. Its `model()` is the Pyomo model, for further constraints.
            With a history its threshold is the calibrated one.
        learned: With a history: the predictions, and in its `calibration` the networks.
        features: The columns that those were learned from.
        prices: Each item's, if they were decisions.
        truth: What the offer truly earns, for a generated retailer.
        left_out: For "items" and "history", and for each reason such as "a total", the rows that were not used.
    """

    ids: list[str]
    offer: Offer
    knapsack: Knapsack
    learned: Matched | None = None
    features: tuple[str, ...] = ()
    prices: Floats | None = None
    truth: Score | None = None
    left_out: Mapping[str, Mapping[str, list[int]]] = field(default_factory=dict)

    def __str__(self) -> str:
        return report.plan_text(self)

    def to_dict(self) -> dict[str, Any]:
        return report.plan_data(self)

    def plot(self) -> "Picture":
        """The front of revenue and satisfaction, and the items that are offered."""
        from emlopt.models.assortment.plot import plot_plan

        return plot_plan(self)

    @property
    def offered(self) -> list[str]:
        """The ids of the items in the offer."""
        return [self.ids[item] for item in np.flatnonzero(self.offer.chosen).tolist()]

    @property
    def assurance(self) -> Assurance | None:
        """With a history: what the offer can be expected to give in truth."""
        return self.learned.assurance(self.offer.chosen) if self.learned else None

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Every item, with whether it is offered."""
        columns = {"item": self.ids, "offer": self.offer.chosen.astype(int).tolist()}
        numbers = {"price": self.prices, "revenue": self.knapsack.revenue, "satisfaction": self.knapsack.satisfaction}
        columns |= {name: values.tolist() for name, values in numbers.items() if values is not None}
        write_csv(path, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])


def plan_assortment(
    items: Any,
    min_satisfaction: float = 0.9,
    history: Any = None,
    *,
    capacity: float | None = None,
    category_limit: int | Mapping[str, int] | None = None,
    features: Sequence[str] | None = None,
    method: str = "separate",
    training: Training | None = None,
    confidence: float = 0.99,
    price: str | None = None,
    max_change: float = 0.1,
    dialect: Dialect | None = None,
    solver: str = "highs",
    time_limit: float | None = None,
) -> AssortmentPlan:
    """Choose the items that earn most while their mean satisfaction meets a threshold.

    Args:
        items: A CSV or xlsx file, a DataFrame or a dict of columns: `item`, and `revenue` and `satisfaction` or, with a
            history, features.
        min_satisfaction: The threshold. With a history it is meant in truth, not in prediction.
        history: A table of past offers, with the features, `revenue`, `satisfaction` and, if items repeat, `item`.
        capacity: The most that the column `space` may add up to; without that column, the most items.
        category_limit: The most items of each value of the column `category`, or of those that it names.
        features: The columns to learn from. By default all that the two tables share.
        method: "separate", "self-training" or "joint".
        training: The networks' size, and the seed.
        confidence: With which the true satisfaction meets the threshold.
        price: A feature that is a decision too.
        max_change: The share by which a price may move, within the prices of the history.
        dialect: The encoding, decimal mark, date order, column names and row filters.
        solver: As for `emlopt.solve`.
        time_limit: Seconds for solving, after any learning.
    """
    if not (isinstance(min_satisfaction, Real) and np.isfinite(min_satisfaction)):
        raise emlopt.InputError(f"The threshold is {min_satisfaction!r}. Give a number, such as 0.9.")
    table, past = (
        (read_items(items, dialect), None)
        if history is None
        else read_items_and_history(items, history, price, dialect)
    )
    left_out = {name: own.left_out for name, own in (("items", table), ("history", past)) if own and own.left_out}
    spaces = ["space"] if capacity is not None and table.has("space") else []
    table.require_cells(numbers=[*(["revenue", "satisfaction"] if past is None else []), *spaces])
    ids, shelf = table.ids("item"), _shelf(table, capacity, category_limit)
    if past is None:
        if price or features or method != "separate":
            raise emlopt.InputError("Features, a method of learning or a price to decide need a history. Give one.")
        knapsack = Knapsack(
            table.numbers("revenue"), read_satisfaction(table, min_satisfaction), min_satisfaction, shelf
        )
        return AssortmentPlan(ids, knapsack.solve(solver, time_limit), knapsack, left_out=left_out)
    if method == "joint" and (price or shelf.names):
        raise emlopt.UnsupportedError(
            "Joint training fits the networks to the threshold alone, not to prices or shelf limits. "
            "With those, use the method 'separate'."
        )
    described = read_features(table, past, min_satisfaction, features and [*features, *([price] if price else [])])
    bounds = _price_bounds(table, past, price, max_change) if price else None
    learned = learn(described.history, described.features, min_satisfaction, [method], training, confidence)[method]
    left = countdown(time_limit)
    plan = _learned_plan(ids, learned, learned.offer(min_satisfaction, shelf, solver, left()), shelf)
    plan = replace(plan, features=(*described.columns,), left_out=left_out)
    if price and bounds:
        column = described.columns[table.find(price)]
        return _with_prices(plan, learned, min_satisfaction, described.features, column, bounds, solver, left)
    return plan


def plan_for_retailer(
    retailer: Retailer,
    min_satisfaction: float = 0.9,
    *,
    method: str = "separate",
    training: Training | None = None,
    confidence: float = 0.99,
    solver: str = "highs",
    time_limit: float | None = None,
) -> AssortmentPlan:
    """As `plan_assortment`, from a generated retailer's history. The offer is then judged by its truth."""
    learned = learn(retailer.history, retailer.features, min_satisfaction, [method], training, confidence)[method]
    offer = learned.offer(min_satisfaction, None, solver, time_limit)
    plan = _learned_plan([f"{number:04d}" for number in range(len(offer.chosen))], learned, offer)
    return replace(plan, truth=score(retailer, offer.chosen, min_satisfaction))


def _learned_plan(ids: list[str], learned: Matched, offer: Offer, shelf: Shelf | None = None) -> AssortmentPlan:
    return AssortmentPlan(ids, offer, Knapsack(learned.revenue, learned.satisfaction, offer.threshold, shelf), learned)


def _shelf(table: Table, capacity: float | None, category_limit: int | Mapping[str, int] | None) -> Shelf:
    space = table.numbers("space") if capacity is not None and table.has("space") else np.ones(len(table))
    for row in np.flatnonzero(space < 0).tolist():
        raise table.error(row, "space", "is negative", "Correct it.")
    return shelf_of(
        len(table), capacity, space, () if category_limit is None else table.filled("category"), category_limit
    )


def _price_bounds(table: Table, past: Table, price: str, max_change: float) -> tuple[Floats, Floats]:
    if not 0 <= max_change <= 1:
        raise emlopt.InputError(f"The largest change of a price is {max_change!r}. Give a share from 0 to 1.")
    if table.find(price).casefold() in OWN_COLUMNS or past.kind(price) != "number":
        raise emlopt.InputError(f"The column {price!r} is no numeric feature. Name the column of prices.")
    now, seen = table.numbers(price), past.numbers(price)
    lower, upper = (
        np.maximum(now - max_change * abs(now), seen.min()),
        np.minimum(now + max_change * abs(now), seen.max()),
    )
    return np.minimum(lower, now), np.maximum(upper, now)


def _with_prices(
    plan: AssortmentPlan,
    learned: Matched,
    min_satisfaction: float,
    features: Floats,
    column: int,
    bounds: tuple[Floats, Floats],
    solver: str,
    left: Callable[[], float | None],
) -> AssortmentPlan:
    """It starts from the plan at the current prices, and keeps that if time runs out before a better one is assured."""
    calibration, shelf = learned.calibration, plan.knapsack.shelf
    unchanged = replace(plan, offer=replace(plan.offer, bound=np.inf, status="feasible"), prices=features[:, column])

    def attempt(level: float) -> tuple[AssortmentPlan, Assurance]:
        m = priced_model(calibration.networks, features, column, bounds, level, shelf)
        m.offer.set_values(dict(enumerate(plan.offer.chosen.astype(int).tolist())))
        result = emlopt.solve(m, solver, left())
        if result.objective is None or (result.status != "optimal" and result.objective < plan.offer.revenue):
            return unchanged, learned.assurance(plan.offer.chosen)
        chosen, moved = np.array([bool(offer.value) for offer in m.offer.values()]), features.copy()
        moved[chosen, column] = np.array([price.value for price in m.price.values()])[chosen]
        items = calibration.matched(moved)
        mean = float(items.satisfaction[chosen].mean()) if chosen.any() else None
        found = _learned_plan(
            plan.ids, items, Offer(chosen, result.objective, mean, result.bound, result.status, level), shelf
        )
        return replace(found, features=plan.features, left_out=plan.left_out, prices=moved[:, column]), items.assurance(
            chosen
        )

    return learned.raised_until_assured(attempt, min_satisfaction, plan.offer.threshold)
