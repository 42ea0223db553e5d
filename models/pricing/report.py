"""A price plan, and the oranges study, as text and for JSON."""

from typing import TYPE_CHECKING, Any

from emlopt.text import aligned

if TYPE_CHECKING:
    from emlopt.models.pricing.oranges import OrangeStudy, PricePoint
    from emlopt.models.pricing.plan import PricePlan

MOST_ROWS_SHOWN = 40


def plan_text(plan: "PricePlan") -> str:
    market, history, rows = plan.market, plan.market.history, plan.rows
    errors = ", ".join(f"{name} {error:.1%}" for name, error in market.errors.items())
    learning = [
        ["demand", f"{market.learned.name}, from {', '.join(['price', *history.context.used])}"],
        *(["left out", f"{column}, since {reason}"] for column, reason in history.context.ignored.items()),
        ["validation", f"{errors} (held-out error as a share of mean units; naive is that mean)"],
    ]
    amounts = ["units", "revenue", *(["margin"] if "margin" in rows[0] else [])]
    # With many products, those that keep their price are shown first, since the reason is not seen elsewhere.
    shown = sorted(sorted(range(len(rows)), key=lambda i: not rows[i]["note"].startswith("kept"))[:MOST_ROWS_SHOWN])
    names, table = history.names, [["/".join(history.by) or "product", "now", "price", "change", *amounts, ""]]
    for name, row in ((names[i], rows[i]) for i in shown):
        now, price, *others = (_number(row[key]) for key in ("current_price", "price", *amounts))
        change = f"{row['price'] / row['current_price'] - 1:+.1%}" if row["current_price"] else ""
        table.append([name, now, price, change, *others, row["note"]])
    table.append(["total", "", "", "", *(_number(sum(row[key] for row in rows)) for key in amounts), ""])
    lines = [f"{len(history.price)} rows, {len(rows)} product{'s' * (len(rows) > 1)}", "", aligned(learning, left=2)]
    lines += ["", str(plan.result), "", aligned(table, notes=True)]
    if len(shown) < len(rows):
        lines.append(f"The total includes {len(rows) - len(shown)} more products, which the CSV and the JSON list.")
    current = _number(sum(row["current_revenue"] for row in rows))
    return "\n".join([*lines, f"At the current prices the model predicts a revenue of {current}."])


def _number(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.3g}"


def plan_data(plan: "PricePlan") -> dict[str, Any]:
    context = plan.market.history.context
    return {
        "model": plan.market.learned.name,
        "context": context.used,
        "left_out": context.ignored,
        "validation": plan.market.errors,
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
