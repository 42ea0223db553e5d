"""The pictures of a price plan and of the oranges study."""

import numpy as np
from matplotlib.axes import Axes

from emlopt.models.pricing.market import interval
from emlopt.models.pricing.oranges import PRICE_RANGE, OrangeStudy, true_units
from emlopt.models.pricing.plan import PricePlan
from emlopt.models.pricing.planning.decision import unit_costs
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
    """Demand and earnings against price, for the products that earn most, with the others at their planned prices."""
    market, count = plan.market, len(plan.market.history.products)
    shown = np.argsort([-row["revenue"] for row in plan.rows[:count]], kind="stable")[:MOST_PRODUCTS].tolist()
    some = f", for the {len(shown)} of {count} products that earn most" if len(shown) < count else ""
    title = f"The price plan{f' for {market.dates[0]}' if market.dates else ''}{some}"
    figure, panels = new_figure(len(shown), 2, (max(3.3, 7 / len(shown)), 3), title)
    for product, *pair in zip(shown, panels, panels[len(shown) :], strict=False):
        _draw_product(plan, product, pair, is_first=product == shown[0])
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5 if len(shown) > 3 else 2, frameon=False)
    return figure


def _draw_product(plan: PricePlan, product: int, pair: list[Axes], is_first: bool) -> None:
    market, history, row, seen = plan.market, plan.market.history, plan.rows[product], plan.market.effects.seen
    planned, own = np.array([line["price"] for line in plan.rows]), seen.product == product
    prices = np.linspace(min(history.seen[0][product], row["price"]), max(history.seen[1][product], row["price"]), 200)
    offers, past_prices = np.full(len(prices), product), (1 + seen.price[own]) * market.typical_price[product]
    demand, band = market.units(offers, prices, planned), interval(market.possible_units(offers, prices, planned))
    # Raw sales would show the seasons, and not the effect of price.
    past = market.effects.wanted[own] / np.exp(market.effects.log_level[own]) * market.level[product]
    cost, earnings = unit_costs(market, plan.rules)[product], "margin" if "margin" in row else "revenue"
    for axes, power, name in zip(pair, (0, 1), ("units", earnings), strict=True):
        heights, worth = past * (past_prices - cost) ** power, (prices - cost) ** power
        label = "past sales, adjusted to the planned period"
        axes.scatter(past_prices, heights, s=8, color="0.7", linewidths=0, label=label, rasterized=True)
        axes.fill_between(prices, *band * worth, color=LEARNED, alpha=0.2, linewidth=0, label="90 % band")
        axes.plot(prices, demand * worth, color=LEARNED, label="expected")
        axes.scatter(row["current_price"], row[f"current_{name}"], 30, HELD_OUT, zorder=5, label="current price")
        axes.scatter(row["price"], row[name], 260, LEARNED, marker="*", edgecolors="white", zorder=4, label="plan")
        # A few freak periods must not flatten the curve.
        top = 1.15 * max(np.quantile(np.append(heights, 0), 0.98), (demand * worth).max(), 1e-9)
        axes.set(
            ylim=(min(0, (demand * worth).min()), top), xlabel="price" * power, ylabel=f"{name} a period" * is_first
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,.10g}")
        axes.locator_params(axis="x", nbins=5)
    pair[0].set_title(f"{literal(history.names[product][:30])}\nelasticity {row['elasticity']:.2f}")
