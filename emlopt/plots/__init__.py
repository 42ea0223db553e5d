"""Pictures of models and of solves. They need no screen, and change nothing in matplotlib's global state."""

from emlopt.drawing.history import draw_history
from emlopt.drawing.style import BLUE, GREEN, GREY, ORANGE, Picture, literal, new_figure
from emlopt.plots.graph import plot_graph
from emlopt.plots.history import plot_history
from emlopt.plots.neurons import plot_neurons
from emlopt.plots.relaxation import plot_relaxation
from emlopt.plots.samples import draw_samples
from emlopt.plots.slices import plot_slice

__all__ = [
    "BLUE",
    "GREEN",
    "GREY",
    "ORANGE",
    "Picture",
    "draw_history",
    "draw_samples",
    "literal",
    "new_figure",
    "plot_graph",
    "plot_history",
    "plot_neurons",
    "plot_relaxation",
    "plot_slice",
]
