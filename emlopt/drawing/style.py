"""The look that all pictures share."""

import os
from io import BytesIO
from typing import Self

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emlopt.solvers.errors import InputError

# These stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "0.65"
_NOTEBOOK_DPI = 90


class Picture(Figure):
    """A matplotlib Figure that a notebook shows without pyplot."""

    def save(self, path: str | os.PathLike[str]) -> Self:
        """Write the picture, in the format of the file's ending, and return it for a notebook to show."""
        try:
            self.savefig(path)
        except (OSError, ValueError) as error:
            raise InputError(f"The picture cannot be saved as '{path}': {error}. Choose another path.") from None
        return self

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png", dpi=_NOTEBOOK_DPI)
        return image.getvalue()


def new_figure(
    columns: int = 1, rows: int = 1, panel: tuple[float, float] = (5.5, 4.2), title: str = ""
) -> tuple[Picture, list[Axes]]:
    """An empty picture, and its panels row by row. `panel` is the size of each in inches."""
    figure = Picture(figsize=(panel[0] * columns, panel[1] * rows), dpi=150, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    if title:
        figure.suptitle(literal(title), fontweight="bold")
    return figure, panels


def literal(text: object) -> str:
    """Users' text, which matplotlib would read as mathematics between two dollar signs."""
    return str(text).replace("$", r"\$")
