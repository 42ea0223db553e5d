"""The exact floating-point steps from an input to a value, so that a threshold on the value becomes one on the input.

Folding a scaler or a cast to float32 into an affine map moves the value by a rounding error. That is nothing to a
network, but it sends a tree down the other side of a split. So the steps are recorded, and a bisection over all
floats finds the last input that they take to the left of the threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.jit.kernels import compiled

NOTHING, ADD, MULTIPLY, DIVIDE, ROUND_TO_FLOAT32 = range(5)
NO_SOURCE = -1
_MOST_STEPS = 32
_LARGEST_FLOAT_BITS = 0x7FEFFFFFFFFFFFFF


@dataclass(frozen=True, eq=False)
class Trail:
    # For each entry of a tensor: its position in the graph's input, or NO_SOURCE.
    source: Ints
    # (entries, steps, 2): an operation and its constant.
    steps: Floats
    # Whether the tensor is float32, so that each result is rounded.
    is_float32: bool

    @staticmethod
    def starting_at(source: Ints) -> "Trail":
        return Trail(source, np.empty((len(source), 0, 2)), False)

    @staticmethod
    def unknown(size: int) -> "Trail":
        return Trail.starting_at(np.full(size, NO_SOURCE))

    @staticmethod
    def joined(parts: Sequence["Trail"]) -> "Trail":
        depth = max(part.steps.shape[1] for part in parts)
        steps = [np.pad(part.steps, [(0, 0), (depth - part.steps.shape[1], 0), (0, 0)]) for part in parts]
        return Trail(np.concatenate([p.source for p in parts]), np.concatenate(steps), any(p.is_float32 for p in parts))

    def taken(self, positions: Ints) -> "Trail":
        return Trail(self.source[positions], self.steps[positions], self.is_float32)

    def then(self, operation: int, constants: Floats | float) -> "Trail":
        if self.steps.shape[1] > _MOST_STEPS:
            return Trail.unknown(len(self.source)).cast(self.is_float32)
        added = np.zeros((len(self.source), 1 + self.is_float32, 2))
        added[:, -1, 0] = ROUND_TO_FLOAT32
        added[:, 0, 0] = operation
        added[:, 0, 1] = constants
        return Trail(self.source, np.concatenate([self.steps, added], axis=1), self.is_float32)

    def cast(self, is_float32: bool) -> "Trail":
        rounded = self.then(ROUND_TO_FLOAT32, 0.0) if is_float32 and not self.is_float32 else self
        return Trail(rounded.source, rounded.steps, is_float32)

    def ascending(self) -> tuple[Floats, Floats]:
        """A sign for each entry, and steps from `sign * source` that never fall.

        With no source the steps start at the entry's own value, and all that is known is a last rounding.
        """
        steps = self.steps.copy()
        steps[self.source == NO_SOURCE, :-1] = NOTHING
        steps[(self.source == NO_SOURCE)[:, None] & (steps[..., 0] != ROUND_TO_FLOAT32)] = NOTHING
        flips: Bools = np.isin(steps[..., 0], (MULTIPLY, DIVIDE)) & (steps[..., 1] < 0)
        signs = np.where(flips.sum(axis=1) % 2, -1.0, 1.0)
        undo = np.stack([np.where(signs < 0, float(MULTIPLY), NOTHING), signs], axis=1)
        return signs, np.concatenate([undo[:, None], steps], axis=1)


@compiled
def last_at_most(steps: Floats, entry: Ints, thresholds: Floats) -> Floats:
    """The largest float, or infinity, that the ascending `steps` of each `entry` take to at most its threshold."""
    result = np.empty(len(entry))
    for i in range(len(entry)):
        # Floats are ordered as their bits are, so this is a bisection over all of them.
        low = -_LARGEST_FLOAT_BITS - 1
        high = _LARGEST_FLOAT_BITS + 1
        while low + 1 < high:
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            x = _from_bits(middle)
            for step in range(steps.shape[1]):
                operation = steps[entry[i], step, 0]
                constant = steps[entry[i], step, 1]
                if operation == ROUND_TO_FLOAT32:
                    x = float(np.float64(np.float32(x)))
                elif operation == ADD:
                    x += constant
                elif operation == MULTIPLY:
                    x *= constant
                elif operation == DIVIDE:
                    x /= constant
            if x <= thresholds[i]:
                low = middle
            else:
                high = middle
        result[i] = np.inf if low == _LARGEST_FLOAT_BITS else _from_bits(low)
    return result


@compiled
def _from_bits(bits: int) -> float:
    size = float(np.int64(abs(bits)).view(np.float64))
    return -size if bits < 0 else size
