"""What the MILP asks of an encoding that it may have to refine."""

from collections.abc import Sequence
from typing import Protocol

from emlopt.solvers.arrays import Floats
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.program import Program


class Relaxation(Protocol):
    """Mixed-integer rows that every true solution satisfies."""

    @property
    def exact(self) -> bool:
        """Whether only true solutions satisfy them."""

    def write(self, builder: Builder) -> None: ...

    def refine(self, x: Floats | None, fractional: bool = False) -> bool:
        """Tighten where `x` violates the model, or far out if the relaxation was unbounded. False if nothing changed.

        A `fractional` x solves only the LP relaxation of the rows last written.
        """

    def threshold_bounds(self, x: Floats) -> list[ThresholdBounds]:
        """Where the relaxed functions jump: the cells that a solution of the rows last written has chosen."""


def relax(program: Program, relaxations: Sequence[Relaxation], start: Floats | None = None) -> Builder:
    builder = Builder(program, start)
    for relaxation in relaxations:
        relaxation.write(builder)
        checkpoint()
    return builder
