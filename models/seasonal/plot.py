"""The picture of one simulated season."""

import numpy as np

from emlopt.models.seasonal.solving import SolvedSeason, play_season
from emlopt.plots import BLUE, GREY, ORANGE, Picture, new_figure


def plot_season(solved: SolvedSeason, seed: int = 0) -> Picture:
    """The price, the stock, and the belief about the chance of a sale at the middle price, with no competitor."""
    (seller, beliefs, truth), demand = play_season(solved, seed), solved.season.demand
    figure, (prices, stock, belief) = new_figure(1, 3, panel=(8, 2.5))
    rounds, asked = np.arange(len(seller.history)) + 1, np.array([own.price for own in seller.history])
    sold = np.array([own.buyer == 0 for own in seller.history])
    prices.step(rounds, asked, where="mid", color=BLUE, label="our price")
    for k, line in enumerate(np.transpose([own.competitor_prices for own in seller.history]), 1):
        prices.step(rounds, line, where="mid", color=GREY, label=f"competitor {k}")
    prices.scatter(rounds[sold], asked[sold], 30, ORANGE, zorder=3, label="a sale")
    stock.step([0, *rounds], solved.season.stock - np.cumsum([0, *sold]), where="post", color=BLUE)
    appeal = demand.appeal(demand.prices)[len(demand.prices) // 2]
    chances = appeal / (1 + appeal)
    low, high = np.transpose(
        [np.quantile(chances, [0.05, 0.95], weights=own, method="inverted_cdf") for own in beliefs]
    )
    belief.fill_between([0, *rounds], low, high, color=BLUE, alpha=0.2, linewidth=0, label="90 % of the belief")
    belief.plot([0, *rounds], beliefs @ chances, color=BLUE, label="its mean")
    belief.axhline(chances[truth], color=ORANGE, linestyle="--", label="the truth")
    labels = "price", "stock", f"chance of a sale at {demand.prices[len(demand.prices) // 2]:.4g}"
    for axes, label in zip((prices, stock, belief), labels, strict=True):
        axes.set(ylabel=label, xlim=(0, solved.season.rounds + 0.5))
        axes.locator_params("x", integer=True)
    belief.set(xlabel="round", ylim=(0, 1))
    stock.set(ylim=(0, None))
    prices.set_title("One simulated season")
    for axes in (prices, belief):
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
