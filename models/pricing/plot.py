"""The pictures of a price plan and of the oranges study."""

import numpy as np

from emlopt.models.pricing.oranges import PRICE_RANGE, OrangeStudy, true_units
from emlopt.models.pricing.plan import PricePlan
from emlopt.plots import BLUE, GREEN, ORANGE, Picture, literal, new_figure

LEARNED, TRUE, TRIED, HELD_OUT = ORANGE, "#222222", GREEN, BLUE
MOST_PRODUCTS = 5


def plot_oranges(study: OrangeStudy) -> Picture:
    """Demand and revenue against price: the data, the learned and the true curve, and the three prices."""
    figure, (demand_axes, revenue_axes) = new_figure(2, 1, (5.5, 4.8), "The price of oranges, from generated sales")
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

    demand_axes.set(title=f"Demand (held-out R² = {demand.r2:.3f})", ylabel="units sold a day")
    revenue_axes.set(title="Revenue = price × units", ylabel="revenue a day")  # noqa: RUF001
    demand_axes.legend(loc="upper right", frameon=False)
    revenue_axes.legend(loc="upper right", frameon=False, title="price (share of the true best revenue)")
    for axes in figure.axes:
        axes.set(xlabel="price", ylim=(0, None))
    # Room for the legend.
    revenue_axes.set_ylim(0, 1.3 * study.best_tried.revenue)
    return figure


def plot_plan(plan: PricePlan) -> Picture:
    """Demand and revenue against price, for the products that earn most, with the others at their planned prices."""
    market, history = plan.market, plan.market.history
    shown = np.argsort([-row["revenue"] for row in plan.rows], kind="stable")[:MOST_PRODUCTS].tolist()
    planned, (lowest, highest) = np.array([row["price"] for row in plan.rows]), history.seen
    some = f", for the {len(shown)} of {len(planned)} products that earn most" if len(shown) < len(planned) else ""
    figure, panels = new_figure(len(shown), 2, (max(3.2, 6 / len(shown)), 3), f"The price plan{some}")
    for product, *pair in zip(shown, panels, panels[len(shown) :], strict=False):
        row, own = plan.rows[product], history.product == product
        prices = np.linspace(min(lowest[product], row["price"]), max(highest[product], row["price"]), 200)
        demand = market.units(np.full(len(prices), product), prices, planned)
        for axes, power, name in zip(pair, (0, 1), ("units", "revenue"), strict=True):
            seen = history.units[own] * history.price[own] ** power
            axes.scatter(history.price[own], seen, s=8, color="0.75", linewidths=0, label="past sales", rasterized=True)
            axes.plot(prices, demand * prices**power, color=LEARNED, label="learned, in the planned context")
            axes.scatter(row["current_price"], row[f"current_{name}"], 45, HELD_OUT, zorder=3, label="current price")
            axes.scatter(row["price"], row[name], 220, LEARNED, marker="*", edgecolors="white", zorder=4, label="plan")
            axes.set(ylim=(0, None), ylabel=name if product == shown[0] else "", xlabel="price" if power else "")
        pair[0].set_title(literal(history.names[product][:30]))
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2 + 2 * (len(shown) > 2),
        frameon=False,
    )
    return figure
