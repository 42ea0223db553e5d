"""Monte Carlo tree search with UCT. Simulations run in waves, so that their rollouts are one batch."""

import math
from dataclasses import dataclass, field

import numpy as np

from emlopt.models.cargo.instance import NO_REQUEST
from emlopt.models.cargo.process import Cost, Policy, play
from emlopt.solvers.arrays import Bools, Ints

WAVES, VISITS_TO_EXPAND = 4, 4


@dataclass
class _Node:
    """For rejecting and for accepting: the simulations that started, those that ended, and the sum of their profits."""

    reached: int = 0
    started: list[int] = field(default_factory=lambda: [0, 0])
    ended: list[int] = field(default_factory=lambda: [0, 0])
    profit: list[float] = field(default_factory=lambda: [0.0, 0.0])

    def choose(self, exploration: float) -> int:
        def promise(action: int) -> float:
            bonus = math.sqrt(2 * math.log(sum(self.started)) / self.started[action])
            return self.profit[action] / self.ended[action] + exploration * bonus

        action = max((0, 1), key=promise) if all(self.ended) else int(self.started[1] < self.started[0])
        self.started[action] += 1
        return action


class TreeSearch(Policy):
    def __init__(self, base: Policy, cost: Cost, simulations: int = 100, seed: int = 0) -> None:
        super().__init__(base.instance)
        self._base, self._cost, self._simulations, self._random = (
            base,
            cost,
            simulations,
            np.random.default_rng([seed, 5]),
        )
        self._exploration = 2 * float(np.abs(base.instance.revenue).mean())

    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        return np.array(
            [
                own != NO_REQUEST and self._search(period, state, own)
                for state, own in zip(states, requests.tolist(), strict=True)
            ]
        )

    def _search(self, period: int, state: Ints, request: int) -> bool:
        instance, root, tree = self.instance, _Node(), dict[tuple[int, int, bytes], _Node]()
        # The k-th simulation of either action meets the same future, so that luck cancels between them.
        futures, profits = instance.draw(self._simulations, self._random), (list[float](), list[float]())
        for wave in np.array_split(np.arange(self._simulations), WAVES):
            paths, states, starts, rows = [], np.tile(state, (len(wave), 1)), [], []
            for own in states:
                own[request] += (action := root.choose(self._exploration))
                rows.append(root.started[action] - 1)
                paths.append([(root, action)])
                starts.append(self._descend(tree, period + 1, own, futures[rows[-1]].tolist(), paths[-1]))
            final = play(self._base, futures[rows], states, np.array(starts)).states
            for path, profit in zip(paths, (final @ instance.revenue - self._cost(final)).tolist(), strict=True):
                profits[path[0][1]].append(profit)
                for node, action in path:
                    node.ended[action] += 1
                    node.profit[action] += profit
        return sum(accepted - rejected for rejected, accepted in zip(*profits, strict=False)) > 0

    def _descend(
        self,
        tree: dict[tuple[int, int, bytes], _Node],
        start: int,
        state: Ints,
        future: list[int],
        path: list[tuple[_Node, int]],
    ) -> int:
        """Follow the tree and add one node to it. Returns the period from which the base policy goes on."""
        for period in range(start, len(future)):
            if future[period] != NO_REQUEST and state.sum() < self.instance.max_accepted:
                node = tree.setdefault((period, future[period], state.tobytes()), _Node())
                node.reached += 1
                # The base policy knows more than a node that is new.
                if node.reached <= VISITS_TO_EXPAND:
                    return period
                state[future[period]] += (action := node.choose(self._exploration))
                path.append((node, action))
        return len(future)
