"""The picture of policies' profits, and of one episode's routes."""

import numpy as np

from emlopt.models.cargo.comparison import Comparison
from emlopt.plots import GREY, Picture, draw_samples, new_figure


def plot_comparison(comparison: Comparison) -> Picture:
    """The routes are those of the first policy in the first episode."""
    figure, (profits, area) = new_figure(2, panel=(5.8, 4.8))
    instance, outcomes = comparison.trainer.instance, comparison.outcomes
    draw_samples(profits, comparison.earnings.samples, "profit of an episode")
    name, tour = next((name, own.tours[0]) for name, own in outcomes.items())
    x, y = instance.points.T
    area.scatter(x[1:], y[1:], 25, GREY)
    area.scatter(x[0], y[0], 70, "black", marker="s", zorder=4, label="depot")
    units = np.zeros(len(instance.points), dtype=int)
    for vehicle, route in enumerate(tour.routes, 1):
        sites, loads = np.transpose(route)
        np.add.at(units, sites, loads)
        area.plot(
            *instance.points[[0, *sites, 0]].T, "o-", label=f"vehicle {vehicle}: {loads.sum()} of {instance.capacity}"
        )
    for site in np.flatnonzero(units):
        area.annotate(str(units[site]), tuple(instance.points[site]), (4, 4), textcoords="offset points", fontsize=8)
    area.set(title=f"First episode, by '{name}': units picked up", aspect="equal")
    area.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
