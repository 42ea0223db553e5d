"""The reachable states of a factored model, and every step between them."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.pomdp.model import Action, Pomdp

MOST_STATES, MOST_STEPS = 20_000_000, 25_000_000


class Steps(NamedTuple):
    source: Ints
    action: Ints
    observation: Ints
    target: Ints
    chance: Floats


class Flat(NamedTuple):
    """States are numbered as they are first reached. `codes` has each one's position among all joint values."""

    codes: Ints
    start: Floats
    steps: Steps


def flatten(model: Pomdp) -> Flat | None:
    """None if the model is too large for that."""
    if model.states > MOST_STATES or len(model.variables) > 60 or math.prod(map(len, model.seen.values())) > 2**31:
        return None
    names, shape = list(model.variables), [model.sizes[name] for name in model.variables]
    start = reduce(np.multiply, (table.along(names) for table in model.start)).ravel()
    rows = {
        id(table): csr_array(table.values.reshape(-1, table.values.shape[-1]))
        for table in {table for action in model.actions.values() for table in action.tables.values()}
    }
    number, frontier, layers, parts, room = (
        np.full(model.states, -1),
        np.flatnonzero(start),
        list[Ints](),
        [],
        MOST_STEPS,
    )
    while len(frontier):
        number[frontier] = sum(map(len, layers)) + np.arange(len(frontier))
        layers.append(frontier)
        present, reached = dict(zip(names, np.unravel_index(frontier, shape), strict=True)), []
        for position, action in enumerate(model.actions.values()):
            if (outcomes := _outcomes(model, action, rows, present, room)) is None:
                return None
            origin, values, chance = outcomes
            target, seen = (
                _code(model, values, [f"{name}'" for name in own], len(origin)) for own in (names, model.seen)
            )
            parts.append(
                (
                    number[frontier[origin]],
                    np.full(len(origin), position, np.int32),
                    seen.astype(np.int32),
                    target,
                    chance,
                )
            )
            reached.append(target[number[target] < 0])
            room -= len(origin)
        frontier = np.unique(np.concatenate(reached))
    steps, codes = Steps(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(layers)
    return Flat(codes, start[codes], steps._replace(target=number[steps.target]))


def _code(model: Pomdp, values: dict[str, Ints], names: list[str], count: int) -> Ints:
    code = np.zeros(count, dtype=np.int64)
    for name in names:
        code *= model.sizes[name]
        code += values[name]
    return code


def _outcomes(
    model: Pomdp, action: Action, rows: dict[int, csr_array], present: dict[str, Ints], room: int
) -> tuple[Ints, dict[str, Ints], Floats] | None:
    """Every joint next value with a chance, variable by variable, and the position of the state that it follows."""
    origin = np.arange(len(next(iter(present.values()))))
    values, chance = dict[str, Ints](), np.ones(len(origin))
    for name in action.order:
        parents, matrix = list(action.tables[name].names[:-1]), rows[id(action.tables[name])]
        row = _code(
            model,
            {own: values[own] if own in values else present[own][origin] for own in parents},
            parents,
            len(origin),
        )
        entry = matrix.indptr[row]
        if matrix.nnz > matrix.shape[0]:
            counts = matrix.indptr[row + 1] - entry
            if (total := int(counts.sum())) > room:
                return None
            again = np.repeat(np.arange(len(origin)), counts)
            entry = (entry + counts - counts.cumsum())[again] + np.arange(total)
            origin, values, chance = (
                origin[again],
                {own: known[again] for own, known in values.items()},
                chance[again] * matrix.data[entry],
            )
        values[f"{name}'"] = matrix.indices[entry]
    return (origin, values, chance) if len(origin) <= room else None
