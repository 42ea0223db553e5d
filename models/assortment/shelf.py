"""Limits on an offer besides its satisfaction: shelf space, and items per category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

import emlopt
from emlopt.models.tables.dialect import label_key
from emlopt.solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Shelf:
    """`use @ offered <= limits`, with a name for each line."""

    names: list[str]
    use: csr_array
    limits: Floats


def shelf_of(
    count: int,
    capacity: float | None = None,
    space: ArrayLike = 1.0,
    category: Sequence[str] = (),
    category_limit: int | Mapping[str, int] | None = None,
) -> Shelf:
    """The limits on so many items.

    Args:
        count: The number of items.
        capacity: The most `space` that the offered items may take together.
        space: What each item takes.
        category: That of each item.
        category_limit: The most items of each category, or of those that it names.
    """
    labels, which = np.unique([label_key(str(label)) for label in category], return_inverse=True)
    if not isinstance(category_limit, Mapping):
        category_limit = {} if category_limit is None else dict.fromkeys(labels.tolist() or [""], category_limit)
    if category_limit and len(category) != count:
        raise emlopt.InputError(f"There are {len(category)} categories for {count} items. Give one for each.")
    place = {label: number for number, label in enumerate(labels.tolist())}
    for label in (label for label in category_limit if label_key(str(label)) not in place):
        raise emlopt.InputError(f"No item has the category {label!r}. Limit one of {labels.tolist()[:20]}.")
    members = csr_array((np.ones(len(which)), (which, np.arange(len(which)))), (len(labels), count))
    use = members[np.array([place[label_key(str(label))] for label in category_limit], dtype=np.int64)]
    limits: dict[str, float] = {f"category {label}": limit for label, limit in category_limit.items()}
    if capacity is not None:
        taken = np.asarray(space, dtype=float)
        if taken.shape not in ((), (count,)) or not (np.isfinite(taken) & (taken >= 0)).all():
            raise emlopt.InputError(f"The items' space is unusable. Give {count} finite numbers of at least 0.")
        use, limits["capacity"] = csr_array(vstack([use, csr_array(taken * np.ones((1, count)))])), capacity
    for name, limit in limits.items():
        if not (isinstance(limit, Real) and 0 <= limit < np.inf):
            raise emlopt.InputError(f"The limit on {name} is {limit!r}. Give a number of at least 0.")
    return Shelf(list(limits), use, np.array(list(limits.values()), dtype=float))
