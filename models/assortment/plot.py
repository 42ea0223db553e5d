"""The pictures of an assortment."""

import numpy as np
from matplotlib.axes import Axes

from emlopt.models.assortment.knapsack import Knapsack
from emlopt.models.assortment.methods import Comparison
from emlopt.models.assortment.plan import AssortmentPlan
from emlopt.plots import BLUE, GREY, ORANGE, Picture, new_figure

LEVELS = 40


def _draw_front(axes: Axes, knapsack: Knapsack, label: str, reach: float = np.inf) -> None:
    revenue, satisfaction, threshold = knapsack.revenue, knapsack.satisfaction, knapsack.min_satisfaction
    loosest = Knapsack(revenue, satisfaction, satisfaction.min(), knapsack.shelf).rounded().satisfaction or threshold
    levels = np.linspace(
        max(min(loosest, threshold), threshold - reach), min(satisfaction.max(), threshold + reach), LEVELS
    )
    axes.plot(
        levels,
        [Knapsack(revenue, satisfaction, level, knapsack.shelf).relax().bound for level in levels],
        color=BLUE,
        label=label,
    )
    axes.axvline(threshold, color=GREY, linestyle="--", label="threshold")
    axes.set(xlabel="mean satisfaction", ylabel="revenue", title="What satisfaction costs")


def plot_plan(plan: AssortmentPlan) -> Picture:
    """The front of revenue and satisfaction, and the items that are offered."""
    figure, (front, items) = new_figure(2)
    knapsack, offer, known = plan.knapsack, plan.offer, "predicted " if plan.learned else ""
    _draw_front(front, knapsack, f"most {known}revenue (LP bound)")
    front.lines[-1].set_label("calibrated threshold" if plan.learned else "threshold")
    front.scatter(offer.satisfaction or np.nan, offer.revenue, 200, ORANGE, marker="*", zorder=3, label="the offer")
    size = float(np.clip(8000 / len(offer.chosen), 2, 40))
    for shown, colour, label in ((~offer.chosen, GREY, "left out"), (offer.chosen, ORANGE, "offered")):
        items.scatter(
            knapsack.satisfaction[shown],
            knapsack.revenue[shown],
            size,
            colour,
            linewidths=0,
            label=label,
            rasterized=True,
        )
    scale = "log" if knapsack.revenue.min() > 0 else "linear"
    items.set(xlabel=f"{known}satisfaction", ylabel=f"{known}revenue", yscale=scale, title="The items")
    front.legend(frameon=False)
    items.legend(frameon=False, markerscale=(40 / size) ** 0.5)
    return figure


def plot_comparison(comparison: Comparison) -> Picture:
    """Each method's offer under the true front, and the bandit's regret by round."""
    figure, (front, rounds) = new_figure(2)
    retailer, min_satisfaction = comparison.retailer, comparison.min_satisfaction
    _draw_front(front, Knapsack(retailer.revenue, retailer.satisfaction, min_satisfaction), "true front", 0.02)
    for (name, own), marker, colour in zip(comparison.methods.items(), "os*", ("0.2", GREY, ORANGE), strict=True):
        front.scatter(own.satisfaction, own.revenue, 90, colour, marker=marker, zorder=3, label=name)
        rounds.axhline(100 * own.regret, color=colour, linestyle=":", label=name)
    regrets = [100 * own.regret for own in comparison.bandit]
    rounds.plot(np.arange(len(regrets)) + 1, regrets, "o-", color=BLUE, label="separate, with the bandit")
    rounds.set(xlabel="round", ylabel="regret (%)", ylim=(0, None), title="Learning from further rounds")
    front.legend(frameon=False)
    rounds.legend(frameon=False)
    return figure
