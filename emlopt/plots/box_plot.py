"""Box plots of what several policies earn."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from emlopt.plots.style import BLUE, GREY, ORANGE
from emlopt.solvers.arrays import Floats


def draw_boxes(axes: Axes, samples: Mapping[str, Floats], label: str, bound: float | None = None) -> None:
    """A triangle marks each mean."""
    means = {"markerfacecolor": ORANGE, "markeredgecolor": ORANGE}
    style = {
        "medianprops": {"color": BLUE},
        "meanprops": means,
        "flierprops": {"markersize": 3, "markeredgecolor": GREY},
    }
    axes.boxplot(list(samples.values()), tick_labels=list(samples), showmeans=True, orientation="horizontal", **style)  # type: ignore[arg-type]
    axes.set(xlabel=label)
    axes.invert_yaxis()
    if bound is not None:
        axes.axvline(bound, color=GREY, linestyle="--", label="bound on the mean")
        axes.legend(frameon=False, loc="lower left")
