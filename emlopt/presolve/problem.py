"""The problem that every method is given."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from emlopt.bounds.fbbt import tighten_bounds
from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.presolve.joining import join_rows
from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.program import Program

Structure = TypeVar("Structure")


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise a program whose columns the trained models link.

    Attributes:
        original: The program as given, by which solutions are judged.
        presolved: The same, with the bounds that its constraints and the models imply.
        batches: The embedded models. Each computes some columns from others, once for each of its evaluations.
        original_batches: The same before any were joined, if some were. Joining rounds, so these judge solutions.
    """

    original: Program
    presolved: Program
    batches: list[Batch]
    original_batches: list[Batch] | None = None
    _structures: dict[Any, Any] = field(default_factory=dict, init=False)

    @cached_property
    def nonlinear(self) -> list[Batch]:
        return nonlinear_batches(self.batches)

    @cached_property
    def neurons(self) -> int:
        return sum(len(batch) * batch.neurons for batch in self.batches)

    def structure(self, detect: Callable[["Problem"], Structure]) -> Structure:
        """What `detect` finds in this problem. It runs once, however many methods ask."""
        if detect not in self._structures:
            self._structures[detect] = detect(self)
        found: Structure = self._structures[detect]
        return found

    def restricted(self, lower: Floats, upper: Floats, seconds: float) -> "Problem":
        """The subproblem within narrower bounds, presolved again for at most so long."""
        presolved = tighten_bounds(replace(self.presolved, lower=lower, upper=upper), self.batches, seconds)
        return replace(self, presolved=presolved)

    def joined(self) -> "Problem":
        """With the evaluations that share a few decisions as one evaluation of one graph."""
        return replace(self, batches=join_rows(self.batches, self.presolved.size), original_batches=self.batches)

    def without_objective(self) -> "Problem":
        cost = np.zeros(self.original.size)
        return replace(self, original=replace(self.original, cost=cost), presolved=replace(self.presolved, cost=cost))
