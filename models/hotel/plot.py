"""The picture of a comparison of policies."""

from emlopt.models.hotel.comparison import Comparison
from emlopt.plots import Picture, draw_samples, new_figure


def plot_comparison(comparison: Comparison) -> Picture:
    """The revenue of a season, and its gain over the best constant price with the same guests."""
    samples, hotel = comparison.earnings.samples, comparison.hotel
    grid = samples["grid"]
    figure, (revenue, gain) = new_figure(2, title=f"{hotel.rooms} rooms, {len(grid)} fresh simulated seasons")
    draw_samples(revenue, samples, "revenue of a season", hotel.bound)
    gains = {name: 100 * (own - grid) / (grid.mean() or 1) for name, own in samples.items()}
    draw_samples(gain, gains, "gain over grid (%)")
    revenue.ticklabel_format(axis="x", scilimits=(-3, 4))
    return figure
