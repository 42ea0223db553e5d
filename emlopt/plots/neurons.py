"""A network, with its stable and unstable neurons."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from emlopt.drawing.style import BLUE, ORANGE, Picture, new_figure
from emlopt.graph.nodes import Affine, Graph, Input, Relu
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.rows import LayerBounds, bounded_row
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import UnsupportedError

# A wider layer is a bar of its shares.
MOST_NEURONS_DRAWN, MOST_LAYERS_DRAWN = 64, 40
_STATES = {"unstable: needs a binary": ORANGE, "always on: linear": BLUE, "always off: dropped": "0.8"}


def plot_neurons(predictor: Predictor, row: int = 0) -> Picture:
    """The inputs, the layers of ReLUs and the outputs. A ReLU is unstable if its bounds allow it to be both on and off.

    Args:
        predictor: A Predictor in a concrete model, whose bounds and constraints limit the inputs.
        row: Which of its rows.
    """
    bounded = bounded_row(predictor, row)
    graph = bounded.batch.graph
    shown = [i for i, node in enumerate(graph.nodes) if isinstance(node, Input | Relu) or i == len(graph.nodes) - 1]
    if not graph.has(Relu) or len(shown) > MOST_LAYERS_DRAWN:
        raise UnsupportedError(
            f"{bounded.trained.name} has no ReLU, or more than {MOST_LAYERS_DRAWN} layers. Draw it with plot_graph."
        )
    layers = bounded.layers()
    unstable, total = sum(own.unstable for own in layers.values()), sum(len(own.lower) for own in layers.values())
    # A required class adds its scores to the graph's outputs.
    counts = {index: graph.nodes[index].size for index in shown} | {shown[-1]: bounded.trained.graph.output_size}
    tallest = min(max(counts.values()), MOST_NEURONS_DRAWN)
    size = max(1.5 * len(shown), 6.5), float(np.clip(0.2 * tallest + 1.8, 3.5, 6))
    figure, (axes,) = new_figure(panel=size, title=f"{predictor.name}: {unstable:,} of {total:,} ReLUs are unstable")
    heights = {
        index: np.linspace(0.5, -0.5, count) * ((count - 1) / tallest) ** 0.5
        for index, count in counts.items()
        if count <= MOST_NEURONS_DRAWN
    }
    _draw_weights(axes, graph, shown, heights)
    for place, index in enumerate(shown):
        states, colours = np.zeros(counts[index], dtype=np.int64), np.array(["white"])
        if index in layers:
            states, colours = _states(layers[index]), np.array(list(_STATES.values()))
        if index in heights:
            area = min(60 * (size[1] - 1.5) / (tallest * len(states)) ** 0.5, 14) ** 2
            axes.scatter([place] * len(states), heights[index], area, colours[states], edgecolors="0.3", linewidths=0.6)
        else:
            shares = np.bincount(states, minlength=len(colours)) / len(states)
            axes.bar(place, shares, 0.3, 0.5 - shares.cumsum(), color=colours, edgecolor="0.3", linewidth=0.6)
    axes.set_xticks(range(len(shown)), [_label(index, count, layers) for index, count in counts.items()])
    axes.set(yticks=[], xlim=(-0.4, len(shown) - 0.6), ylim=(-0.55, 0.55))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    keys = [Line2D([], [], marker="o", linestyle="", color=colour, label=name) for name, colour in _STATES.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _states(layer: LayerBounds) -> Ints:
    return np.select([layer.upper <= 0, layer.lower >= 0], [2, 1], 0)


def _label(index: int, count: int, layers: dict[int, LayerBounds]) -> str:
    if index in layers:
        return f"{count:,} ReLUs\n{layers[index].unstable:,} unstable"
    return f"{count:,} {'output' if index else 'input'}{'s' * (count > 1)}"


def _draw_weights(axes: Axes, graph: Graph, shown: list[int], heights: dict[int, Floats]) -> None:
    """A line for each weight, darker for a larger one. It leads straight through any other kind of node."""
    for source in heights:
        reach: dict[int, Floats] = {source: np.eye(graph.nodes[source].size)}
        for index, node in enumerate(graph.nodes[source + 1 :], source + 1):
            if isinstance(node, Affine):
                parts = [abs(w) @ reach[p] for p, w in zip(node.parents, node.weights, strict=True) if p in reach]
            else:
                parts = [reach[p] for p in node.parents if p in reach and not node.traits.is_piecewise_constant]
            if parts and index not in shown:
                reach[index] = np.sum(parts, axis=0)
            elif parts and index in heights and (sizes := np.sum(parts, axis=0)[: len(heights[index])]).any():
                heads, tails = np.nonzero(sizes)
                places = np.broadcast_to([shown.index(source), shown.index(index)], (len(heads), 2))
                lines = np.dstack([places, np.column_stack([heights[source][tails], heights[index][heads]])])
                shades = (0.1 + 0.9 * sizes[heads, tails] / sizes.max()) * min(5 / len(heads) ** 0.5, 0.6)
                axes.add_collection(LineCollection(list(lines), color="k", linewidth=0.6, alpha=shades, zorder=0))
