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
    """An instance that is not trained yet, and the tools that emlopt is compared with on it."""

    make: Callable[[Variant], Instance]
    peers: tuple[str, ...]
