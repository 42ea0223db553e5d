"""A digest of an object's state, to notice that a model was retrained or edited."""

import zlib
from collections.abc import Callable

import numpy as np

_QUICK_ITEMS = 16
_QUICK_ENTRIES = 2048
_PLAIN = frozenset({bool, int, float, str, type(None)})


def fingerprint(root: object, contents: Callable[[object], object], quick: bool) -> int:
    """Digests plain values, arrays and containers; `contents` opens any other object, or returns None.

    It reads values, because weights can be edited in place with no other trace. A quick digest samples them.
    """
    digest = 0
    plain: list[object] = []
    # Holding what was seen keeps temporary objects from passing their id on.
    seen: dict[int, object] = {}
    pending = [root]
    for value in pending:
        if type(value) in _PLAIN or isinstance(value, np.generic):
            plain.append(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            # An odd step does not keep to the same columns of a layer whose width is a power of two.
            large = quick and value.size > _QUICK_ENTRIES
            entries = value.flat[:: value.size // _QUICK_ITEMS**2 | 1] if large else value
            digest = zlib.crc32(entries.tobytes(), digest)
            plain.append(value.shape)
        elif id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, dict):
                pending += value.values()
            elif isinstance(value, list | tuple | np.ndarray):
                items = value.ravel() if isinstance(value, np.ndarray) else value
                pending.extend(items[:_QUICK_ITEMS] if quick else items)
            else:
                plain.append(getattr(value, "__qualname__", type(value).__name__))
                pending.append(contents(value))
    return zlib.crc32(repr(plain).encode(), digest)
