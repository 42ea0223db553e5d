"""An upper bound on the value: that with the state seen, pulled down at the beliefs that were backed up (a
sawtooth).
"""

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.jit.kernels import compiled
from emlopt.solvers.pomdp.space import Belief, Space


@compiled
def _drops(beliefs: Floats, points: Floats, drops: Floats) -> Floats:
    """By convexity, a belief that holds a share of a point gets that share of its drop."""
    found = np.zeros(len(beliefs))
    for line in range(len(beliefs)):
        for point in range(len(points) - 1, -1, -1):
            drop = drops[point]
            for state in range(beliefs.shape[1]):
                if drop <= found[line]:
                    break
                if beliefs[line, state] * drops[point] < points[point, state] * drop:
                    drop = beliefs[line, state] * drops[point] / points[point, state]
            found[line] = max(found[line], drop)
    return found


class UpperBound:
    def __init__(self, space: Space) -> None:
        self._space = space
        # By block: the line of each belief, the beliefs, and how far each is below the plane of the states' values.
        self._points: dict[int, tuple[dict[bytes, int], Floats, Floats]] = {}
        _drops(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0))

    def values(self, block: int, beliefs: Floats) -> Floats:
        seeing = self._space.seeing_values(block)[:-1]
        found: Floats = (beliefs @ seeing.T).max(axis=1)
        if block in self._points:
            lines, points, drops = self._points[block]
            found = np.minimum(
                found, beliefs @ seeing.max(axis=0) - _drops(beliefs, points[: len(lines)], drops[: len(lines)])
            )
        return found

    def value(self, belief: Belief) -> float:
        return float(self.values(belief.block, belief.weights[None])[0])

    def lower_to(self, belief: Belief, value: float) -> None:
        if value < self.value(belief) - 1e-12:
            lines, points, drops = self._points.get(belief.block) or (
                {},
                np.zeros((4, len(belief.weights))),
                np.zeros(4),
            )
            if (line := lines.setdefault(belief.weights.round(12).tobytes(), len(lines))) == len(points):
                points, drops = np.tile(points, (2, 1)), np.tile(drops, 2)
            points[line], drops[line] = (
                belief.weights,
                self._space.seeing_values(belief.block)[:-1].max(axis=0) @ belief.weights - value,
            )
            self._points[belief.block] = lines, points, drops
