"""The graph of an inspected model, from top to bottom."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from matplotlib.patches import FancyArrowPatch

from emlopt.drawing.style import Picture
from emlopt.solvers.errors import UnsupportedError

if TYPE_CHECKING:
    from emlopt.tools.inspection import Inspection, NodeSummary

MOST_NODES_DRAWN = 150
_COLOURS = {"input": "#e3e3e3", "affine": "#d3e5f5", "relu": "#fbdcb4", "trees": "#cfe8c9", "product": "#f6d0d0"}
_CURVE_COLOUR = "#e2d6f0"
# In inches, which are also the units of the axes.
_COLUMN, _LEVEL, _MARGIN, _TITLE = 2.7, 0.72, 2.6, 0.7


def plot_graph(inspection: Inspection) -> Picture:
    """The graph of an inspected model, with each node below its parents. It stops at 150 nodes."""
    if inspection.refusal is not None:
        raise UnsupportedError(f"There is no graph to draw. {inspection.refusal}")
    nodes = inspection.nodes[:MOST_NODES_DRAWN]
    places = _layout(nodes)
    side, bottom = max(x for x, _ in places) + _MARGIN, min(y for _, y in places) - _LEVEL / 1.5
    figure = Picture(figsize=(2 * side, _LEVEL / 2 + _TITLE - bottom))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-side, side), ylim=(bottom, _LEVEL / 2 + _TITLE))
    axes.set_axis_off()
    axes.text(0, _LEVEL / 2 + _TITLE / 2, _title(inspection), ha="center", va="center", size=10, parse_math=False)
    boxes = []
    for index, (node, place) in enumerate(zip(nodes, places, strict=True)):
        note = "output" if index == len(inspection.nodes) - 1 else node.detail
        label = f"{index}: {node.kind}, size {node.size:,}\n{note}".strip()
        frame = {"boxstyle": "round,pad=0.4", "fc": _COLOURS.get(node.kind, _CURVE_COLOUR), "ec": "0.4"}
        boxes.append(axes.text(*place, label, ha="center", va="center", size=9, bbox=frame).get_bbox_patch())
    # An arrow ends on the frame of a text, which has no size until it is drawn.
    figure.draw_without_rendering()
    for index, node in enumerate(nodes):
        for parent in node.parents:
            (x, top), (_, low) = places[parent], places[index]
            # An edge that skips levels bows around them, and by no more than the margin.
            bow = min(0.9, _MARGIN * 1.3 / (top - low)) * (1 if x < 0 else -1) if top - low > 1.5 * _LEVEL else 0
            arrow = FancyArrowPatch(
                places[parent], places[index], arrowstyle="-|>", connectionstyle=f"arc3,rad={bow}", color="0.35"
            )
            arrow.set(patchA=boxes[parent], patchB=boxes[index], mutation_scale=10)
            axes.add_patch(arrow)
    return figure


def _layout(nodes: tuple[NodeSummary, ...]) -> list[tuple[float, float]]:
    depths: list[int] = []
    levels: dict[int, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        depths.append(max((depths[parent] + 1 for parent in node.parents), default=0))
        levels[depths[-1]].append(index)
    return [
        ((levels[depth].index(index) - (len(levels[depth]) - 1) / 2) * _COLUMN, -depth * _LEVEL)
        for index, depth in enumerate(depths)
    ]


def _title(inspection: Inspection) -> str:
    # Escaped, because the font has no glyph for many characters.
    name = ascii(inspection.name)[1:-1].replace("\\'", "'")
    lines = [name if len(name) <= 56 else f"{name[:12]}...{name[-41:]}"]
    if size := inspection.encoding:
        lines.append(f"{size.binaries:,} binaries, {size.continuous:,} continuous, {size.constraints:,} constraints")
    if len(inspection.nodes) > MOST_NODES_DRAWN:
        lines.append(f"the first {MOST_NODES_DRAWN} of {len(inspection.nodes):,} nodes")
    return "\n".join(lines)
