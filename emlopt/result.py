"""What `solve` returns."""

import math
from dataclasses import dataclass

from emlopt.solvers.backend import Status


@dataclass(frozen=True)
class Result:
    """How a solve ended. Values were loaded into the model if, and only if, `objective` is not None.

    Attributes:
        status: `optimal` within the gap, `feasible` if stopped before that, `no_solution` if stopped with
            none, `infeasible` or `unbounded`.
        objective: The value of the loaded solution; 0 for a model with no objective.
        bound: No solution is better than this. It is infinite where nothing is known.
        gap: `|objective - bound| / |objective|`; infinite with no solution.
        max_error: The largest difference between a loaded output and the trained model's own prediction.
        seconds: The wall time of the whole call.
        solver: The back-end.
        method: The methods that ran, in order.
        times: Seconds by activity, such as "reading" and each method. Two methods may run at once.
        interrupted: Whether Ctrl-C ended the solve.
        outside_data: The Predictors, or rows of them, whose inputs lie outside the hull of their `data`.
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
    interrupted: bool
    outside_data: tuple[str, ...]

    def __str__(self) -> str:
        lines = {"status": f"{self.status} after {self.seconds:.2f} s ({self.method}, {self.solver})"}
        if self.objective is not None:
            lines["objective"] = f"{self.objective:.8g}"
        if math.isfinite(self.bound):
            lines["bound"] = f"{self.bound:.8g}" + (f" (gap {self.gap:.3%})" if math.isfinite(self.gap) else "")
        if self.max_error is not None:
            lines["max error"] = f"{self.max_error:.1e} against the trained model's own prediction"
        if self.outside_data:
            more = f" and {len(self.outside_data) - 3} more" if len(self.outside_data) > 3 else ""
            lines["caution"] = f"outside the training data: {', '.join(self.outside_data[:3])}{more}"
        return "\n".join(f"{name:<11}{text}" for name, text in lines.items())
