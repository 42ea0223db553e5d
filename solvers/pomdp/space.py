"""What the solver needs of a representation.

In each, a belief and a value are arrays whose product is the expectation.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.pomdp.model import Pomdp


class Belief(NamedTuple):
    """The `block` stands for all that is known for sure, and the `weights` are the chances of the rest."""

    block: int
    weights: Floats


class Successors(NamedTuple):
    """A line for each action and observation. `groups` has their beliefs in order, by runs that share a block."""

    action: Ints
    observation: Ints
    chance: Floats
    groups: Sequence[tuple[int, Floats]]
    # Whatever the representation needs to find them again.
    layout: tuple[Ints, ...] = ()

    def belief(self, line: int) -> Belief:
        for block, weights in self.groups:
            if line < len(weights):
                return Belief(block, weights[line].copy())
            line -= len(weights)
        raise IndexError(line)


class Space(Protocol):
    name: str
    model: Pomdp
    # False if beliefs and values are approximate, so that they bound nothing.
    exact: bool
    start: Belief

    def successors(self, belief: Belief, only: int | None = None) -> Successors:
        """Those of `only` one action may be all that it gives."""

    def rewards(self, belief: Belief) -> Floats:
        """The values of one step, a line for each action."""

    def regress(self, belief: Belief, action: int, successors: Successors, later: Sequence[Floats]) -> Floats:
        """The expected value after the action, given in `later` a value for each successor, by group."""

    def first_values(self, block: int) -> tuple[Floats, Ints]:
        """Values that some policies reach, and their first actions."""

    def seeing_values(self, block: int) -> Floats:
        """If the state were seen: a line for each action, and then the one that those were regressed from."""

    def marginal(self, belief: Belief, variable: str) -> Floats: ...
