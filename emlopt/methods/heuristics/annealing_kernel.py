"""The Metropolis loop of simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983, "Optimization by simulated
annealing"), with incremental evaluation.

A move flips two or four binaries of an assignment. Their changes flow through the circuit level by level, so only the
units that they reach are recomputed. A move that is refused is undone from the values that it saved.
"""

# ruff: noqa: NPY002 (in compiled code, these generators are the quick ones, and each thread has its own)

import math
from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.graph.curves import Curve, value_and_slope
from emlopt.methods.spatial.circuit import FIRST_OUTPUT, LINEAR, PRODUCT, RELU, Circuit, bound_block
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.jit.kernels import compiled, inner

# Further kinds of unit. A minimum is over its sources and its bias. The soft kinds blur over the unit's width.
MINIMUM = -6
SOFT_MINIMUM = -7
FLOOR = -8
SOFT_FLOOR = -9
# The last two units: the smoothed cost that the walk follows, and the true one.
GUIDE_UNIT = -2
COST_UNIT = -1
# The lines and the columns of the counts that a walk returns.
SWAP, SINGLE_MOVE = range(2)
TRIED, ALLOWED, CHANGE_SUM = range(3)
# The columns of what a move saves of each unit, so that it can be undone.
OLD_ARGUMENT, OLD_VALUE = range(2)


class Flow(NamedTuple):
    """The circuit's edges by source. A unit's level is above those of its sources, and has room in a queue."""

    first: Ints
    target: Ints
    weight: Floats
    level: Ints
    level_start: Ints


class Moves(NamedTuple):
    """The unit of each group and place, or -1; and the groups in an order that puts alike ones together."""

    units: Ints
    alike: Ints
    single_share: float


@inner
def _least(source: Ints, first: int, stop: int, value: Floats, cap: float, blur: float) -> float:
    least = cap
    total = 0.0
    for k in range(first, stop):
        least = min(least, value[source[k]])
    for k in range(first, stop if blur else first):
        if value[source[k]] < least + tuning.ANNEALING_BLUR_REACH * blur:
            total += math.exp((least - value[source[k]]) / blur)
    return least - blur * math.log(total) if total > 1 else least


@inner
def _curved(kind: int, argument: float, width: float) -> float:
    if kind == Curve.tanh:
        # Several times quicker than the library's, which spends its time on tiny arguments.
        return 1 - 2 / (math.exp(2 * argument) + 1)
    if kind >= 0:
        return value_and_slope(kind, argument)[0]
    whole = float(np.floor(argument + tolerances.ANNEALING_FLOOR_TOLERANCE))
    return (
        whole + tuning.ANNEALING_SOFT_FLOOR_SHARE * math.exp((argument - whole - 1) / width)
        if kind == SOFT_FLOOR
        else whole
    )


@inner
def _violation_change(before: float, now: float, least: float, most: float, width: float) -> float:
    if min(now, before) < least or max(now, before) > most:
        return (max(least - now, now - most, 0.0) - max(least - before, before - most, 0.0)) / width
    return 0.0


@inner
def _queue_all(
    circuit: Circuit, level_of: Ints, value: Floats, argument: Floats, seen: Ints, queue: Ints, end: Ints
) -> float:
    """Queue every computed unit for a first step, which starts from all zeros. Returns the violation at those."""
    violation = 0.0
    value[:] = 0.0
    for unit in range(circuit.decisions, len(value)):
        argument[unit] = circuit.bias[unit]
        seen[unit] = -1
        queue[end[level_of[unit]]] = unit
        end[level_of[unit]] += 1
        violation += max(circuit.least[unit], -circuit.most[unit], 0.0) / circuit.width[unit]
    return violation


@inner
def _empty_queue(
    level_start: Ints, end: Ints, queue: Ints, old: Floats, argument: Floats, value: Floats, is_taken: bool
) -> None:
    """Undo the move unless it is taken."""
    for level in range(len(end)):
        for place in range(level_start[level], 0 if is_taken else end[level]):
            unit = queue[place]
            argument[unit] = old[unit, OLD_ARGUMENT]
            value[unit] = old[unit, OLD_VALUE]
        end[level] = level_start[level]


@inner
def _queue_places(units: Ints, places: Ints, queue: Ints) -> None:
    for group in range(len(places)):
        queue[group] = units[group, places[group]]


@inner
def _copy(places: Ints, best: Ints) -> None:
    for group in range(len(places)):
        best[group] = places[group]


@compiled
def anneal(
    circuit: Circuit,
    flow: Flow,
    moves: Moves,
    places: Ints,
    value: Floats,
    best: Ints,
    best_cost: Floats,
    steps: int,
    temperature: float,
    seed: int,
) -> tuple[float, Floats]:
    """Walk on from `places`: towards the constraints, and then within them. `value` ends as the units' values there.

    Returns the violation left, and counts for swaps and for single moves: how many were tried, how many kept the
    constraints, and the sum of the guide's changes over those.
    """
    np.random.seed(seed)
    # Reading a field of a tuple costs more than a unit's arithmetic does.
    kind = circuit.kind
    first = circuit.first
    source = circuit.source
    bias = circuit.bias
    least = circuit.least
    most = circuit.most
    width = circuit.width
    first_out, target, out_weight, level_of, level_start = flow
    units, alike, single_share = moves
    count = len(value)
    groups = len(places)
    # The units that a move has reached. Those of a level run from `level_start` to `end`.
    queue = np.empty(count, np.int64)
    end = level_start.copy()
    argument = np.zeros(count)
    old = np.zeros((count, 2))
    # The last step that reached each unit.
    seen = np.full(count, -2)
    counts = np.zeros((2, 3))
    violation = _queue_all(circuit, level_of, value, argument, seen, queue, end)
    _queue_places(units, places, queue)
    end[0] = groups
    alike_window = tuning.ANNEALING_LEAST_WINDOW + groups * tuning.ANNEALING_WINDOW_SHARE
    for step in range(-1, steps):
        chance = np.random.random()
        position = int(np.random.random() * groups)
        draw = np.random.random()
        single = chance < single_share
        near = min(max(position + int((draw - 0.5) * alike_window), 0), groups - 1)
        one = alike[position]
        other = alike[near if chance > 1 - tuning.ANNEALING_ALIKE_SWAP_SHARE else int(draw * groups)]
        origin = places[one]
        goal = int(draw * units.shape[1]) if single else places[other]
        if step >= 0:
            if origin == goal or units[one, goal] < 0 or (not single and units[other, origin] < 0):
                continue
            queue[0] = units[one, origin]
            queue[1] = units[one, goal]
            queue[2] = units[other, goal]
            queue[3] = units[other, origin]
            end[0] = 2 if single else 4
        guide = value[GUIDE_UNIT]
        # This loop stays here: a call would count references to its arrays, which takes longer than a small move.
        change = 0.0
        for level in range(len(end)):
            for place in range(level_start[level], end[level]):
                unit = queue[place]
                unit_kind = kind[unit]
                now = argument[unit]
                if level == 0:
                    old[unit, OLD_VALUE] = value[unit]
                    now = 1 - value[unit]
                elif unit_kind == LINEAR:
                    before = old[unit, OLD_ARGUMENT]
                    if abs(now - before) <= tolerances.ANNEALING_CHANGE_TOLERANCE * abs(now):
                        continue
                    change += _violation_change(before, now, least[unit], most[unit], width[unit])
                elif unit_kind == RELU:
                    now = max(now, 0.0)
                elif unit_kind >= 0 or unit_kind <= FLOOR:
                    now = _curved(unit_kind, now, width[unit])
                elif unit_kind <= MINIMUM:
                    now = _least(
                        source, first[unit], first[unit + 1], value, bias[unit], width[unit] * (unit_kind != MINIMUM)
                    )
                elif unit_kind == PRODUCT:
                    now = value[source[first[unit]]] * value[source[first[unit] + 1]]
                else:
                    if unit == circuit.blocks[circuit.block_of[unit], FIRST_OUTPUT]:
                        bound_block(circuit, circuit.block_of[unit], value, value)
                    now = value[unit]
                value[unit] = now
                moved = now - old[unit, OLD_VALUE]
                for k in range(first_out[unit], first_out[unit + 1] if moved else 0):
                    head = target[k]
                    if seen[head] != step:
                        seen[head] = step
                        old[head, OLD_ARGUMENT] = argument[head]
                        old[head, OLD_VALUE] = value[head]
                        queue[end[level_of[head]]] = head
                        end[level_of[head]] += 1
                    argument[head] += out_weight[k] * moved
        luck = -math.log(1 - np.random.random())
        rise = value[GUIDE_UNIT] - guide
        is_feasible = violation < tolerances.ANNEALING_FEASIBILITY_TOLERANCE
        allowed = change < (
            tolerances.ANNEALING_FEASIBILITY_TOLERANCE if is_feasible else tuning.ANNEALING_VIOLATION_TEMPERATURE * luck
        )
        taken = step < 0 or (allowed and (not is_feasible or rise <= temperature * luck))
        _empty_queue(level_start, end, queue, old, argument, value, taken)
        violation += taken * change
        if step >= 0:
            move = SINGLE_MOVE if single else SWAP
            counts[move, TRIED] += 1
            counts[move, ALLOWED] += allowed
            counts[move, CHANGE_SUM] += allowed * abs(rise)
            if taken:
                places[other] = places[other] if single else origin
                places[one] = goal
        if (
            violation < tolerances.ANNEALING_FEASIBILITY_TOLERANCE
            and value[COST_UNIT] < best_cost[0] - tolerances.ANNEALING_GAIN_TOLERANCE
        ):
            best_cost[0] = value[COST_UNIT]
            _copy(places, best)
    return violation, counts
