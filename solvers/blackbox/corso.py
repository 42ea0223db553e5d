"""CoRSO: a prohibition search over a tree of districts, which runs a shaker in the promising ones."""

from collections import Counter
from typing import TypeAlias

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.blackbox.shakers import Cost, affine_shaker

# Its depth, and its position along each side, of which there are 2^depth.
District: TypeAlias = tuple[int, tuple[int, ...]]
# A side, and a bit of the position's Gray code, counted from the coarsest.
Move: TypeAlias = tuple[int, int]

DEEPEST = 8
# Shakers stop at this share of a district's width, and minima that are ten times as far apart are different ones.
PRECISION = 2e-3


class _Tree:
    """A district is split in two along every side once two different minima were found in it."""

    def __init__(self, cost: Cost, random: np.random.Generator) -> None:
        self.cost, self.random, self.split = cost, random, set[District]()
        self.samples: dict[District, tuple[float, Floats]] = {}
        self.minima: dict[District, Floats] = {}
        self.shaken, self.best = Counter[District](), np.inf

    def leaf(self, point: Floats) -> District:
        for depth in range(1, DEEPEST + 1):
            district = depth, tuple(np.minimum(point * 2**depth, 2**depth - 1).astype(int).tolist())
            if district not in self.split:
                break
        return district

    def sample(self, point: Floats) -> District:
        """A district is judged by the best point drawn in it."""
        district, value = self.leaf(point), self.cost(point)
        if district not in self.samples or value < self.samples[district][0]:
            self.samples[district] = value, point
        return district

    def neighbour(self, district: District, move: Move) -> District:
        depth, position = district[0], np.array(district[1])
        # Flipping one bit of a Gray code flips that bit of the number, and all finer ones.
        position[move[0]] ^= 2 ** (depth - move[1]) - 1
        return self.sample((position + self.random.random(len(position))) / 2**depth)

    def shake(self, district: District) -> None:
        """Less often, the more often it has led nowhere new."""
        if self.random.random() * (1 + self.shaken[district]) ** 2 > 1:
            return
        self.shaken[district] += 1
        width = 0.5 ** district[0]
        point, value = affine_shaker(self.cost, self.samples[district][1], self.random, width / 2, PRECISION * width)
        if value < self.best:
            point, self.best = affine_shaker(self.cost, point, self.random, PRECISION * width, 1e-5)
        known = self.minima.setdefault(self.leaf(point), point)
        if np.abs(known - point).max() > 10 * PRECISION * width:
            while (shared := self.leaf(point)) == self.leaf(known) and shared[0] < DEEPEST:
                self.split.add(shared)
            self.minima |= {self.leaf(own): own for own in (known, point)}


def corso(cost: Cost, start: Floats, random: np.random.Generator) -> None:
    tree, visits, last_used, tenure = _Tree(cost, random), Counter[District](), dict[Move, int](), 1.0
    here = tree.sample(start)
    for step in range(10**9):
        moves = [(side, bit) for side in range(len(start)) for bit in range(here[0])]
        around = {move: tree.neighbour(here, move) for move in moves}
        values = {move: tree.samples[district][0] for move, district in around.items()}
        if tree.samples[here][0] <= min(values.values()):
            tree.shake(here)
        # Coming back to a district lengthens the prohibition, and coming back often calls for a jump.
        visits[here] += 1
        tenure = float(np.clip(tenure * (1.3 if visits[here] > 1 else 0.9), 1, max(len(moves) - 1, 1)))
        allowed = [move for move in moves if step - last_used.get(move, -(10**9)) > tenure]
        if not allowed or visits[here] % 4 == 0:
            here = tree.sample(random.random(len(start)))
        else:
            last_used[move := min(allowed, key=values.__getitem__)] = step
            here = around[move]
        if here in tree.split:
            here = tree.sample(tree.samples[here][1])
