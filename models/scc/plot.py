"""The picture of a mapping."""

from emlopt.models.scc.mapping import scores
from emlopt.models.scc.plan import MappingPlan
from emlopt.plots import Picture, new_figure


def plot_plan(plan: MappingPlan) -> Picture:
    """The chip's simulated temperature and efficiency, under round robin and under the solved mapping."""
    shown = {"Before: round robin": plan.baselines["round robin"], "After: emlopt": plan.best}
    figure, panels = new_figure(2, 2, panel=(4.2, 4.2))
    for row, (name, label, colours) in enumerate(
        (("temperature", "mean temperature (°C)", "inferno"), ("efficiency", "efficiency", "viridis"))
    ):
        grids = [getattr(own.run, name).reshape(plan.chip.rows, -1) for own in shown.values()]
        low, high = min(grid.min() for grid in grids), max(grid.max() for grid in grids)
        for axes, grid, (title, own) in zip(panels[2 * row :], grids, shown.items(), strict=False):
            image, score = axes.imshow(grid, colours, vmin=low, vmax=high), scores(own.simulated)
            axes.set(
                xticks=[],
                yticks=[],
                title=f"{score['count']} cores at 0.97, worst {score['worst']:.3f}" if row else title,
            )
        figure.colorbar(image, ax=panels[2 * row : 2 * row + 2], label=label)
    return figure
