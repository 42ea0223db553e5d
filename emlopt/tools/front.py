"""`emlopt.pareto`: the front between two objectives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pyomo.core import Constraint, Objective, Param
from pyomo.core.base.objective import ObjectiveData

from emlopt.modeling.expressions import evaluate
from emlopt.pickling import outcome
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.errors import InputError
from emlopt.solvers.options import require_count
from emlopt.text import Printed, aligned
from emlopt.tools.copies import Values, WorkingCopy

if TYPE_CHECKING:
    from emlopt.plots import Picture


@dataclass(frozen=True, eq=False)
class FrontPoint:
    """The two objectives at one solution. It is `proven` if both of its solves ended `optimal`."""

    first: float
    second: float
    proven: bool
    _values: Values

    def load(self) -> None:
        """Put this solution into the model's Vars."""
        self._values.load()


@outcome(points=FrontPoint, _values=Values)
@dataclass(frozen=True, eq=False)
class Front(Printed):
    """The points run from the best first objective to the best second. With none, `status` says why."""

    names: tuple[str, str]
    points: list[FrontPoint]
    status: Status

    def __str__(self) -> str:
        lines = [[f"{p.first:.7g}", f"{p.second:.7g}", "" if p.proven else "(not proven)"] for p in self.points]
        return aligned([[*self.names, ""], *lines], left=0) if lines else f"no points: {self.status}"

    def plot(self) -> "Picture":
        """The first objective against the second."""
        from emlopt.drawing.style import BLUE, literal, new_figure

        figure, (axes,) = new_figure()
        axes.plot([point.second for point in self.points], [point.first for point in self.points], "o:", color=BLUE)
        axes.set(xlabel=literal(self.names[1]), ylabel=literal(self.names[0]), title="Pareto front")
        return figure


def pareto(model: Any, first: Any, second: Any, points: int = 11, **options: Any) -> Front:
    """Solutions at which neither objective can gain unless the other loses, nonconvex parts of the front included.

    The second objective is held to evenly spaced levels. At each, the first is optimised, and then the second again
    without giving any of that up. The model is left as it was.

    Args:
        model: A concrete model.
        first: An Objective of the model, active or not, with its own sense.
        second: Another.
        points: The number of levels. A level that the last point already meets is passed over.
        options: For each `solve`, such as `solver` and `time_limit`.
    """
    require_count("points", points, 2)
    if not (isinstance(first, ObjectiveData) and isinstance(second, ObjectiveData)) or first is second:
        raise InputError(f"pareto is given {first} and {second}. Give two Objectives of the model.")
    search, names = _LevelSearch(model, (first, second), options), (first.name, second.name)
    if not (start := search.best(0)) or not (end := search.best(1)):
        return Front(names, [], search.status)
    found, sign, complete = [start], search.signs[1], True
    for level in np.linspace(sign * start.second, sign * end.second, points)[1:-1].tolist():
        if level < sign * found[-1].second:
            if point := search.best(0, level):
                found.append(point)
            elif search.status is Status.no_solution:
                complete = False
    found.append(end)
    costs = np.array([(point.first, point.second) for point in found]) * search.signs
    alike = 1e-6 * np.maximum(np.ptp(costs, axis=0), 1e-3 * np.abs(costs).max(axis=0))
    kept: list[int] = []
    for index in np.lexsort(costs.T[::-1]).tolist():
        if not kept or costs[index, 1] < costs[kept[-1], 1] - alike[1]:
            kept.append(index)
    proven = complete and all(point.proven for point in found)
    return Front(names, [found[index] for index in kept], Status.optimal if proven else Status.feasible)


class _LevelSearch:
    def __init__(self, model: Any, objectives: tuple[Any, Any], options: dict[str, Any]) -> None:
        self.copy, self.options, self.status = WorkingCopy(model), options, Status.no_solution
        self.objectives = [self.copy.twin(objective, "An objective") for objective in objectives]
        self.signs = [1.0 if objective.is_minimizing() else -1.0 for objective in objectives]
        for objective in self.copy.model.component_data_objects(Objective):
            objective.deactivate()
        extra = self.copy.extra
        extra.level = Param([0, 1], initialize=0.0, mutable=True)
        extra.held = Constraint(
            [0, 1], rule={i: self.signs[i] * self.objectives[i].expr <= extra.level[i] for i in (0, 1)}
        )

    def best(self, leading: int, level: float | None = None) -> FrontPoint | None:
        """The best of one objective with the other held to `level`, and then the best of that other."""
        self.status = self._solve(leading, level)
        if self.status not in (Status.optimal, Status.feasible):
            return None
        reached = self.signs[leading] * evaluate(self.objectives[leading])
        proven = self._solve(1 - leading, reached + 1e-9 * abs(reached)) is self.status is Status.optimal
        return FrontPoint(evaluate(self.objectives[0]), evaluate(self.objectives[1]), proven, self.copy.values())

    def _solve(self, index: int, level: float | None) -> Status:
        extra, objective = self.copy.extra, self.objectives[index]
        extra.held.deactivate()
        if level is not None:
            extra.level[1 - index] = level
            extra.held[1 - index].activate()
        extra.del_component("goal")
        extra.goal = Objective(expr=objective.expr, sense=objective.sense)
        return self.copy.solve(**self.options).status
