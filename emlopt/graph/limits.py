"""How large a model may be. Each limit is checked before the memory for it is taken."""

import math
from collections.abc import Iterable

from emlopt.solvers.errors import EmloptError

MOST_OPERATORS = 10_000
MOST_TENSOR_ENTRIES = 2**23
MOST_NEURONS = 2**20
MOST_LAYERS = 3_000
MOST_INPUTS = MOST_OUTPUTS = 2**16
MOST_CLASSES = 128
MOST_TREE_NODES = 2**22
# Of all tensors and of the matrices between them, as the reader comes to hold them.
MOST_HELD_NUMBERS = 2**25


class RefusalError(EmloptError):
    """Why an operator cannot be read, as the rest of a sentence that the reader starts with the operator."""


def require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise RefusalError(f"needs {count:,} {what}, past the limit of {limit:,}. Use a smaller model.")


def checked_shape(sizes: Iterable[int]) -> tuple[int, ...]:
    shape = tuple(map(int, sizes))
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative size")
    require_at_most(math.prod(max(size, 1) for size in shape), MOST_TENSOR_ENTRIES, "entries in one tensor")
    return shape
