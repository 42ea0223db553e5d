"""Algebraic decision diagrams over variables with any number of values. Equal functions are one node."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError
from emlopt.solvers.pomdp.model import Table

MOST_WORK, MOST_ENTRIES = 1_500_000, 2**22
ZERO, ONE = 0, 1


class Diagrams:
    """A diagram is the number of its root. Variables are tested in the order of `sizes`."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self.names, self._sizes = list(sizes), list(sizes.values())
        self._level_of, self._bottom = {name: level for level, name in enumerate(sizes)}, len(sizes)
        # For each node: its level, and its children or, at the bottom, its number.
        self._nodes: list[tuple[int, Any]] = []
        self._unique: dict[tuple[int, Any], int] = {}
        self._results: dict[tuple[object, int, int], int] = {}
        self.constant(0.0)
        self.constant(1.0)

    @property
    def work(self) -> int:
        return len(self._nodes) + len(self._results)

    def _node(self, level: int, content: Any) -> int:
        if level < self._bottom and content.count(content[0]) == len(content):
            return int(content[0])
        if (node := self._unique.get(key := (level, content))) is None:
            node = self._unique[key] = len(self._nodes)
            self._nodes.append(key)
        return node

    def constant(self, value: float) -> int:
        return self._node(self._bottom, value + 0.0)

    def branch(self, name: str, children: Sequence[int]) -> int:
        """The child for each value of a variable. They may test any variables themselves."""
        level = self._level_of[name]
        if all(self._nodes[child][0] > level for child in children):
            return self._node(level, tuple(children))
        tests = (
            self._node(level, (ZERO,) * value + (ONE,) + (ZERO,) * (len(children) - value - 1))
            for value in range(len(children))
        )
        return reduce(self.add, map(self.multiply, tests, children))

    def add(self, left: int, right: int) -> int:
        if left > right:
            left, right = right, left
        return right if left == ZERO else self._apply(operator.add, self.add, left, right)

    def multiply(self, left: int, right: int) -> int:
        if left > right:
            left, right = right, left
        return left * right if left <= ONE else self._apply(operator.mul, self.multiply, left, right)

    def divide(self, left: int, right: int) -> int:
        """With 0 where the divisor is."""
        return ZERO if ZERO in (left, right) else self._apply(operator.truediv, self.divide, left, right)

    def _apply(
        self, on_numbers: Callable[[float, float], float], again: Callable[[int, int], int], left: int, right: int
    ) -> int:
        if (result := self._results.get(key := (on_numbers, left, right))) is None:
            if len(self._results) > MOST_WORK:
                raise InputError(
                    f"A diagram grows past the limit of {MOST_WORK:,} operations. Give it fewer variables."
                )
            (level, ours), (other, theirs) = self._nodes[left], self._nodes[right]
            if level < other:
                content: Any = tuple([again(child, right) for child in ours])
            elif other < level:
                level, content = other, tuple([again(left, child) for child in theirs])
            else:
                content = on_numbers(ours, theirs) + 0.0 if level == self._bottom else tuple(map(again, ours, theirs))
            result = self._results[key] = self._node(level, content)
        return result

    def sum_out(self, root: int, name: str) -> int:
        if (result := self._results.get(key := (name, root, 0))) is None:
            (level, children), target = self._nodes[root], self._level_of[name]
            if level < target:
                result = self._node(level, tuple([self.sum_out(child, name) for child in children]))
            else:
                result = (
                    reduce(self.add, children)
                    if level == target
                    else self.multiply(root, self.constant(self._sizes[target]))
                )
            self._results[key] = result
        return result

    def support(self, root: int) -> list[str]:
        """The variables that it depends on, in order."""
        seen, waiting = {root}, [root]
        while waiting:
            level, children = self._nodes[waiting.pop()]
            if level < self._bottom:
                waiting += (new := set(children) - seen)
                seen |= new
        return [self.names[level] for level in sorted({self._nodes[node][0] for node in seen} - {self._bottom})]

    def from_table(self, table: Table) -> int:
        names = sorted(table.names, key=self._level_of.__getitem__)
        nodes = [self._node(self._bottom, value) for value in (table.along(names).ravel() + 0.0).tolist()]
        for level in map(self._level_of.__getitem__, reversed(names)):
            size = self._sizes[level]
            nodes = [self._node(level, tuple(nodes[start : start + size])) for start in range(0, len(nodes), size)]
        return nodes[0]

    def to_table(self, root: int) -> Table:
        levels = [self._level_of[name] for name in self.support(root)]
        if np.prod([self._sizes[level] for level in levels], dtype=float) > MOST_ENTRIES:
            raise InputError(
                f"A diagram depends on variables with over {MOST_ENTRIES:,} joint values. Split it into parts."
            )
        nodes = np.array(root)
        for level in levels:
            distinct, which = (
                np.unique(nodes, return_inverse=True) if nodes.size > 64 else (nodes.ravel(), np.arange(nodes.size))
            )
            below = [
                own[1] if (own := self._nodes[node])[0] == level else (node,) * self._sizes[level]
                for node in distinct.tolist()
            ]
            nodes = np.array(below)[which.reshape(nodes.shape)]
        values: Floats = np.reshape([self._nodes[node][1] for node in nodes.ravel().tolist()], nodes.shape)
        return Table([self.names[level] for level in levels], values)
