"""The look that all pictures share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# These stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "0.65"


def new_figure(columns: int = 1, rows: int = 1, panel: tuple[float, float] = (5.5, 4.2)) -> tuple[Figure, list[Axes]]:
    """A figure that needs no screen, and its panels row by row. `panel` is in inches."""
    figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), dpi=150, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels
