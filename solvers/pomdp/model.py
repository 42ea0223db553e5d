"""A factored POMDP, and its simulator. A prime on a name is that variable in the next step."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import ArrayLike

from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError

# How far from 1 rounding can put the sum of a distribution.
ROUNDING = 1.001e-3


class Table:
    """Numbers with one named axis for each variable that they depend on."""

    def __init__(self, names: Iterable[str], values: ArrayLike) -> None:
        self.names, self.values = tuple(names), np.asarray(values, dtype=float)
        if self.values.ndim != len(set(self.names)) or self.values.ndim != len(self.names):
            raise InputError(f"The table over {self.names} has the shape {self.values.shape}. Name each axis once.")

    def along(self, names: Sequence[str]) -> Floats:
        """With its axes in this order, and one of length 1 for each name that it lacks."""
        moved = self.values.transpose([self.names.index(name) for name in names if name in self.names])
        return moved[tuple(slice(None) if name in self.names else None for name in names)]


@dataclass(frozen=True, eq=False)
class Action:
    """`tables` has, for each variable and observation x, the chances of x'. The reward is the sum of `rewards`."""

    tables: Mapping[str, Table]
    rewards: Sequence[Table] = ()

    @cached_property
    def order(self) -> list[str]:
        """Each name comes after those whose next value it depends on."""
        needs = {
            x: [name[:-1] for name in own.names if name.endswith("'") and name[:-1] != x]
            for x, own in self.tables.items()
        }
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise InputError(f"The next values of {error.args[1]} depend on each other. Break the cycle.") from None


@dataclass(eq=False)
class Pomdp:
    """Maximise the expected discounted sum of rewards.

    Attributes:
        variables: The values of each state variable.
        observations: The values of each observation.
        actions: By name.
        start: Tables whose product is the first belief. A variable that is in none is uniform.
        discount: It may be 1 if the rewards end.
        observed: Variables that are seen exactly, each as an observation of its own name.
    """

    variables: Mapping[str, Sequence[object]]
    observations: Mapping[str, Sequence[object]]
    actions: Mapping[str, Action]
    start: Sequence[Table]
    discount: float
    observed: Sequence[str] = ()
    sizes: dict[str, int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.sizes = {name: len(values) for name, values in self.variables.items()}
        self.sizes |= {
            f"{name}'": len(values) for name, values in (*self.variables.items(), *self.observations.items())
        }
        if not (self.variables and self.actions and all(self.sizes.values()) and 0 <= self.discount <= 1):
            raise InputError("The POMDP needs a variable, an action, a value of each name, and a discount from 0 to 1.")
        for name in (self.variables.keys() & self.observations.keys()) | (set(self.observed) - self.variables.keys()):
            raise InputError(
                f"The observation {name!r} is also a variable, or `observed` names no variable. Correct it."
            )
        checked: dict[tuple[str, int], Table] = {}
        for name, action in self.actions.items():
            for missing in sorted(action.tables.keys() ^ {*self.variables, *self.observations}):
                raise InputError(
                    f"The action {name!r} lacks a table for {missing!r}, or that is unknown. Give one for each name."
                )
            for own in sorted(action.tables, key=action.order.index):
                table = action.tables[own]
                if (own, id(table)) not in checked:
                    checked[own, id(table)] = self._distribution(
                        table, own, f"The table of {own!r} in the action {name!r}"
                    )
            for table in action.rewards:
                self._require_fit(table, self.variables, f"A reward of the action {name!r}")
        for table in self.start:
            self._require_fit(table, self.variables, "A table of the start")
            if table.values.min() < 0 or not table.values.any():
                raise InputError("A table of the start is negative or all zero. Give chances.")
        self.actions = {
            name: Action({own: checked[own, id(table)] for own, table in action.tables.items()}, action.rewards)
            for name, action in self.actions.items()
        }
        if len(named := [name for table in self.start for name in table.names]) > len(set(named)):
            raise InputError("Two tables of the start share a variable. Multiply them into one.")
        uniform = [Table([name], np.ones(self.sizes[name])) for name in self.variables if name not in named]
        self.start = [Table(table.names, table.values / table.values.sum()) for table in (*self.start, *uniform)]

    def _require_fit(self, table: Table, known: Iterable[str], what: str) -> None:
        for name in set(table.names).difference(known):
            raise InputError(f"{what} depends on {name!r}, which it cannot know. Remove that.")
        if (
            table.values.shape != (shape := tuple(self.sizes[name] for name in table.names))
            or not np.isfinite(table.values).all()
        ):
            raise InputError(f"{what} has the shape {table.values.shape}. Give finite numbers in the shape {shape}.")

    def _distribution(self, table: Table, name: str, what: str) -> Table:
        """With its own axis last, and summing to 1 exactly."""
        allowed = [own for own in self.sizes if name in self.observations or own.rstrip("'") in self.variables]
        self._require_fit(table, allowed, what)
        names = [*(own for own in table.names if own != f"{name}'"), f"{name}'"]
        values = np.broadcast_to(table.along(names), [self.sizes[own] for own in names])
        if fault := distribution_fault(values):
            raise InputError(f"{what} {fault[1]}. Correct it.")
        return Table(names, values / values.sum(axis=-1, keepdims=True))

    @property
    def states(self) -> int:
        return math.prod(map(len, self.variables.values()))

    @property
    def seen(self) -> dict[str, Sequence[object]]:
        """All that is seen after a step. An observation's number counts through these, the last one fastest."""
        return {**self.observations, **{name: self.variables[name] for name in self.observed}}

    def draw_start(self, random: np.random.Generator) -> dict[str, int]:
        """A state: the position of each variable's value."""
        state: dict[str, int] = {}
        for table in self.start:
            cell = np.unravel_index(random.choice(table.values.size, p=table.values.ravel()), table.values.shape)
            state |= zip(table.names, map(int, cell), strict=True)
        return state

    def step(
        self, state: Mapping[str, int], action: str, random: np.random.Generator
    ) -> tuple[dict[str, int], dict[str, object], float]:
        """The next state, what is seen, and the reward."""
        own, known = self.actions[action], dict(state)
        # One draw a name, whatever the action, so that policies can be compared on the same luck.
        luck = dict(zip([*self.variables, *self.observations], random.random(len(own.tables)).tolist(), strict=True))
        for name in own.order:
            chances = own.tables[name].values[tuple(known[parent] for parent in own.tables[name].names[:-1])].cumsum()
            known[f"{name}'"] = int(chances.searchsorted(luck[name] * chances[-1], "right"))
        reward = sum(float(table.values[tuple(state[name] for name in table.names)]) for table in own.rewards)
        seen = {name: values[known[f"{name}'"]] for name, values in self.seen.items()}
        return {name: known[f"{name}'"] for name in self.variables}, seen, reward


def distribution_fault(chances: Floats) -> tuple[tuple[int, ...], str] | None:
    """Where the last axis first is no distribution, and why."""
    totals = chances.sum(axis=-1)
    for wrong, cause in ((chances.min(axis=-1) < 0, "has a negative chance"), (~(np.abs(totals - 1) <= ROUNDING), "")):
        if wrong.any():
            where = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            return where, cause or f"sums to {totals[where]:.6g}, not 1"
    return None
