"""`emlopt price` with no file."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from emlopt.models.cli.command import Report, result_data

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from emlopt.models.pricing import OrangeStudy, PricePoint


def run(arguments: Namespace) -> Report:
    from emlopt.models.pricing import price_oranges

    study = price_oranges(arguments.seed, arguments.solver, arguments.time_limit)
    return Report(_text(study, arguments.seed), _data(study, arguments.seed), lambda: _draw(study))


def _text(study: OrangeStudy, seed: int) -> str:
    def row(name: str, point: PricePoint, source: str) -> str:
        return (
            f"{name:<18}{point.price:>6.2f}{point.units:>7.0f}{point.revenue:>9.1f} {source:<12}"
            f"{point.true_revenue:>12.1f}{study.share_of_optimum(point):>12.1%}"
        )

    demand = study.demand
    layers, training, held_out = demand.network.hidden_layer_sizes, len(demand.training), len(demand.held_out)
    lines = [
        f"Oranges: {training + held_out} days of generated sales (seed {seed})",
        "",
        f"network    {len(layers)}x{layers[0]} ReLU, from price to units, trained on {training} days",
        f"validation R^2 {demand.r2:.3f}, RMSE {demand.rmse:.1f} units, on {held_out} held-out days",
        str(study.result),
        "",
        f"{'':<18}{'price':>6}{'units':>7}{'revenue':>9}{'true revenue':>25}{'of optimum':>12}",
        row("best price", study.best, "(predicted)"),
        row("best tried price", study.best_tried, "(best day)"),
        row("true optimum", study.true_optimum, ""),
        "",
        "The data is generated, so the true mean daily revenue of a price is known.",
    ]
    return "\n".join(lines)


def _data(study: OrangeStudy, seed: int) -> dict[str, Any]:
    def fields(point: PricePoint) -> dict[str, float]:
        return {name: getattr(point, name) for name in ("price", "units", "revenue", "true_revenue")}

    demand = study.demand
    return {
        "data": "generated",
        "seed": seed,
        "validation": {
            "training_rows": len(demand.training),
            "held_out_rows": len(demand.held_out),
            "r2": demand.r2,
            "rmse": demand.rmse,
        },
        **result_data(study.result),
        "plan": [{"product": "oranges", **fields(study.best)}],
        "best_tried": fields(study.best_tried),
        "true_optimum": fields(study.true_optimum),
    }


def _draw(study: OrangeStudy) -> Figure:
    from emlopt.models.pricing.plot import plot_oranges

    return plot_oranges(study)
