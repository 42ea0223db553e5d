"""Beliefs and values as arrays over the states that what was seen leaves open."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import InputError
from emlopt.solvers.jit.kernels import compiled
from emlopt.solvers.pomdp.flatten import Flat, Steps
from emlopt.solvers.pomdp.model import Pomdp
from emlopt.solvers.pomdp.space import Belief, Successors

MOST_GUESSES, GUESS_WORK, MOST_WORK = 40, 1e8, 2e9


class _Outgoing(NamedTuple):
    """A block's steps. A column is a successor and a state that it can reach, known by its `place` in its block."""

    matrix: csr_array
    transposed: csr_array
    successor: Ints
    place: Ints
    # By column: a value that some policy reaches, for when the successor cannot happen at the belief in hand.
    fallback: Floats
    # By successor: its action and observation, and the size of its block.
    action: Ints
    observation: Ints
    widths: Ints
    # For each run of successors in one block: that block, its size, and the last of them.
    groups: list[list[int]]


def _blocks(model: Pomdp, flat: Flat, values: dict[str, Ints]) -> Ints:
    """The finest parts of the states such that no belief ever spans two."""
    count, steps = len(flat.codes), flat.steps
    if model.observed:
        label = np.ravel_multi_index(
            [values[name] for name in model.observed], [model.sizes[name] for name in model.observed]
        )
        if not np.ptp(label[flat.start > 0]):
            return np.asarray(label)
    label, parts = np.where(flat.start > 0, 0, np.arange(count)), -1
    outcome = np.unique(steps.observation * np.int64(len(model.actions)) + steps.action, return_inverse=True)[1]
    while parts != (parts := len(np.unique(label))):
        # The targets of one block, action and observation belong together.
        _, first, same = np.unique(
            label[steps.source] * (outcome.max() + 1) + outcome, return_index=True, return_inverse=True
        )
        ends = label[steps.target], label[steps.target[first]][same]
        label = connected_components(coo_array((np.ones(len(same), dtype=bool), ends), (count, count)), directed=False)[
            1
        ][label].astype(np.int64)
    return label


@compiled
def _sweep(
    first: Ints, target: Ints, chance: Floats, rewards: Floats, policy: Ints, discount: float, value: Floats, most: int
) -> tuple[float, int]:
    """Gauss-Seidel from the last state, under a policy or, where that is -1, the best action.

    Returns the last change.
    """
    # With no discount, nothing bounds the error that is left, so there must be none.
    actions, tolerance = rewards.shape[1], 1e-8 if discount < 1 else 1e-14
    for sweep in range(most):
        change, largest = 0.0, 0.0
        for state in range(len(value) - 1, -1, -1):
            best = -np.inf
            for action in range(max(policy[state], 0), actions if policy[state] < 0 else policy[state] + 1):
                later, row = 0.0, state * actions + action
                for k in range(first[row], first[row + 1]):
                    later += chance[k] * value[target[k]]
                best = max(best, rewards[state, action] + discount * later)
            change, value[state] = max(change, abs(best - value[state])), best
            largest = max(largest, abs(best))
        if change <= tolerance * largest:
            return change, sweep + 1
    return change, most


def _require_end(values: Floats) -> None:
    if np.isnan(values).any():
        raise InputError("The POMDP has the discount 1, and rewards that do not end. Give a discount below 1.")


class ArraySpace:
    name, exact = "arrays", True

    def __init__(self, model: Pomdp, flat: Flat) -> None:
        self.model, count, actions = model, len(flat.codes), len(model.actions)
        shape = [model.sizes[name] for name in model.variables]
        _, first, part = np.unique(
            _blocks(model, flat, self._values(flat.codes, shape)), return_index=True, return_inverse=True
        )
        # Blocks keep the order in which they were reached, so that one sweep solves a model with a horizon.
        block = first.argsort().argsort()[part]
        order = np.argsort(block, kind="stable")
        number, self._block, self.codes = order.argsort(), block[order], flat.codes[order]
        self.edges = np.searchsorted(self._block, np.arange(len(first) + 1))
        self.start, self.state_values = Belief(0, flat.start[order][: self.edges[1]]), self._values(self.codes, shape)
        row = number[flat.steps.source] * actions + flat.steps.action
        by_row = np.argsort(row, kind="stable")
        source, action, observation, target, chance = flat.steps
        self._steps = Steps(
            number[source[by_row]], action[by_row], observation[by_row], number[target[by_row]], chance[by_row]
        )
        self._first = np.append(0, np.bincount(row, minlength=count * actions).cumsum())
        self._rewards = np.zeros((count, actions))
        for column, own in zip(self._rewards.T, model.actions.values(), strict=True):
            for table in own.rewards:
                column += table.values[tuple(self.state_values[name] for name in table.names)]
        self._outgoing, self._sizes = cache(self._steps_from), np.diff(self.edges)
        self._solve_seeing()

    def _values(self, codes: Ints, shape: list[int]) -> dict[str, Ints]:
        return dict(zip(self.model.variables, np.unravel_index(codes, shape), strict=True))

    def value_of(self, policy: Ints, side: float = 0.0) -> tuple[Floats, int]:
        """Of an action for each state, moved to this side by as much as it may be off, or NaN if it has no end;
        and the sweeps taken.
        """
        steps, discount, value = self._steps, self.model.discount, np.zeros(len(policy))
        most = int(np.clip(MOST_WORK / len(steps.target), 50, 100_000))
        change, sweeps = _sweep(
            self._first, steps.target, steps.chance, self._rewards, policy, float(discount), value, most
        )
        if discount == 1 and sweeps == most:
            value[:] = np.nan
        return value + (side * change * discount / (1 - discount) if discount < 1 else 0.0), sweeps

    def _solve_seeing(self) -> None:
        """The first policies hold one action, or act in each block as if a guess at the hidden part were true."""
        (count, actions), steps, sizes = self._rewards.shape, self._steps, self._sizes
        value, sweeps = self.value_of(np.full(count, -1), 1.0)
        _require_end(value)
        later = np.add.reduceat(steps.chance * value[steps.target], self._first[:-1]).reshape(count, actions)
        self._seeing = np.column_stack([self._rewards + self.model.discount * later, value])
        best, guesses = (
            self._seeing[:, :-1].argmax(axis=1),
            int(min(MOST_GUESSES, GUESS_WORK * actions / (sweeps * len(steps.target)) + 1, sizes.max())),
        )
        guessed = [
            best[self.edges[:-1] + (share * sizes).astype(int)] for share in (np.arange(guesses) + 0.5) / guesses
        ]
        held = [np.full(len(sizes), action) for action in range(actions)]
        self._policies = np.array(list({own.tobytes(): own for own in held + guessed}.values()))
        self._reached = np.array([self.value_of(policy[self._block], -1.0)[0] for policy in self._policies])
        if (ending := ~np.isnan(self._reached[:, 0])).any() and not ending.all():
            self._policies, self._reached = self._policies[ending], self._reached[ending]
        _require_end(self._reached)
        self._steadiest = int(self._reached.sum(axis=1).argmax())

    def _states(self, block: int) -> slice:
        return slice(self.edges[block], self.edges[block + 1])

    def _steps_from(self, block: int) -> _Outgoing:
        actions = self._rewards.shape[1]
        first = self._first[self.edges[block] * actions : self.edges[block + 1] * actions + 1 : actions]
        steps, own = self._steps, slice(first[0], first[-1])
        action, observation, target, chance = (
            steps.action[own],
            steps.observation[own],
            steps.target[own],
            steps.chance[own],
        )
        into = self._block[target]
        _, one, successor = np.unique(
            (into * actions + action) * 2**31 + observation, return_index=True, return_inverse=True
        )
        _, typical, column = np.unique(successor * len(self._block) + target, return_index=True, return_inverse=True)
        matrix = csr_array((chance.copy(), column, first - first[0]), (len(first) - 1, len(typical)))
        matrix.sum_duplicates()
        blocks, widths, reached = into[one], self._sizes[into[one]], target[typical]
        last = np.flatnonzero(np.diff(blocks, append=-1))
        groups = np.column_stack([blocks[last], widths[last], last]).tolist()
        place, fallback = reached - self.edges[into[typical]], self._reached[self._steadiest, reached]
        return _Outgoing(
            matrix, matrix.T, successor[typical], place, fallback, action[one], observation[one], widths, groups
        )

    def successors(self, belief: Belief, only: int | None = None) -> Successors:
        own = self._outgoing(belief.block)
        joint = own.transposed @ belief.weights
        chance: Floats = np.asarray(np.bincount(own.successor, joint))
        possible = chance > 0 if only is None else (chance > 0) & (own.action == only)
        ends, (columns,) = (own.widths * possible).cumsum(), possible[own.successor].nonzero()
        lines, weights = own.successor[columns], np.zeros(ends[-1])
        places = (ends - own.widths)[lines] + own.place[columns]
        weights[places], groups, start = joint[columns] / chance[lines], [], 0
        for block, width, last in own.groups:
            if ends[last] > start:
                groups.append((block, weights[start : (start := ends[last])].reshape(-1, width)))
        return Successors(own.action[possible], own.observation[possible], chance[possible], groups, (columns, places))

    def rewards(self, belief: Belief) -> Floats:
        return self._rewards[self._states(belief.block)].T

    def regress(self, belief: Belief, action: int, successors: Successors, later: Sequence[Floats]) -> Floats:
        own = self._outgoing(belief.block)
        values, (columns, places) = own.fallback.copy(), successors.layout
        values[columns] = np.concatenate(later, axis=None)[places]
        return np.asarray(own.matrix @ (values * (own.action == action)[own.successor]))

    def first_values(self, block: int) -> tuple[Floats, Ints]:
        return self._reached[:, self._states(block)], self._policies[:, block]

    def seeing_values(self, block: int) -> Floats:
        return self._seeing[self._states(block)].T

    def values_in(self, block: int, variable: str) -> Ints:
        """The position of the variable's value in each state of the block."""
        return self.state_values[variable][self._states(block)]

    def marginal(self, belief: Belief, variable: str) -> Floats:
        return np.asarray(
            np.bincount(self.values_in(belief.block, variable), belief.weights, self.model.sizes[variable]), float
        )
