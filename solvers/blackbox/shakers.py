"""Local searches in the unit cube, which adapt their region to what succeeds (Battiti and Brunato)."""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from emlopt.solvers.arrays import Floats

Cost: TypeAlias = Callable[[Floats], float]

FIRST_REACH, LEAST_REACH = 0.25, 1e-6
STRETCH, SHRINK, SHAPE_SHARE = 1.6, 0.55, 0.3
REMEMBERED_MOVES = 4


def _double_shot(cost: Cost, x: Floats, value: float, step: Floats) -> tuple[Floats, float]:
    """The first of `x + step` and `x - step` that is better, or else x."""
    for point in ((x + step).clip(0, 1), (x - step).clip(0, 1)):
        if (point != x).any() and (tried := cost(point)) < value:
            return point, tried
    return x, value


def affine_shaker(
    cost: Cost, x: Floats, random: np.random.Generator, reach: float = FIRST_REACH, least: float = LEAST_REACH
) -> tuple[Floats, float]:
    """The region is spanned by the columns of a matrix, and is stretched or shrunk along each step."""
    value, region = cost(x), reach * np.eye(len(x))
    while np.abs(region).max() > least:
        mix = random.uniform(-1, 1, len(x))
        before, (x, value) = value, _double_shot(cost, x, value, step := region @ mix)
        # Most of the change goes to the region's size. If all went to its shape, chance alone would flatten it.
        factor = STRETCH if value < before else SHRINK
        region += (factor**SHAPE_SHARE - 1) * np.outer(step, mix) / (mix @ mix)
        region *= factor ** (1 / (1 + len(x) / 2))
        region /= max(np.abs(region).max(), 1.0)
    return x, value


def inertial_shaker(cost: Cost, x: Floats, random: np.random.Generator) -> tuple[Floats, float]:
    """The region is a box, searched side by side. After each sweep it tries a step along the recent moves."""
    value, reach, push = cost(x), np.full(len(x), FIRST_REACH), 1.0
    moves: deque[Floats] = deque(maxlen=REMEMBERED_MOVES)
    while reach.max() > LEAST_REACH:
        origin = x
        for side, direction in enumerate(np.eye(len(x))):
            before, (x, value) = value, _double_shot(cost, x, value, direction * reach[side] * random.uniform(-1, 1))
            reach[side] = min(reach[side] * (STRETCH if value < before else SHRINK), 1.0)
        moves.appendleft(x - origin)
        if (x != origin).any():
            point = (x + push * np.average(moves, axis=0, weights=0.6 ** np.arange(len(moves)))).clip(0, 1)
            tried = cost(point)
            push = min(push * STRETCH, 10.0) if tried < value else max(push * SHRINK, 0.3)
            if tried < value:
                moves[0], x, value = point - origin, point, tried
    return x, value
