"""A network, with its stable and unstable neurons."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from emlopt.graph.nodes import Affine, Graph, Relu, kind_of
from emlopt.graph.tensor import dense
from emlopt.plots.style import BLUE, ORANGE, Picture, new_figure
from emlopt.predictor import Predictor
from emlopt.rows import LayerBounds, bounded_row
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import UnsupportedError

# A wider layer is a bar of its shares.
MOST_NEURONS_DRAWN, MOST_LAYERS_DRAWN = 64, 40
_STATES = {"unstable: needs a binary": ORANGE, "always on: linear": BLUE, "always off: dropped": "0.8"}


def plot_neurons(predictor: Predictor, row: int = 0) -> Picture:
    """The layers from left to right. A ReLU is unstable if its bounds allow it to be both on and off.

    Args:
        predictor: A Predictor in a concrete model, whose bounds and constraints limit the inputs.
        row: Which of its rows.
    """
    bounded = bounded_row(predictor, row)
    graph = bounded.batch.graph
    shown = [i for i, node in enumerate(graph.nodes) if not isinstance(node, Affine) or i == len(graph.nodes) - 1]
    if not graph.has(Relu) or len(shown) > MOST_LAYERS_DRAWN:
        raise UnsupportedError(
            f"{bounded.trained.name} has no ReLU, or more than {MOST_LAYERS_DRAWN} layers. Draw it with plot_graph."
        )
    layers = bounded.layers()
    unstable, total = sum(own.unstable for own in layers.values()), sum(len(own.lower) for own in layers.values())
    tallest = min(max(graph.nodes[index].size for index in shown), MOST_NEURONS_DRAWN)
    size = max(1.5 * len(shown), 6.5), float(np.clip(0.2 * tallest + 1.8, 3.5, 7))
    figure, (axes,) = new_figure(panel=size, title=f"{predictor.name}: {unstable:,} of {total:,} ReLUs are unstable")
    heights = {
        index: ((count - 1) / 2 - np.arange(count)) / tallest
        for index in shown
        if (count := graph.nodes[index].size) <= MOST_NEURONS_DRAWN
    }
    _draw_weights(axes, graph, shown, heights)
    area = min(0.85 * 72 * (size[1] - 1.5) / tallest, 14) ** 2
    for place, index in enumerate(shown):
        states, colours = np.zeros(graph.nodes[index].size, dtype=np.int64), np.array(["white"])
        if index in layers:
            states, colours = _states(layers[index]), np.array(list(_STATES.values()))
        if index in heights:
            axes.scatter([place] * len(states), heights[index], area, colours[states], edgecolors="0.3", linewidths=0.6)
        else:
            shares = np.bincount(states, minlength=len(colours)) / len(states)
            axes.bar(place, shares, 0.3, 0.5 - shares.cumsum(), color=colours, edgecolor="0.3", linewidth=0.6)
    axes.set_xticks(range(len(shown)), [_label(graph, index, layers) for index in shown])
    axes.set(yticks=[], xlim=(-0.4, len(shown) - 0.6), ylim=(-0.55, 0.55))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    keys = [Line2D([], [], marker="o", linestyle="", color=colour, label=name) for name, colour in _STATES.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _states(layer: LayerBounds) -> Ints:
    return np.select([layer.upper <= 0, layer.lower >= 0], [2, 1], 0)


def _label(graph: Graph, index: int, layers: dict[int, LayerBounds]) -> str:
    node = graph.nodes[index]
    if index in layers:
        return f"{node.size:,} ReLUs\n{layers[index].unstable:,} unstable"
    kind = "output" if isinstance(node, Affine) else kind_of(node)
    return f"{kind}\n{node.size:,}"


def _draw_weights(axes: Axes, graph: Graph, shown: list[int], heights: dict[int, Floats]) -> None:
    """A line for each weight, darker for a larger one."""
    for index in heights:
        node = graph.nodes[index]
        for affine in [node] if isinstance(node, Affine) else map(graph.affine, node.parents):
            for parent, weight in zip(affine.parents, affine.weights, strict=True):
                if parent in heights and affine.size == node.size and (sizes := np.abs(dense(weight))).any():
                    heads, tails = np.nonzero(sizes)
                    places = np.broadcast_to([shown.index(parent), shown.index(index)], (len(heads), 2))
                    lines = np.dstack([places, np.column_stack([heights[parent][tails], heights[index][heads]])])
                    shades = (0.1 + 0.9 * sizes[heads, tails] / sizes.max()) * min(5 / len(heads) ** 0.5, 0.6)
                    axes.add_collection(LineCollection(list(lines), color="k", linewidth=0.6, alpha=shades, zorder=0))
