"""A model's prediction along each decision, through the solution."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from pyomo.core import value
from pyomo.core.base.var import VarData
from pyomo.core.expr import identify_variables

from emlopt.drawing.style import BLUE, ORANGE, Picture, literal, new_figure
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.predictor.entries import suggestion
from emlopt.modeling.rows import BoundedRow, bounded_row
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError
from emlopt.solvers.options import require_count

MOST_PANELS, POINTS = 6, 400


class _Slice(NamedTuple):
    """The graph's inputs along one decision, where each stands on the axis, and where the solution does."""

    points: Floats
    places: Floats
    chosen: float
    labels: Sequence[str] = ()


def plot_slice(predictor: Predictor, along: Any = None, row: int = 0, output: int | None = None) -> Picture:
    """The trained model's own prediction as one input moves within its bounds, while the others keep their values.

    Args:
        predictor: A Predictor in a solved model.
        along: An input's Var, name or position, or a list of those. By default the first six that are decisions.
        row: Which of the Predictor's rows.
        output: Which output. By default the last of two, as for a binary classifier, and else the highest.
    """
    bounded = bounded_row(predictor, row)
    trained, entries = bounded.trained, predictor.declaration.rows[row].entries
    solution = _solution(predictor.name, entries)
    predicted = trained.predict(solution[None])[0]
    output = (1 if len(predicted) == 2 else int(predicted.argmax())) if output is None else output
    require_count(f"The output of {predictor.name}", output, 0, len(predicted) - 1)
    slices = {
        column: _slice(bounded, solution, column, entries[column])
        for column in _columns(predictor, bounded, entries, along)
    }

    across, classes = min(len(slices), 3), trained.export.classes
    figure, panels = new_figure(across, -(-len(slices) // across), (5.5, 4) if across == 1 else (3.9, 3.4))
    for axes, (column, own) in zip(panels, slices.items(), strict=False):
        if axes is not panels[0]:
            axes.sharey(panels[0])
        _draw(axes, own, trained.predict(own.points)[:, output], predicted[output])
        axes.set_xlabel(literal(_name(bounded, entries, column)))
    for axes in panels[len(slices) :]:
        axes.remove()
    which = f"class {classes[output]}" if classes and len(classes) == len(predicted) else f"output {output}"
    panels[0].set_ylabel(literal(predictor.name if len(predicted) == 1 else f"{predictor.name}: {which}"))
    panels[0].legend(frameon=False)
    return figure


def _solution(name: str, entries: list[Any]) -> Floats:
    for variable in (own for entry in entries for own in identify_variables(entry) if own.value is None):
        raise InputError(f"{variable.name}, an input of {name}, has no value. Solve the model first.")
    return np.array([value(entry) for entry in entries], dtype=float)


def _name(bounded: BoundedRow, entries: list[Any], column: int) -> str:
    if names := bounded.trained.column_names:
        return names[column]
    return (
        text
        if not isinstance(entries[column], float) and len(text := str(entries[column])) <= 40
        else f"input {column}"
    )


def _columns(predictor: Predictor, bounded: BoundedRow, entries: list[Any], along: Any) -> list[int]:
    trained, (lower, upper) = bounded.trained, bounded.input_ranges()
    free = lower < upper
    for category, places in trained.one_hot_places():
        free[category.column] = free[places].any()
    decisions = np.flatnonzero(free[: trained.width]).tolist()
    names = [_name(bounded, entries, column) for column in decisions]
    if not decisions:
        raise InputError(f"No input of {predictor.name} is free to move, so there is no slice. Unfix one.")

    def column_of(wanted: Any) -> int:
        for column, name in zip(decisions, names, strict=True):
            if wanted is entries[column] or (isinstance(wanted, str | int) and wanted in (name, column)):
                return int(column)
        raise InputError(f"{predictor.name} has no decision {wanted} among its inputs. {suggestion(wanted, names)}")

    wanted = along if isinstance(along, list | tuple) else [] if along is None else [along]
    return list(map(column_of, wanted)) or decisions[:MOST_PANELS]


def _slice(bounded: BoundedRow, solution: Floats, column: int, entry: Any) -> _Slice:
    lower, upper = bounded.input_ranges()
    for category, places in bounded.trained.one_hot_places():
        if category.column == column:
            allowed = np.flatnonzero(upper[places] > 0.5)
            points = np.tile(solution, (len(allowed), 1))
            points[:, places], points[:, column] = np.eye(len(places))[allowed], np.take(category.numbers, allowed)
            labels = [literal(category.labels[index]) for index in allowed.tolist()]
            return _Slice(points, np.arange(len(allowed), dtype=float), int(solution[places][allowed].argmax()), labels)
    # Only an input that the model is linear in can be unbounded.
    reach = max(abs(solution[column]), 1.0)
    low, high = np.nan_to_num(
        [lower[column], upper[column]], posinf=solution[column] + reach, neginf=solution[column] - reach
    )
    steps = np.append(np.linspace(low, high, POINTS), solution[column])
    steps = np.unique(steps.round() if isinstance(entry, VarData) and entry.is_integer() else steps)
    points = np.tile(solution, (len(steps), 1))
    points[:, column] = steps
    return _Slice(points, steps, solution[column])


def _draw(axes: Axes, own: _Slice, predictions: Floats, at_solution: float) -> None:
    style: dict[str, Any] = {"marker": "o", "linestyle": ""} if own.labels else {}
    axes.plot(own.places, predictions, color=BLUE, label="prediction", **style)
    axes.scatter(own.chosen, at_solution, 220, ORANGE, marker="*", edgecolors="white", zorder=3, label="solution")
    if own.labels:
        axes.set_xticks(own.places, own.labels, rotation=90 * (sum(map(len, own.labels)) > 36))
        axes.set_xlim(-0.5, len(own.labels) - 0.5)
