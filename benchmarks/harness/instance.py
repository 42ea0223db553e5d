"""A benchmark problem, described once for every tool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Row:
    """One use of the trained model: `outputs == predict(inputs)`. An input is a bounded Var or a float."""

    inputs: list[Any]
    outputs: list[Any]


@dataclass(frozen=True)
class Host:
    """A Pyomo model with one objective, called `objective`, whose rows no tool has tied together yet."""

    model: Any
    rows: list[Row]


@dataclass(frozen=True)
class Instance:
    description: str
    trained: Any
    make_host: Callable[[], Host]


@dataclass(frozen=True)
class Variant:
    """What sets the instances for tuning apart from those for reporting."""

    name: str
    seed: int
    scale: float

    def size(self, nominal: int) -> int:
        return round(nominal * self.scale)


VARIANTS = {variant.name: variant for variant in (Variant("report", 0, 1.0), Variant("tuning", 1, 0.9))}


@dataclass(frozen=True)
class Case:
    """An instance that is not trained yet.

    Attributes:
        baseline: The peer that the family's target refers to; with None, no peer runs.
        limit: Seconds for each tool.
    """

    make: Callable[[Variant], Instance]
    baseline: str | None = "omlt-highs"
    limit: float = 60.0


class MissingDataError(Exception):
    """The instance needs third-party data that is not here."""
