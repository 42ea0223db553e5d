"""The picture of the oranges study."""

import numpy as np
from matplotlib.figure import Figure

from emlopt.models.pricing.oranges import PRICE_RANGE, OrangeStudy, true_units
from emlopt.plots.style import BLUE, GREEN, ORANGE, new_figure

LEARNED, TRUE, TRIED, HELD_OUT = ORANGE, "#222222", GREEN, BLUE


def plot_oranges(study: OrangeStudy) -> Figure:
    """Demand and revenue against price: the data, the learned and the true curve, and the three prices."""
    figure, (demand_axes, revenue_axes) = new_figure(2, panel=(5.5, 4.8))
    demand, prices = study.demand, np.linspace(*PRICE_RANGE, 701)

    for sales, color, label in [
        (demand.training, "0.72", f"{len(demand.training)} training days"),
        (demand.held_out, HELD_OUT, f"{len(demand.held_out)} held-out days"),
    ]:
        demand_axes.scatter(sales.price, sales.units, s=13, color=color, linewidths=0, label=label)
        revenue_axes.scatter(sales.price, sales.revenue, s=13, color=color, linewidths=0)
    for units, color, style, width, label in [
        (demand.units(prices), LEARNED, "-", 2.2, "learned by the network"),
        (true_units(prices), TRUE, "--", 1.1, "true demand"),
    ]:
        demand_axes.plot(prices, units, style, color=color, linewidth=width, label=label)
        revenue_axes.plot(prices, prices * units, style, color=color, linewidth=width)
    for point, color, marker, size, name in [
        (study.best, LEARNED, "*", 330, "emlopt's price"),
        (study.best_tried, TRIED, "s", 60, "best tried price"),
        (study.true_optimum, TRUE, "D", 34, "true optimum"),
    ]:
        label = f"{name} {point.price:.2f} ({study.share_of_optimum(point):.1%})"
        revenue_axes.vlines(point.price, 0, point.revenue, color=color, linewidth=0.9, linestyle=":")
        revenue_axes.scatter(
            point.price, point.revenue, size, color, marker=marker, edgecolors="white", zorder=3, label=label
        )

    figure.suptitle("The price of oranges, from generated sales", fontweight="bold")
    demand_axes.set(title=f"Demand (held-out R² = {demand.r2:.3f})", ylabel="units sold a day")
    revenue_axes.set(title="Revenue = price × units", ylabel="revenue a day")  # noqa: RUF001
    demand_axes.legend(loc="upper right", frameon=False)
    revenue_axes.legend(loc="upper right", frameon=False, title="price (share of the true best revenue)")
    for axes in figure.axes:
        axes.set(xlabel="price", ylim=(0, None))
    return figure
