"""What `solve` returns."""

import math
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from emlopt.pickling import outcome, public
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.progress import Step
from emlopt.text import aligned, html_table

if TYPE_CHECKING:
    from emlopt.plots import Picture


public(Status)


@outcome(history=Step)
@dataclass(frozen=True)
class Result:
    """How a solve ended. Values were loaded into the model if, and only if, `objective` is not None.

    Attributes:
        status: `optimal` within the gap, `feasible` if stopped before that, `no_solution` if stopped with
            none, `infeasible` or `unbounded`.
        objective: The value of the loaded solution; 0 for a model with no objective.
        bound: No solution is better than this. It is infinite where nothing is known.
        gap: `|objective - bound| / |objective|`, less a float32 model's own rounding; infinite with no solution.
        max_error: The largest difference between a loaded output and the trained model's own prediction.
        seconds: The wall time of the whole call.
        solver: The back-end.
        method: The methods that ran, in order.
        times: Seconds by activity, such as "reading" and each method. Two methods may run at once.
        nodes: The nodes of branch and bound that the back-end explored. emlopt's own searches add none.
        interrupted: Whether Ctrl-C ended the solve.
        outside_data: The Predictors, or rows of them, whose inputs lie outside the hull of their `data`.
        history: `(seconds, objective, bound)` at each gain in either, and at the end.
    """

    status: Status
    objective: float | None
    bound: float
    gap: float
    max_error: float | None
    seconds: float
    solver: str
    method: str
    times: dict[str, float]
    nodes: int
    interrupted: bool
    outside_data: tuple[str, ...]
    history: tuple[Step, ...] = field(repr=False)

    def __str__(self) -> str:
        return aligned(list(self._lines().items()), left=2)

    def _repr_html_(self) -> str:
        times = ", ".join(f"{activity} {seconds:.2f} s" for activity, seconds in self.times.items())
        return html_table("Result", self._lines() | {"time": times})

    def to_dict(self) -> dict[str, Any]:
        """The fields for JSON, without the history. JSON has no infinity, so an unknown bound or gap is None."""
        values = {own.name: getattr(self, own.name) for own in fields(self) if own.repr}
        return {name: None if value in (math.inf, -math.inf) else value for name, value in values.items()}

    def plot(self) -> "Picture":
        """The best objective and the bound over time."""
        from emlopt.drawing.history import history_figure

        return history_figure({"": self})

    def _lines(self) -> dict[str, str]:
        nodes = f", {self.nodes:,} nodes" * (self.nodes > 1)
        lines = {"status": f"{self.status} after {self.seconds:.2f} s ({self.method}, {self.solver}{nodes})"}
        if self.objective is not None:
            lines["objective"] = f"{self.objective:.8g}"
        if math.isfinite(self.bound):
            lines["bound"] = f"{self.bound:.8g}" + (f" (gap {self.gap:.3%})" if math.isfinite(self.gap) else "")
        if self.max_error is not None:
            lines["max error"] = f"{self.max_error:.1e} against the trained model's own prediction"
        if self.outside_data:
            more = f" and {len(self.outside_data) - 3} more" if len(self.outside_data) > 3 else ""
            lines["caution"] = f"outside the training data: {', '.join(self.outside_data[:3])}{more}"
        return lines
