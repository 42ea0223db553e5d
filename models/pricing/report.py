"""A price plan, and the oranges study, as text and for JSON."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from emlopt.models.pricing.estimation.validation import NAIVE
from emlopt.models.pricing.planning.room import price_decimals
from emlopt.text import aligned

if TYPE_CHECKING:
    from emlopt.models.pricing.oranges import OrangeStudy, PricePoint
    from emlopt.models.pricing.plan import PricePlan

MOST_ROWS_SHOWN = 40
AMOUNTS = ("units", "revenue", "margin")


def plan_text(plan: "PricePlan") -> str:
    history = plan.market.history
    count = len(history.products)
    summed = f", summed from {len(history.table)} rows" * (len(history.table) != len(history.price))
    title = f"{len(history.price)} rows{summed}, {count} product{'s' * (count > 1)}"
    parts = [aligned(_outcome(plan), left=2), _prices(plan), aligned(_learning(plan), left=2), str(plan.result)]
    return "\n\n".join([title, *parts])


def _outcome(plan: "PricePlan") -> list[list[str]]:
    market, gain, totals = plan.market, plan.gain, _totals(plan)
    periods = "one period" if market.horizon == 1 else f"{market.horizon} periods"
    if market.dates and (calendar := market.history.calendar):
        name = f"{calendar.columns[0]} " * (calendar.kind != "dates")
        periods = name + market.dates[0] + f" to {market.dates[-1]} ({periods})" * (market.horizon > 1)
    context = _planned_context(plan)
    shared = [f"{column} = {_cell(value)}" for column, value in context.items() if not isinstance(value, dict)]
    own = [column for column, value in context.items() if isinstance(value, dict)]
    shared += [f"each product's latest {', '.join(own)}"] * bool(own)
    lines = [["plan for", periods + f", with {', '.join(shared)}" * bool(shared)]]
    for name in (name for name in ("revenue", "margin") if name in totals):
        lines.append(
            [name, f"{_number(totals[name])}, against {_number(totals[f'current_{name}'])} at the current prices"]
        )
    if gain.chance is None:
        return [*lines, ["gain", "none, since no price changes"]]
    ends = f"{_number(gain.low)} to {_number(gain.high)}"
    lines.append(
        ["gain", f"{_number(gain.estimate)} in {'margin' if 'margin' in totals else 'revenue'} (90 % interval {ends})"]
    )
    if gain.share is not None:
        lines.append(["", f"{gain.share:+.1%} ({gain.share_low:+.1%} to {gain.share_high:+.1%})"])
    return lines


def _prices(plan: "PricePlan") -> str:
    history, rows, totals = plan.market.history, plan.rows, _totals(plan)
    amounts = [name for name in AMOUNTS if name in totals]
    dated, count, decimals = (
        ["plan_date"] * (plan.market.horizon > 1),
        len(history.products),
        max(price_decimals(history), 2),
    )
    # With many products, those that earn most are shown, each with all its periods.
    revenue = np.bincount(plan.market.product, [row["revenue"] for row in rows])
    products = np.sort(np.argsort(-revenue, kind="stable")[: max(MOST_ROWS_SHOWN // plan.market.horizon, 1)]).tolist()
    header = ["/".join(history.by) or "product", *["period"] * len(dated), "now", "price", "change", *amounts]
    table = [[*header, "elasticity (90 %)", ""]]
    for product in products:
        for row in rows[product::count]:
            prices = [f"{row[key]:,.{decimals}f}" for key in ("current_price", "price")]
            change = f"{row['price'] / row['current_price'] - 1:+.1%}" * (row["price"] != row["current_price"])
            elasticity = "{elasticity:.2f} ({elasticity_low:.2f} to {elasticity_high:.2f})".format_map(row)
            cells = [*(row[key] for key in dated), *prices, change, *(_number(row[key]) for key in amounts)]
            table.append([history.names[product], *cells, elasticity, row["note"]])
    table.append(["total", *[""] * (3 + len(dated)), *(_number(totals[key]) for key in amounts), "", ""])
    more = f"\nThe total includes {count - len(products)} more products, which the CSV and the JSON list."
    return aligned(table, notes=True) + more * (len(products) < count)


def _learning(plan: "PricePlan") -> list[list[str]]:
    market, history = plan.market, plan.market.history
    lines = [["demand", f"{market.learned.name}, from {', '.join(['price', *history.context.used])}"]]
    for group in () if plan.rules.cross else _rivals(plan):
        lines.append(["rivals", f"{', '.join(group)}, since each sold more when another's price was high"])
    by_reason: dict[str, list[str]] = {}
    for column, reason in history.context.ignored.items():
        by_reason.setdefault(reason, []).append(column)
    for reason, columns in by_reason.items():
        lines.append(["left out", f"{', '.join(columns)}{': for each,' if len(columns) > 1 else ', since'} {reason}"])
    lines += [["left out", line] for line in history.table.left_out_lines()]
    if sold_out := int(history.stockouts.censored.sum()):
        lines.append(["sold out", f"{sold_out} rows, {history.stockouts.evidence}. Planned units need enough stock."])
    if market.errors:
        ahead = market.validation.ahead
        errors = ", ".join(f"{name} {error:.1%}" for name, error in market.errors.items())
        how = f"{ahead} periods ahead" if ahead else "on rows drawn at random"
        lines.append(["validation", f"{errors} (error {how}, as a share of mean units; naive is that mean)"])
    return lines + [["caution", caution] for caution in _cautions(plan)]


def _cautions(plan: "PricePlan") -> list[str]:
    market, cautions = plan.market, []
    if market.history.calendar is None:
        cautions.append("there are no dates, so a season or a trend that prices followed would pass for their effect")
    if market.effects.in_lockstep:
        cautions.append("all prices moved together, so a one-off event that they followed would pass for their effect")
    if series := market.history.periods.series:
        cautions.append(f"a product has a row for each {series}, and the plan is for one. Add it to --by for all")
    if market.errors and market.errors[market.learned.name] > market.errors[NAIVE]:
        cautions.append("the forecast did no better than a product's mean, so the units and the revenue are rough")
    return cautions


def _rivals(plan: "PricePlan") -> list[list[str]]:
    return [[plan.market.history.names[product] for product in group] for group in plan.market.groups]


def _totals(plan: "PricePlan") -> dict[str, float]:
    keys = (prefix + name for prefix in ("", "current_") for name in AMOUNTS)
    return {key: sum(row[key] for row in plan.rows) for key in keys if key in plan.rows[0]}


def _planned_context(plan: "PricePlan") -> dict[str, Any]:
    """For each column one value, or one by product if they differ. A missing number is None."""
    history, context = plan.market.history, {}
    for column, variable in history.context.variables.items():
        values = [value if value == value else None for value in variable.planned.tolist()]
        context[column] = values[0] if len(set(values)) == 1 else dict(zip(history.names, values, strict=True))
    return context


def _cell(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else value or "empty"


def _number(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.3g}"


def plan_data(plan: "PricePlan") -> dict[str, Any]:
    market, history = plan.market, plan.market.history
    return {
        "dates": market.dates,
        "planned_context": _planned_context(plan),
        "totals": _totals(plan),
        "gain": asdict(plan.gain),
        "model": market.learned.name,
        "context": history.context.used,
        "rivals": _rivals(plan),
        "left_out": history.context.ignored,
        "rows_left_out": history.table.left_out,
        "sold_out_rows": int(history.stockouts.censored.sum()),
        "validation": market.errors,
        "validation_periods_ahead": market.validation.ahead,
        "cautions": _cautions(plan),
        **plan.result.to_dict(),
        "plan": plan.rows,
    }


def oranges_text(study: "OrangeStudy") -> str:
    def row(name: str, point: "PricePoint", source: str) -> list[str]:
        own = [f"{point.price:.2f}", f"{point.units:.0f}", f"{point.revenue:.1f}", source]
        return [name, *own, f"{point.true_revenue:.1f}", f"{study.share_of_optimum(point):.1%}"]

    demand = study.demand
    layers, training, held_out = demand.network.hidden_layer_sizes, len(demand.training), len(demand.held_out)
    learning = [
        ["network", f"{len(layers)}x{layers[0]} ReLU, from price to units, trained on {training} days"],
        ["validation", f"R^2 {demand.r2:.3f}, RMSE {demand.rmse:.1f} units, on {held_out} held-out days"],
    ]
    prices = [
        ["", "price", "units", "revenue", "", "true revenue", "of optimum"],
        row("best price", study.best, "(predicted)"),
        row("best tried price", study.best_tried, "(best day)"),
        row("true optimum", study.true_optimum, ""),
    ]
    title = f"Oranges: {training + held_out} days of generated sales (seed {study.seed})"
    known = "The data is generated, so the true mean daily revenue of a price is known."
    return "\n\n".join([title, aligned(learning, left=2), str(study.result), aligned(prices), known])


def oranges_data(study: "OrangeStudy") -> dict[str, Any]:
    def fields(point: "PricePoint") -> dict[str, float]:
        return {name: getattr(point, name) for name in ("price", "units", "revenue", "true_revenue")}

    demand = study.demand
    rows = {"training_rows": len(demand.training), "held_out_rows": len(demand.held_out)}
    return {
        "data": "generated",
        "seed": study.seed,
        "validation": {**rows, "r2": demand.r2, "rmse": demand.rmse},
        **study.result.to_dict(),
        "plan": [{"product": "oranges", **fields(study.best)}],
        "best_tried": fields(study.best_tried),
        "true_optimum": fields(study.true_optimum),
    }
