"""One step of the search for each of a batch of regions: bound it, and close it or split it."""

import math
from typing import NamedTuple

import numpy as np

from emlopt.methods.spatial.branching_scores import pass_to_decisions, symbol_blame
from emlopt.methods.spatial.circuit import PRODUCT, RELU, TREES, Circuit, true_cost
from emlopt.methods.spatial.region_lp import RegionLp, build, clip_by_reduced_costs, confine, read_decisions, tighten
from emlopt.methods.spatial.symbolic_bounds import Region, SymbolicBounds, fill_forms
from emlopt.methods.spatial.trees import choose_tree_split
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.dense.branch_and_bound import Goal, branch_and_bound, cutoff_for
from emlopt.solvers.dense.simplex import CUT_OFF, FAILED, INFEASIBLE, OPTIMAL, least_cost, set_cost, solve
from emlopt.solvers.jit.kernels import compiled, inner

# A side this narrow, as a share of its ends, is not split again.
_NARROWEST = 1e-11
# In multiplications, of which a core does a few billion a second: for a region's LP, its bounds, and its own search.
_LP_FUEL, _TIGHTENING_FUEL, _BRANCHING_FUEL = 2e10, 3e8, 6e8


class Regions(NamedTuple):
    """A `Region` on each line, with a lower bound on its cost."""

    lower: Floats
    upper: Floats
    imposed: Bools
    bound: Floats
    variant: Ints


class Variants(NamedTuple):
    """Problems with the circuit's structure. Each has a line of these arrays, in place of the circuit's own."""

    weight: Floats
    bias: Floats
    least: Floats
    most: Floats


class Plan(NamedTuple):
    # Split the decisions, and not the neurons.
    by_box: bool
    # A region with at most this many choices is searched on its LP, for at most this many nodes.
    most_choices: int
    most_nodes: int
    tighten_decisions: bool
    tightenings: int
    # A wide box with more unstable neurons than this is split without an LP, which would seldom close it.
    most_priced: int


class Findings(NamedTuple):
    # The best true solution of each variant, and the best solution of any LP: the decisions, and then the cost.
    solutions: Floats
    hint: Floats
    # For each variant, the least bound of a closed region.
    closed: Floats
    # The number of children, and the work that is still allowed.
    tally: Floats
    history: Floats


@compiled
def expand(
    circuit: Circuit,
    variants: Variants,
    forms: SymbolicBounds,
    plan: Plan,
    goal: Goal,
    parents: Regions,
    children: Regions,
    found: Findings,
) -> int:
    """Returns how many of the parents were dealt with before the room for children or the work allowed ran out."""
    point, loaded = np.zeros(len(circuit.kind)), -1
    for i in range(len(parents.bound)):
        first, variant = int(found.tally[0]), parents.variant[i]
        if found.tally[1] <= 0 or forms.work_limit[1] or 2 * first > len(children.bound):
            return i
        if variant != loaded:
            for k in range(len(circuit.weight)):
                circuit.weight[k] = variants.weight[variant, k]
            for u in range(len(point)):
                circuit.bias[u] = variants.bias[variant, u]
                circuit.least[u], circuit.most[u] = variants.least[variant, u], variants.most[variant, u]
        region, solution, loaded = (
            Region(parents.lower[i], parents.upper[i], parents.imposed[i]),
            found.solutions[variant],
            variant,
        )
        closed = _expand_one(circuit, forms, plan, goal, region, parents.bound[i], children, found, solution, point)
        found.closed[variant] = min(found.closed[variant], closed)
        for child in range(first, int(found.tally[0])):
            children.variant[child] = variant
    return len(parents.bound)


@inner
def _expand_one(
    circuit: Circuit,
    forms: SymbolicBounds,
    plan: Plan,
    goal: Goal,
    region: Region,
    bound: float,
    children: Regions,
    found: Findings,
    solution: Floats,
    point: Floats,
) -> float:
    """Returns a bound on all of the region that is in no child."""
    closed, rounds, work_limit = math.inf, 0, forms.work_limit
    while True:
        cutoff = cutoff_for(goal, solution[-1])
        if bound >= cutoff:
            return min(closed, bound)
        found.tally[1] -= 10 * len(circuit.source) + 20 * len(circuit.forest.end) + 2e4
        symbols = fill_forms(circuit, region, forms)
        if symbols < 0:
            return closed
        bound = max(bound, region.lower[-1])
        if bound >= cutoff:
            return min(closed, bound)
        lp = build(circuit, region, forms, symbols)
        t = lp.tableau
        cost = len(t.value) - 2
        origin, unit = lp.origin[cost], lp.unit[cost]
        pairs, widest = 0, 0.0
        for k in range(len(lp.choices.second)):
            pairs += int(lp.choices.second[k] >= 0)
        for u in range(circuit.decisions):
            widest = max(widest, _share_left(circuit, region, u) if circuit.nonlinear[u] else 0.0)
        work_limit[0] = _LP_FUEL
        priced = set_cost(t, cost, 1.0, cost, 0.0) and (pairs <= plan.most_priced or widest < 0.01)
        status = solve(t, (cutoff - origin) / unit) if priced else FAILED
        found.tally[1] -= _LP_FUEL - work_limit[0]
        if status == INFEASIBLE:
            return closed
        if status != FAILED:
            bound = max(bound, origin + unit * least_cost(t))
        if status != CUT_OFF:
            read_decisions(circuit, region, lp, t.value, point)
            _keep_if_better(solution, point, true_cost(circuit, point))
            _keep_if_better(found.hint, point, bound)
            cutoff = cutoff_for(goal, solution[-1])
        if status == CUT_OFF or bound >= cutoff:
            return min(closed, bound)
        exact = pairs == symbols - circuit.decisions
        finish = status == OPTIMAL and exact and pairs <= plan.most_choices
        if status != OPTIMAL or (finish and plan.by_box):
            break
        closed, neurons = (
            min(closed, cutoff),
            rounds < plan.tightenings and 20 * pairs * t.body.size < _TIGHTENING_FUEL,
        )
        clip_by_reduced_costs(circuit, region, lp, (cutoff - origin) / unit)
        if neurons or plan.tighten_decisions:
            work_limit[0] = _TIGHTENING_FUEL
            possible = tighten(circuit, region, lp, (cutoff - origin) / unit, plan.tighten_decisions, neurons)
            found.tally[1] -= _TIGHTENING_FUEL - work_limit[0]
            if not possible:
                return closed
        if not neurons:
            break
        rounds += 1

    at, cut, resume = _choose_split(circuit, region, forms, lp, symbols, plan.by_box)
    if finish:
        best = np.empty(len(t.value))
        own_goal = Goal((solution[-1] - origin) / unit, origin / unit, goal.gap, goal.absolute_gap / unit)
        work_limit[0] = _BRANCHING_FUEL
        stack, bounds, least, nodes = branch_and_bound(
            t, lp.choices, own_goal, found.history, unit, plan.most_nodes, best
        )
        found.tally[1] -= _BRANCHING_FUEL - work_limit[0]
        if best[-1] < own_goal.incumbent:
            read_decisions(circuit, region, lp, best, point)
            _keep_if_better(solution, point, origin + unit * best[-1])
        if not len(bounds):
            return min(closed, max(bound, origin + unit * least))
        if not plan.by_box and nodes > 1 and 2 * len(bounds) <= len(children.bound):
            for level in range(len(bounds)):
                child = _add_child(children, found, region, max(bound, origin + unit * bounds[level]))
                _take_decided(circuit, child, lp, stack[level].lower, stack[level].upper)
            return min(closed, max(bound, origin + unit * least))
    volume = 1.0
    for u in range(circuit.decisions):
        if circuit.nonlinear[u] and lp.unit[u] > 0:
            volume *= (region.upper[u] - region.lower[u]) / (forms.span[u, 1] - forms.span[u, 0])
    if plan.by_box and volume < (0.9 if at < 0 else 0.25):
        # Clipping has done as much as a split would.
        _add_child(children, found, region, bound)
        return closed
    if at < 0:
        return min(closed, bound)
    whole = at < circuit.decisions and circuit.integer[at]
    left, right = _add_child(children, found, region, bound), _add_child(children, found, region, bound)
    left.upper[at], right.lower[at] = (np.floor(cut), np.floor(cut) + 1) if whole else (cut, resume)
    left.imposed[at] = right.imposed[at] = True
    return closed


@inner
def _keep_if_better(kept: Floats, point: Floats, cost: float) -> None:
    if cost < kept[-1]:
        for i in range(len(kept) - 1):
            kept[i] = point[i]
        kept[-1] = cost


@inner
def _add_child(children: Regions, found: Findings, region: Region, bound: float) -> Region:
    i = int(found.tally[0])
    found.tally[0] += 1
    children.bound[i] = bound
    for u in range(len(region.lower)):
        children.lower[i, u], children.upper[i, u] = region.lower[u], region.upper[u]
        children.imposed[i, u] = region.imposed[u]
    return Region(children.lower[i], children.upper[i], children.imposed[i])


@inner
def _take_decided(circuit: Circuit, region: Region, lp: RegionLp, lower: Floats, upper: Floats) -> None:
    """Impose on the region the choices that a node of its LP has made."""
    for k in range(len(lp.choices.first)):
        first, second, u = lp.choices.first[k], lp.choices.second[k], lp.choices.key[k]
        if second < 0:
            confine(circuit, region, lp, u, lower[first], upper[first])
        elif upper[first] == 0:
            region.upper[u], region.imposed[u] = 0.0, True
        elif upper[second] == 0:
            region.lower[u], region.imposed[u] = 0.0, True


@inner
def _choose_split(
    circuit: Circuit, region: Region, forms: SymbolicBounds, lp: RegionLp, symbols: int, by_box: bool
) -> tuple[int, float, float]:
    """A unit, and where the two parts of its argument end and start. The unit is -1 if no split can help."""
    at, cut = -1, 0.0
    for u in range(circuit.decisions):
        x = lp.origin[u] + lp.unit[u] * lp.tableau.value[u]
        if circuit.integer[u] and region.lower[u] < x < region.upper[u] and abs(x - np.rint(x)) > 1e-7:
            at, cut = u, x
            if not circuit.nonlinear[u]:
                return at, cut, cut
    (effect, blame), most = symbol_blame(circuit, region, forms, lp, symbols), 0.0
    # A curve or a product of trees is exact once they are, so trees go first unless they matter little.
    worst, smooth_blame = -1, 0.0
    for s in range(circuit.decisions, symbols):
        if circuit.kind[forms.owner[s]] != TREES:
            smooth_blame += blame[s]
        elif worst < 0 or blame[s] > blame[worst]:
            worst = s
    if worst >= 0 and 10 * blame[worst] >= smooth_blame:
        block = circuit.block_of[forms.owner[worst]]
        first = circuit.blocks[block, 4]
        effects = np.zeros(circuit.blocks[block, 5])
        for k in range(len(effects)):
            effects[k] = effect[forms.symbol[first + k]] if forms.symbol[first + k] >= 0 else 0.0
        unit, threshold = choose_tree_split(circuit, block, region.lower, region.upper, effects)
        if unit >= 0:
            return unit, threshold, np.nextafter(threshold, math.inf)
    if by_box:
        pass_to_decisions(circuit, forms, blame)
    for s in range(circuit.decisions if by_box else symbols):
        u = forms.owner[s]
        if circuit.kind[u] == TREES:
            continue
        if circuit.kind[u] == PRODUCT:
            a, b = circuit.source[circuit.first[u]], circuit.source[circuit.first[u] + 1]
            u = a if _share_left(circuit, region, a) >= _share_left(circuit, region, b) else b
        low, high = region.lower[u], region.upper[u]
        middle = 0.0 if circuit.kind[u] == RELU else (low + high) / 2
        if blame[s] > most and high - low > _NARROWEST * max(abs(low), abs(high)) and low < middle < high:
            at, cut, most = u, middle, blame[s]
    return at, cut, cut


@inner
def _share_left(circuit: Circuit, region: Region, u: int) -> float:
    return float((region.upper[u] - region.lower[u]) / max(circuit.width[u], 1e-100))
