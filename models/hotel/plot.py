"""The picture of a comparison of policies."""

from matplotlib.figure import Figure

from emlopt.models.hotel.study import Comparison
from emlopt.plots.box_plot import draw_boxes
from emlopt.plots.style import new_figure


def plot_comparison(comparison: Comparison) -> Figure:
    """The revenue of a season, and its gain over the best constant price with the same guests."""
    figure, (revenue, gain) = new_figure(2)
    grid = comparison.revenue["grid"]
    draw_boxes(revenue, comparison.revenue, "revenue of a season", comparison.bound)
    draw_boxes(
        gain,
        {name: 100 * (own - grid) / (grid.mean() or 1) for name, own in comparison.revenue.items()},
        "gain over grid (%)",
    )
    revenue.ticklabel_format(axis="x", scilimits=(-3, 4))
    figure.suptitle(f"{comparison.policies['grid'].rule.rooms} rooms, {len(grid)} fresh simulated seasons")
    return figure
