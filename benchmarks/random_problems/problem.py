"""A problem as plain data. A point holds a value for each variable, and a table of points has one on each line."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from emlopt.solvers.arrays import Floats


class Scale(NamedTuple):
    """A quantity lies within about `spread` of `centre`."""

    centre: float
    spread: float

    @property
    def reach(self) -> float:
        return abs(self.centre) + self.spread


@dataclass(frozen=True)
class Variable:
    scale: Scale
    lower: float = -np.inf
    upper: float = np.inf
    integer: bool = False
    # How the Pyomo model limits it. An output has no limits.
    role: Literal["bounded", "constrained", "fixed", "output"] = "bounded"


@dataclass(frozen=True)
class Polynomial:
    """Each term is a coefficient and the numbers of its one or two variables."""

    terms: tuple[tuple[float, tuple[int, ...]], ...] = ()
    constant: float = 0.0

    @staticmethod
    def linear(coefficients: dict[int, float], constant: float = 0.0) -> "Polynomial":
        return Polynomial(tuple((float(weight), (number,)) for number, weight in coefficients.items()), float(constant))

    @property
    def variables(self) -> set[int]:
        return {number for _, factors in self.terms for number in factors}

    def __add__(self, other: "Polynomial | float") -> "Polynomial":
        if isinstance(other, Polynomial):
            return Polynomial(self.terms + other.terms, self.constant + other.constant)
        return Polynomial(self.terms, self.constant + float(other))

    def __mul__(self, factor: float) -> "Polynomial":
        terms = tuple((weight * float(factor), factors) for weight, factors in self.terms)
        return Polynomial(terms, self.constant * float(factor))

    def of(self, values: Any) -> Any:
        """Of arrays, or of Pyomo's Vars. Both add up in the same order, and so round alike."""
        total = self.constant
        for weight, factors in self.terms:
            term = weight
            for number in factors:
                term = term * values[number]
            total = total + term
        return total

    def at(self, points: Floats) -> Floats:
        return np.broadcast_to(self.of(points.T), len(points))

    def size(self, points: Floats) -> Floats:
        """The sum of the terms' absolute values."""
        positive = Polynomial(tuple((abs(weight), factors) for weight, factors in self.terms), abs(self.constant))
        return positive.at(np.abs(points))

    def shift(self, points: Floats, errors: Floats) -> Floats:
        """The most that it moves if each variable moves by its error."""
        return self.size(np.abs(points) + errors) - self.size(points)


@dataclass(frozen=True)
class Constraint:
    """`body <= 0`, or `body == 0`."""

    body: Polynomial
    equality: bool = False
    # True of the "exactly one" over a category's binaries, which is for emlopt to add.
    implicit: bool = False


@dataclass(frozen=True, eq=False)
class Learner:
    """A trained model. A category is its last input, and `predict` takes the position of its label."""

    kind: str
    model: Any
    predict: Callable[[Floats], Floats]
    output_scales: list[Scale]
    # Between its jumps, no output is steeper than this along each input.
    slopes: Floats
    # Its rounding error is at most `precision * (magnitude + slopes @ |inputs|)`.
    precision: float
    magnitude: float
    jumps: bool = False
    classifier: bool = False
    labels: tuple[Any, ...] = ()
    column_names: tuple[str, ...] = ()


class Choice(NamedTuple):
    """A text category that is a decision: the binary of each label."""

    binaries: list[int]


# A string is a constant label.
Entry = Polynomial | Choice | str


@dataclass(eq=False)
class Embedding:
    """One Predictor: for each of its rows, the inputs and the numbers of the output variables."""

    learner: Learner
    input_scales: list[Scale]
    rows: list[list[Entry]]
    outputs: list[list[int]]
    # The position of the class that each row must get.
    classes: list[int] = field(default_factory=list)
    within: Literal["box", "hull"] | None = None
    data: Floats = field(default_factory=lambda: np.empty((0, 0)))


@dataclass(eq=False)
class Problem:
    """Minimise `cost`, or in the Pyomo model perhaps maximise its negative. Embeddings read earlier ones only."""

    variables: list[Variable] = field(default_factory=list)
    # Binaries of which exactly one is 1. Each group is among the constraints too.
    groups: list[list[int]] = field(default_factory=list)
    embeddings: list[Embedding] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    cost: Polynomial = field(default_factory=Polynomial)
    maximise: bool = False
    # A table of one point. It is a solution, unless the problem is `infeasible` by construction.
    planted: Floats = field(default_factory=lambda: np.empty((1, 0)))
    infeasible: bool = False
    # From any solution, the cost falls without end in this direction.
    ray: dict[int, float] = field(default_factory=dict)
    features: set[str] = field(default_factory=set)

    @property
    def decisions(self) -> list[int]:
        return [number for number, variable in enumerate(self.variables) if variable.role != "output"]
