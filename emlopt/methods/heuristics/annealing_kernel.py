"""Simulated annealing over an assignment. A move recomputes only the units that it changes."""

# ruff: noqa: NPY002 (in compiled code, these generators are the quick ones, and each thread has its own)

import math
from typing import NamedTuple

import numpy as np

from emlopt.graph.curves import Curve, value_and_slope
from emlopt.methods.spatial.circuit import LINEAR, PRODUCT, RELU, Circuit, bound_block
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.jit.kernels import compiled, inner

# Further kinds of unit. A minimum is over its sources and its bias. The soft kinds blur over the unit's width.
MINIMUM, SOFT_MINIMUM, FLOOR, SOFT_FLOOR = -6, -7, -8, -9
FEASIBLE = 1e-7
# The share of a step that a soft floor pays for coming close to it.
NEARLY = 0.95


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
    least, total = cap, 0.0
    for k in range(first, stop):
        least = min(least, value[source[k]])
    for k in range(first, stop if blur else first):
        if value[source[k]] < least + 8 * blur:
            total += math.exp((least - value[source[k]]) / blur)
    return least - blur * math.log(total) if total > 1 else least


@inner
def _curved(kind: int, argument: float, width: float) -> float:
    if kind == Curve.tanh:
        # Several times quicker than the library's, which spends its time on tiny arguments.
        return 1 - 2 / (math.exp(2 * argument) + 1)
    if kind >= 0:
        return value_and_slope(kind, argument)[0]
    whole = float(np.floor(argument + 1e-9))
    return whole + NEARLY * math.exp((argument - whole - 1) / width) if kind == SOFT_FLOOR else whole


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
) -> Floats:
    """Walk on from `places`: towards the constraints, and then within them. `value` ends as the units' values there.

    Returns the violation left, and for swaps and for single moves: how many were tried, kept the constraints, and were
    taken, and the sum of the guide's changes over those that kept them.
    """
    np.random.seed(seed)
    # Reading a field of a tuple costs more than a unit's arithmetic does.
    decisions, kind, first, source, _, bias, least, most, _, width = circuit[:10]
    (first_out, target, out_weight, level_of, level_start), (units, alike, single_share) = flow, moves
    count, groups = len(value), len(places)
    argument, old, seen = np.zeros(count), np.zeros((count, 2)), np.full(count, -2)
    queue, end, tally, violation = np.empty(count, np.int64), level_start.copy(), np.zeros(9), 0.0
    for step in range(-1, steps):
        chance, position, draw = np.random.random(), int(np.random.random() * groups), np.random.random()
        # Late in the search only a swap of alike groups is a small enough step.
        single, near = chance < single_share, min(max(position + int((draw - 0.5) * (4 + groups / 4)), 0), groups - 1)
        one, other = alike[position], alike[near if chance > 0.5 else int(draw * groups)]
        origin, goal = places[one], int(draw * units.shape[1]) if single else places[other]
        if step < 0:
            # The first step computes every unit afresh, from a state in which all are zero.
            value[:] = 0.0
            for unit in range(decisions, count):
                argument[unit], seen[unit], queue[end[level_of[unit]]] = bias[unit], step, unit
                end[level_of[unit]] += 1
                violation += max(least[unit], -most[unit], 0.0) / width[unit]
            for group in range(groups):
                queue[group], end[0] = units[group, places[group]], groups
        elif origin == goal or units[one, goal] < 0 or (not single and units[other, origin] < 0):
            continue
        else:
            queue[0], queue[1], end[0] = units[one, origin], units[one, goal], 2 if single else 4
            queue[2], queue[3] = units[other, goal], units[other, origin]
        guide, change = value[count - 2], 0.0
        for level in range(len(end)):
            for place in range(level_start[level], end[level]):
                unit = queue[place]
                own, now = kind[unit], argument[unit]
                if level == 0:
                    old[unit, 1], now = value[unit], 1 - value[unit]
                elif own == LINEAR:
                    before = old[unit, 0]
                    if abs(now - before) <= 1e-14 * abs(now):
                        continue
                    if min(now, before) < least[unit] or max(now, before) > most[unit]:
                        was = max(least[unit] - before, before - most[unit], 0.0)
                        change += (max(least[unit] - now, now - most[unit], 0.0) - was) / width[unit]
                elif own == RELU:
                    now = max(now, 0.0)
                elif own >= 0 or own <= FLOOR:
                    now = _curved(own, now, width[unit])
                elif own <= MINIMUM:
                    now = _least(
                        source, first[unit], first[unit + 1], value, bias[unit], width[unit] * (own != MINIMUM)
                    )
                elif own == PRODUCT:
                    now = value[source[first[unit]]] * value[source[first[unit] + 1]]
                else:
                    if unit == circuit.blocks[circuit.block_of[unit], 4]:
                        bound_block(circuit, circuit.block_of[unit], value, value)
                    now = value[unit]
                value[unit], moved = now, now - old[unit, 1]
                for k in range(first_out[unit], first_out[unit + 1] if moved else 0):
                    head = target[k]
                    if seen[head] != step:
                        seen[head], old[head, 0], old[head, 1] = step, argument[head], value[head]
                        queue[end[level_of[head]]] = head
                        end[level_of[head]] += 1
                    argument[head] += out_weight[k] * moved
        luck, rise = -math.log(1 - np.random.random()), value[count - 2] - guide
        allowed = change < (FEASIBLE if violation < FEASIBLE else 0.05 * luck)
        taken = step < 0 or (allowed and (violation >= FEASIBLE or rise <= temperature * luck))
        for level in range(len(end)):
            for place in range(level_start[level], 0 if taken else end[level]):
                argument[queue[place]], value[queue[place]] = old[queue[place], 0], old[queue[place], 1]
            end[level] = level_start[level]
        violation += taken * change
        if step >= 0:
            line = 5 if single else 1
            tally[line], tally[line + 1] = tally[line] + 1, tally[line + 1] + allowed
            tally[line + 2], tally[line + 3] = tally[line + 2] + taken, tally[line + 3] + allowed * abs(rise)
            if taken:
                places[other], places[one] = places[other] if single else origin, goal
        if violation < FEASIBLE and value[count - 1] < best_cost[0] - 1e-12:
            best_cost[0] = value[count - 1]
            for group in range(groups):
                best[group] = places[group]
    tally[0] = violation
    return tally
