"""Box plots of what several policies earn."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes

from emlopt.drawing.style import BLUE, GREY, ORANGE, literal
from emlopt.solvers.arrays import Floats


def draw_samples(axes: Axes, samples: Mapping[str, Floats], label: str, bound: float | None = None) -> None:
    """Draw a box plot of each sample on a panel. A triangle marks each mean."""
    means = {"markerfacecolor": ORANGE, "markeredgecolor": ORANGE}
    style: dict[str, Any] = {
        "medianprops": {"color": BLUE},
        "meanprops": means,
        "flierprops": {"markersize": 3, "markeredgecolor": GREY},
    }
    axes.boxplot(
        list(samples.values()),
        tick_labels=list(map(literal, samples)),
        showmeans=True,
        orientation="horizontal",
        **style,
    )
    axes.set(xlabel=label)
    axes.invert_yaxis()
    if bound is not None:
        axes.axvline(bound, color=GREY, linestyle="--", label="bound on the mean")
        axes.legend(frameon=False, loc="lower left")
