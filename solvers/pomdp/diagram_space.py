"""Beliefs as products, and values as sums, over clusters of variables. Values go back a step as decision diagrams.

A step couples neighbouring clusters. The belief is then replaced by its marginals, and the value by the sum that is
nearest under the belief. That bounds the size of every diagram. With one cluster, nothing is approximate.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import InputError
from emlopt.solvers.pomdp.diagrams import MOST_ENTRIES, MOST_WORK, Diagrams
from emlopt.solvers.pomdp.model import Pomdp, Table
from emlopt.solvers.pomdp.space import Belief, Successors

MOST_EXACT_STATES, MOST_OBSERVATIONS, LARGEST_TABLE = 1024, 4096, 100_000
SEEING_STEPS, SAMPLED_STATES = 40, 1500
# NumPy's stubs lack the form that numbers its axes.
_einsum: Any = np.einsum


class _Contraction:
    """The sum of a product over all names but `kept`, of some fixed tables and the beliefs of some clusters."""

    def __init__(
        self, space: "DiagramSpace", tables: Sequence[Table], clusters: Iterable[int], kept: Sequence[str]
    ) -> None:
        self.clusters = sorted(clusters)
        scopes = [*(table.names for table in tables), *(space.clusters[c] for c in self.clusters)]
        names = list(dict.fromkeys(name for scope in (*scopes, kept) for name in scope))
        size = math.prod(space.model.sizes[name] for name in names)
        if len(names) > 50 or size > 256 * MOST_ENTRIES:
            raise InputError(
                f"The next values of {list(kept)} depend on too much for decision diagrams. Give them fewer parents."
            )
        self._axes, self._kept = ([[names.index(name) for name in scope] for scope in own] for own in (scopes, [kept]))
        self._tables, self._optimise = [table.values for table in tables], size > 4096

    def __call__(self, parts: Sequence[Floats]) -> Floats:
        arrays = [*self._tables, *(parts[cluster] for cluster in self.clusters)]
        operands: list[Any] = [item for pair in zip(arrays, self._axes, strict=True) for item in pair]
        return np.asarray(_einsum(1.0, [], *operands, self._kept[0], optimize=self._optimise))


class DiagramSpace:
    name = "diagrams"

    def __init__(self, model: Pomdp, cluster_states: int | None = None) -> None:
        """Neighbouring variables share a cluster of up to `cluster_states`: by default all if they are few,
        else none.
        """
        self.model, self._seen = model, [f"{name}'" for name in model.seen]
        self._seen_shape = [model.sizes[name] for name in self._seen]
        if model.discount == 1 or model.observed or math.prod(self._seen_shape) > MOST_OBSERVATIONS:
            raise InputError(
                f"The POMDP has {model.states:,} states. Decision diagrams need a discount below 1, "
                "no `observed` variables "
                f"and at most {MOST_OBSERVATIONS} joint observations. Make it small enough for arrays."
            )
        if (
            max(table.values.size for action in model.actions.values() for table in action.tables.values())
            > LARGEST_TABLE
        ):
            raise InputError(
                f"The POMDP has a table of over {LARGEST_TABLE:,} entries, too many for decision diagrams. "
                "Factor its states into several variables, or make its steps sparse enough for arrays."
            )
        most = cluster_states or (MOST_EXACT_STATES if model.states <= MOST_EXACT_STATES else 1)
        self.clusters: list[list[str]] = [[]]
        for name in model.variables:
            if self.clusters[-1] and math.prod(model.sizes[own] for own in (*self.clusters[-1], name)) > most:
                self.clusters.append([])
            self.clusters[-1].append(name)
        self.exact, self._actions = len(self.clusters) == 1, list(model.actions.values())
        self._cluster_of = {name: number for number, names in enumerate(self.clusters) for name in names}
        self._shapes = [[model.sizes[name] for name in names] for names in self.clusters]
        self._slices = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(math.prod, self._shapes)]).tolist())]
        self._contraction = cache(lambda tables, clusters, kept: _Contraction(self, tables, clusters, kept))
        self._plan = cache(self._plan_of)
        starts = [
            self._contraction(tuple(own for own in model.start if set(own.names) & set(names)), (), (*names,))([])
            for names in self.clusters
        ]
        self.start = Belief(0, np.concatenate(starts, axis=None))
        self._wide = [
            [table for table in action.rewards if len(self._touched(table.names)) > 1] for action in self._actions
        ]
        pairs = zip(self._actions, self._wide, strict=True)
        self._narrow = np.array(
            [self._nearest([own for own in action.rewards if own not in wide], self.start) for action, wide in pairs]
        )
        self._forget()
        self._seeing = self._solve_seeing()

    def _forget(self) -> None:
        names = [own for name in self.model.variables for own in (name, f"{name}'")]
        self._diagrams = Diagrams({name: self.model.sizes[name] for name in (*self._seen, *names)})
        self._diagram_of = cache(self._diagrams.from_table)

    def _parts(self, weights: Floats) -> list[Floats]:
        return [weights[own].reshape(shape) for own, shape in zip(self._slices, self._shapes, strict=True)]

    def _touched(self, names: Iterable[str]) -> frozenset[int]:
        return frozenset(self._cluster_of[name] for name in names if name in self._cluster_of)

    def _needed(self, action: int, names: Iterable[str]) -> tuple[Table, ...]:
        """The tables of these next values and of all that they depend on, children first."""
        own, wanted, tables = self._actions[action], set(names), []
        for name in reversed(own.order):
            if f"{name}'" in wanted:
                tables.append(own.tables[name])
                wanted.update(own.tables[name].names)
        return tuple(tables)

    def _plan_of(self, action: int) -> list[tuple[_Contraction, bool]]:
        """For the observations and then each cluster: its chances, and whether those are joint with the
        observations'.
        """

        def joint(names: Sequence[str]) -> _Contraction:
            tables = self._needed(action, names)
            return self._contraction(tables, self._touched(name for table in tables for name in table.names), (*names,))

        plan, sensors = [(joint(self._seen), True)], set(self._needed(action, self._seen))
        for names in ([f"{name}'" for name in names] for names in self.clusters):
            linked = bool(
                set(joint(names).clusters) & set(plan[0][0].clusters) or sensors & set(self._needed(action, names))
            )
            plan.append((joint([*self._seen, *names] if linked else names), linked))
        return plan

    def successors(self, belief: Belief, only: int | None = None) -> Successors:
        actions, count = (
            np.arange(len(self._actions)) if only is None else np.array([only]),
            math.prod(self._seen_shape),
        )
        parts, beliefs, chances = self._parts(belief.weights), np.empty((len(actions), count, len(belief.weights))), []
        computed = cache(lambda contraction: contraction(parts).ravel())
        for action, lines in zip(actions.tolist(), beliefs, strict=True):
            (seen, _), *plan = self._plan(action)
            chances.append(computed(seen))
            for own, (contraction, linked) in zip(self._slices, plan, strict=True):
                lines[:, own] = computed(contraction).reshape(count if linked else 1, -1)
        weights = beliefs.reshape(-1, len(belief.weights)) + (np.concatenate(chances) == 0)[:, None]
        starts = [own.start for own in self._slices]
        weights /= np.add.reduceat(weights, starts, axis=1).repeat(np.diff([*starts, weights.shape[1]]), axis=1)
        return Successors(
            actions.repeat(count), np.tile(np.arange(count), len(actions)), np.concatenate(chances), [(0, weights)]
        )

    def _nearest(self, tables: Iterable[Table], belief: Belief) -> Floats:
        """The sum over clusters with the least squared error under the belief. It keeps the expectation."""
        total = np.zeros(len(belief.weights))
        sums, parts = self._parts(total), self._parts(belief.weights)
        for table in tables:
            touched = sorted(self._touched(table.names)) or [0]
            names = [name for cluster in touched for name in self.clusters[cluster]]
            values, axes = (
                table.along(names),
                [[names.index(name) for name in self.clusters[cluster]] for cluster in touched],
            )
            for cluster, kept in zip(touched, axes, strict=True):
                others: list[Any] = [
                    item
                    for own, scope in zip(touched, axes, strict=True)
                    if own != cluster
                    for item in (parts[own], scope)
                ]
                sums[cluster] += (given := _einsum(values, list(range(len(names))), *others, kept))
            sums[touched[0]] -= (len(touched) - 1) * (given * parts[touched[-1]]).sum()
        return total

    def rewards(self, belief: Belief) -> Floats:
        return self._narrow + [self._nearest(own, belief) for own in self._wide] if any(self._wide) else self._narrow

    def _eliminated(self, later: Table, tables: tuple[Table, ...]) -> Table:
        """Variable elimination, which passes over whatever the diagram does not depend on."""
        if self._diagrams.work > MOST_WORK / 4:
            self._forget()
        diagrams = self._diagrams
        root = diagrams.from_table(later)
        for table in tables:
            if table.names[-1] in diagrams.support(root):
                root = diagrams.sum_out(diagrams.multiply(root, self._diagram_of(table)), table.names[-1])
        return diagrams.to_table(root)

    def regress(self, belief: Belief, action: int, successors: Successors, later: Sequence[Floats]) -> Floats:
        values, terms = later[0][successors.action == action], []
        for names, own, shape in zip(self.clusters, self._slices, self._shapes, strict=True):
            table = Table(
                [*self._seen, *(f"{name}'" for name in names)], values[:, own].reshape(*self._seen_shape, *shape)
            )
            terms.append(self._eliminated(table, self._needed(action, table.names)))
        return self._nearest(terms, belief)

    def _solve_seeing(self) -> Floats:
        """Value iteration. With several clusters it is fitted to states near those that random actions reach."""
        random, belief, beliefs = np.random.default_rng(0), self.start, []
        for _ in range(0 if self.exact else 30):
            beliefs.append(belief.weights)
            successors = self.successors(belief, int(random.integers(len(self._actions))))
            belief = successors.belief(int(successors.chance.argmax()))
        states = np.eye(len(belief.weights))
        if beliefs:
            noisy = np.log(np.repeat(beliefs, SAMPLED_STATES // len(beliefs), axis=0) + 0.05)
            noisy += random.gumbel(size=noisy.shape)
            states = np.hstack(
                [1.0 * (noisy[:, own] == noisy[:, own].max(axis=1, keepdims=True)) for own in self._slices]
            )
        belief, fit = Belief(0, states.mean(axis=0)), np.linalg.pinv(states) if beliefs else states
        following = self._constant(max(sum(table.values.max() for table in own.rewards) for own in self._actions))
        for _ in range(SEEING_STEPS):
            value, eliminated = following, cache(self._eliminated)
            later = [
                Table([f"{name}'" for name in names], part)
                for names, part in zip(self.clusters, self._parts(value), strict=True)
            ]
            nearest = cache(lambda table: self._nearest([table], belief))
            ahead = [
                sum(nearest(eliminated(own, self._needed(action, own.names))) for own in later)
                for action in range(len(self._actions))
            ]
            by_action = self.rewards(belief) + self.model.discount * np.array(ahead)
            following = fit @ (states @ by_action.T).max(axis=1)
        return np.vstack([by_action, value])

    def _constant(self, reward: float) -> Floats:
        return np.full(len(self.start.weights), reward / (1 - self.model.discount) / len(self.clusters))

    def first_values(self, block: int) -> tuple[Floats, Ints]:
        least = [sum(table.values.min() for table in action.rewards) for action in self._actions]
        return self._constant(max(least))[None], np.array([np.argmax(least)])

    def seeing_values(self, block: int) -> Floats:
        return self._seeing

    def marginal(self, belief: Belief, variable: str) -> Floats:
        names = self.clusters[cluster := self._cluster_of[variable]]
        return np.asarray(
            self._parts(belief.weights)[cluster].sum(axis=tuple(i for i, own in enumerate(names) if own != variable))
        )
