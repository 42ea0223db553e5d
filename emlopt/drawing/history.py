"""The best objective and the bound over the time of a solve."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from emlopt.drawing.style import BLUE, ORANGE, Picture, literal, new_figure
from emlopt.solvers.progress import Step

if TYPE_CHECKING:
    from emlopt.result import Result


def draw_history(axes: Axes, history: Sequence[Step]) -> None:
    """Draw the steps of one solve on a panel."""
    steps = np.array(history, dtype=float)
    seconds, best, bound = np.where(np.isfinite(steps), steps, np.nan).T
    axes.fill_between(seconds, best, bound, step="post", color="0.92", label="gap")
    for side, colour, marker, label in ((bound, BLUE, "s", "bound"), (best, ORANGE, "o", "best solution")):
        axes.plot(seconds, side, drawstyle="steps-post", color=colour, marker=marker, markevery=[-1], label=label)
    axes.set(xlabel="seconds", xlim=(0, None))
    axes.legend(frameon=False)


def history_figure(named: Mapping[str, "Result"]) -> Picture:
    figure, panels = new_figure(len(named), panel=(5.5 if len(named) < 3 else 4, 4))
    for axes, (name, result) in zip(panels, named.items(), strict=True):
        if axes is not panels[0]:
            axes.sharey(panels[0])
        draw_history(axes, result.history)
        axes.set_title(literal(f"{name or result.method}\n{result.status} after {result.seconds:.2f} s"))
        axes.set_xlim(0, 1.05 * max(own.seconds for own in named.values()))
    panels[0].set(ylabel="objective")
    return figure
