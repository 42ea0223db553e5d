"""Each tool's time on each instance, on one logarithmic axis."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.families import FAMILIES
from benchmarks.harness.record import Record
from benchmarks.harness.report import grid
from benchmarks.tools import GUROBI_ML, ON_GUROBI, SCIP_ML, SUBJECT

# Shapes as well as colours, for readers who cannot tell the colours apart.
STYLES = {
    SUBJECT: ("#0072b2", "o"),
    "OMLT": ("#d55e00", "s"),
    ON_GUROBI: ("#56b4e9", "D"),
    GUROBI_ML: ("#009e73", "^"),
    SCIP_ML: ("#cc79a7", "v"),
}


def plot(records: list[Record], path: Path) -> None:
    rows = grid([record for record in records if record.ran])
    figure = Figure((9, 1.6 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for height, row in enumerate(rows.values()):
        for column, record in row.items():
            colour, marker = STYLES[column]
            # A little apart, so that tools that stop at the same limit do not hide each other.
            place = record.counted_seconds, height + 0.11 * (list(STYLES).index(column) - 2)
            axes.plot(*place, marker, color=colour, mfc=colour if record.proven else "none", ms=5.5)
    for cases in list(FAMILIES.values())[::2]:
        if heights := [height for height, name in enumerate(rows) if name in cases]:
            axes.axhspan(heights[0] - 0.5, heights[-1] + 0.5, color="0.94", zorder=0)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xscale="log", xlabel="Seconds from trained model to proven optimum", ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(axis="x", color="0.85")
    keys = [Line2D([], [], color=colour, marker=shape, ls="", label=name) for name, (colour, shape) in STYLES.items()]
    keys.append(Line2D([], [], color="0.3", marker="o", mfc="none", ls="", label="hollow: unproven"))
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False, handletextpad=0)
    figure.savefig(path, dpi=130)
