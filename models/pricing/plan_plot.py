"""The picture of a price plan."""

import numpy as np
from matplotlib.figure import Figure

from emlopt.models.pricing.plan import PricePlan
from emlopt.models.pricing.plot import HELD_OUT, LEARNED

MOST_PRODUCTS = 5


def plot_plan(plan: PricePlan) -> Figure:
    """Demand and revenue against price, for the products that earn most, with the others at their planned prices."""
    market, history = plan.market, plan.market.history
    shown = np.argsort([-row["revenue"] for row in plan.rows], kind="stable")[:MOST_PRODUCTS].tolist()
    planned, (lowest, highest) = np.array([row["price"] for row in plan.rows]), history.seen
    figure = Figure(figsize=(max(3.2 * len(shown), 6), 6), dpi=150, layout="constrained")
    for product, pair in zip(shown, figure.subplots(2, len(shown), sharex="col", squeeze=False).T, strict=True):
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
            axes.spines[["top", "right"]].set_visible(False)
        pair[0].set_title(history.names[product][:30], parse_math=False)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2 + 2 * (len(shown) > 2),
        frameon=False,
    )
    some = f", for the {len(shown)} of {len(planned)} products that earn most" if len(shown) < len(planned) else ""
    figure.suptitle(f"The price plan{some}", fontweight="bold")
    return figure
