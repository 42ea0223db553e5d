"""The node processing of spatial branch and bound (Bunel and others 2020, "Branch and bound for piecewise linear neural
network verification").

Each region of a batch gets its symbolic bounds, and then its LP, whose solution is tried on the true circuit. A region
that survives is narrowed. If few choices are left in it, a branch and bound on its LP settles them. Otherwise it is
split where the branching score is highest.
"""

import math
from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.methods.spatial.branching_scores import branching_scores, pass_to_decisions
from emlopt.methods.spatial.circuit import FIRST_OUTPUT, OUTPUT_COUNT, PRODUCT, RELU, TREES, Circuit, true_cost
from emlopt.methods.spatial.region_lp import RegionLp, build, clip_by_reduced_costs, confine, read_decisions, tighten
from emlopt.methods.spatial.symbolic_bounds import HIGH, LOW, Region, SymbolicBounds, fill_symbolic_bounds
from emlopt.methods.spatial.trees import choose_tree_split
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.dense.branch_and_bound import Goal, branch_and_bound, cutoff_for
from emlopt.solvers.dense.simplex import (
    COST,
    CUT_OFF,
    FAILED,
    INFEASIBLE,
    IS_STOPPED,
    OPTIMAL,
    WORK_LEFT,
    least_cost,
    set_cost,
    solve,
)
from emlopt.solvers.jit.kernels import compiled, inner

# The entries of `Findings.tally`.
CHILD_COUNT, ROUND_WORK_LEFT = range(2)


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
    # They last from one round to the next.
    pseudocosts: Floats


@compiled
def expand(
    circuit: Circuit,
    variants: Variants,
    symbolic: SymbolicBounds,
    plan: Plan,
    goal: Goal,
    parents: Regions,
    children: Regions,
    found: Findings,
) -> int:
    """Returns how many of the parents were dealt with before the room for children or the work allowed ran out."""
    point = np.zeros(len(circuit.kind))
    loaded = -1
    for i in range(len(parents.bound)):
        first = int(found.tally[CHILD_COUNT])
        variant = parents.variant[i]
        if found.tally[ROUND_WORK_LEFT] <= 0 or symbolic.work_limit[IS_STOPPED] or 2 * first > len(children.bound):
            return i
        if variant != loaded:
            for k in range(len(circuit.weight)):
                circuit.weight[k] = variants.weight[variant, k]
            for u in range(len(point)):
                circuit.bias[u] = variants.bias[variant, u]
                circuit.least[u] = variants.least[variant, u]
                circuit.most[u] = variants.most[variant, u]
        region = Region(parents.lower[i], parents.upper[i], parents.imposed[i])
        solution = found.solutions[variant]
        loaded = variant
        closed = _expand_one(circuit, symbolic, plan, goal, region, parents.bound[i], children, found, solution, point)
        found.closed[variant] = min(found.closed[variant], closed)
        for child in range(first, int(found.tally[CHILD_COUNT])):
            children.variant[child] = variant
    return len(parents.bound)


@inner
def _expand_one(
    circuit: Circuit,
    symbolic: SymbolicBounds,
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
    closed = math.inf
    rounds = 0
    while True:
        cutoff = cutoff_for(goal, solution[COST])
        if bound >= cutoff:
            return min(closed, bound)
        found.tally[ROUND_WORK_LEFT] -= (
            tuning.REGION_WORK_PER_EDGE * len(circuit.source)
            + tuning.REGION_WORK_PER_TREE_NODE * len(circuit.forest.end)
            + tuning.REGION_OVERHEAD_WORK
        )
        symbols = fill_symbolic_bounds(circuit, region, symbolic)
        if symbols < 0:
            return closed
        bound = max(bound, region.lower[COST])
        if bound >= cutoff:
            return min(closed, bound)
        lp = build(circuit, region, symbolic, symbols)
        pairs = _count_pairs(lp.choices.second)
        status = _solve_lp(circuit, region, lp, pairs <= plan.most_priced, cutoff, found.tally)
        if status == INFEASIBLE:
            return closed
        bound = _read_lp(circuit, region, lp, status, bound, solution, found.hint, point)
        cutoff = cutoff_for(goal, solution[COST])
        if status == CUT_OFF or bound >= cutoff:
            return min(closed, bound)
        # With no symbols but ReLUs, the LP is exact once its choices are made.
        is_searchable = status == OPTIMAL and pairs == symbols - circuit.decisions and pairs <= plan.most_choices
        if status != OPTIMAL or (is_searchable and plan.by_box):
            break
        # Narrowing drops the parts that are no better than the cutoff.
        closed = min(closed, cutoff)
        obbt_work = tuning.REGION_OBBT_PIVOTS_PER_NEURON * pairs * lp.tableau.body.size
        neurons = rounds < plan.tightenings and obbt_work < tuning.REGION_OBBT_WORK_LIMIT
        if not _narrow(circuit, region, lp, cutoff, plan.tighten_decisions, neurons, found.tally):
            return closed
        if not neurons:
            break
        rounds += 1

    # The split is chosen first, because the search uses the tableau up.
    at, cut, resume = _choose_split(circuit, region, symbolic, lp, symbols, plan.by_box)
    if is_searchable:
        is_settled, least = _search_lp(circuit, region, lp, plan, goal, bound, children, found, solution, point)
        if is_settled:
            return min(closed, max(bound, least))
    has_children = _branch(circuit, region, symbolic.span, plan.by_box, at, cut, resume, bound, children, found)
    return closed if has_children else min(closed, bound)


@inner
def _count_pairs(second: Ints) -> int:
    pairs = 0
    for variable in second:
        pairs += int(variable >= 0)
    return pairs


@inner
def _cost_scale(lp: RegionLp) -> tuple[float, float]:
    """The circuit's cost is the first of these, plus the second times the LP's cost."""
    cost_row = len(lp.tableau.value) - 2
    return lp.origin[cost_row], lp.unit[cost_row]


@inner
def _solve_lp(circuit: Circuit, region: Region, lp: RegionLp, is_small: bool, cutoff: float, tally: Floats) -> int:
    """The LP's status, which is FAILED too if it is not worth solving."""
    tableau = lp.tableau
    origin, unit = _cost_scale(lp)
    cost_row = len(tableau.value) - 2
    widest = 0.0
    for u in range(circuit.decisions):
        widest = max(widest, _share_left(circuit, region, u) if circuit.nonlinear[u] else 0.0)
    tableau.work_limit[WORK_LEFT] = tuning.REGION_LP_WORK_LIMIT
    is_priced = set_cost(tableau, cost_row, 1.0, cost_row, 0.0) and (
        is_small or widest < tuning.REGION_NARROW_BOX_SHARE
    )
    status = solve(tableau, (cutoff - origin) / unit) if is_priced else FAILED
    tally[ROUND_WORK_LEFT] -= tuning.REGION_LP_WORK_LIMIT - tableau.work_limit[WORK_LEFT]
    return status


@inner
def _read_lp(
    circuit: Circuit,
    region: Region,
    lp: RegionLp,
    status: int,
    bound: float,
    solution: Floats,
    hint: Floats,
    point: Floats,
) -> float:
    """Try the LP's point on the true circuit, and return the region's new bound."""
    origin, unit = _cost_scale(lp)
    if status != FAILED:
        bound = max(bound, origin + unit * least_cost(lp.tableau))
    if status != CUT_OFF:
        read_decisions(circuit, region, lp, lp.tableau.value, point)
        _keep_if_better(solution, point, true_cost(circuit, point))
        _keep_if_better(hint, point, bound)
    return bound


@inner
def _narrow(
    circuit: Circuit, region: Region, lp: RegionLp, cutoff: float, decisions: bool, neurons: bool, tally: Floats
) -> bool:
    """By reduced costs, and by OBBT on the `decisions` and the `neurons` if asked. False if nothing is left."""
    origin, unit = _cost_scale(lp)
    clip_by_reduced_costs(circuit, region, lp, (cutoff - origin) / unit)
    if not (decisions or neurons):
        return True
    lp.tableau.work_limit[WORK_LEFT] = tuning.REGION_OBBT_WORK_LIMIT
    is_possible = tighten(circuit, region, lp, (cutoff - origin) / unit, decisions, neurons)
    tally[ROUND_WORK_LEFT] -= tuning.REGION_OBBT_WORK_LIMIT - lp.tableau.work_limit[WORK_LEFT]
    return is_possible


@inner
def _search_lp(
    circuit: Circuit,
    region: Region,
    lp: RegionLp,
    plan: Plan,
    goal: Goal,
    bound: float,
    children: Regions,
    found: Findings,
    solution: Floats,
    point: Floats,
) -> tuple[bool, float]:
    """Branch and bound on the LP of a region.

    Returns whether all of the region is now closed or in children, and the least bound of the closed part.
    """
    tableau = lp.tableau
    origin, unit = _cost_scale(lp)
    best = np.empty(len(tableau.value))
    lp_goal = Goal((solution[COST] - origin) / unit, origin / unit, goal.gap, goal.absolute_gap / unit)
    tableau.work_limit[WORK_LEFT] = tuning.REGION_BRANCHING_WORK_LIMIT
    stack, bounds, least, nodes = branch_and_bound(
        tableau, lp.choices, lp_goal, found.pseudocosts, unit, plan.most_nodes, best
    )
    found.tally[ROUND_WORK_LEFT] -= tuning.REGION_BRANCHING_WORK_LIMIT - tableau.work_limit[WORK_LEFT]
    if best[COST] < lp_goal.incumbent:
        read_decisions(circuit, region, lp, best, point)
        _keep_if_better(solution, point, origin + unit * best[COST])
    keeps_open_nodes = not plan.by_box and nodes > 1 and 2 * len(bounds) <= len(children.bound)
    if keeps_open_nodes:
        for level in range(len(bounds)):
            child = _add_child(children, found, region, max(bound, origin + unit * bounds[level]))
            _take_decided(circuit, child, lp, stack[level].lower, stack[level].upper)
    return keeps_open_nodes or len(bounds) == 0, origin + unit * least


@inner
def _branch(
    circuit: Circuit,
    region: Region,
    span: Floats,
    by_box: bool,
    at: int,
    cut: float,
    resume: float,
    bound: float,
    children: Regions,
    found: Findings,
) -> bool:
    """Add the parts of the region on both sides of a split, or all of it if it has shrunk. False if neither helps."""
    volume = 1.0
    for u in range(circuit.decisions):
        width_before = span[u, HIGH] - span[u, LOW]
        if circuit.nonlinear[u] and width_before > 0:
            volume *= (region.upper[u] - region.lower[u]) / width_before
    if by_box and volume < (tuning.REGION_RETRY_VOLUME_IF_NO_SPLIT if at < 0 else tuning.REGION_RETRY_VOLUME):
        _add_child(children, found, region, bound)
        return True
    if at < 0:
        return False
    if at < circuit.decisions and circuit.integer[at]:
        cut = np.floor(cut)
        resume = cut + 1
    left = _add_child(children, found, region, bound)
    right = _add_child(children, found, region, bound)
    left.upper[at] = cut
    right.lower[at] = resume
    left.imposed[at] = True
    right.imposed[at] = True
    return True


@inner
def _keep_if_better(kept: Floats, point: Floats, cost: float) -> None:
    if cost < kept[COST]:
        for i in range(len(kept) - 1):
            kept[i] = point[i]
        kept[COST] = cost


@inner
def _add_child(children: Regions, found: Findings, region: Region, bound: float) -> Region:
    i = int(found.tally[CHILD_COUNT])
    found.tally[CHILD_COUNT] += 1
    children.bound[i] = bound
    for u in range(len(region.lower)):
        children.lower[i, u] = region.lower[u]
        children.upper[i, u] = region.upper[u]
        children.imposed[i, u] = region.imposed[u]
    return Region(children.lower[i], children.upper[i], children.imposed[i])


@inner
def _take_decided(circuit: Circuit, region: Region, lp: RegionLp, lower: Floats, upper: Floats) -> None:
    """Impose on the region the choices that a node of its LP has made."""
    for k in range(len(lp.choices.first)):
        first = lp.choices.first[k]
        second = lp.choices.second[k]
        u = lp.choices.key[k]
        if second < 0:
            confine(circuit, region, lp, u, lower[first], upper[first])
        elif upper[first] == 0:
            region.upper[u] = 0.0
            region.imposed[u] = True
        elif upper[second] == 0:
            region.lower[u] = 0.0
            region.imposed[u] = True


@inner
def _choose_split(
    circuit: Circuit, region: Region, symbolic: SymbolicBounds, lp: RegionLp, symbols: int, by_box: bool
) -> tuple[int, float, float]:
    """A unit, and where the two parts of its argument end and start. The unit is -1 if no split can help."""
    at = -1
    cut = 0.0
    for u in range(circuit.decisions):
        x = lp.origin[u] + lp.unit[u] * lp.tableau.value[u]
        if (
            circuit.integer[u]
            and region.lower[u] < x < region.upper[u]
            and abs(x - np.rint(x)) > tolerances.REGION_INTEGRALITY_TOLERANCE
        ):
            at = u
            cut = x
            if not circuit.nonlinear[u]:
                return at, cut, cut
    (effect, score) = branching_scores(circuit, region, symbolic, lp, symbols)
    most = 0.0
    unit, threshold = _choose_threshold(circuit, region, symbolic, effect, score)
    if unit >= 0:
        return unit, threshold, np.nextafter(threshold, math.inf)
    if by_box:
        pass_to_decisions(circuit, symbolic, score)
    for s in range(circuit.decisions if by_box else symbols):
        u = symbolic.owner[s]
        if circuit.kind[u] == TREES:
            continue
        if circuit.kind[u] == PRODUCT:
            a = circuit.source[circuit.first[u]]
            b = circuit.source[circuit.first[u] + 1]
            u = a if _share_left(circuit, region, a) >= _share_left(circuit, region, b) else b
        low = region.lower[u]
        high = region.upper[u]
        middle = 0.0 if circuit.kind[u] == RELU else (low + high) / 2
        if (
            score[s] > most
            and high - low > tolerances.REGION_WIDTH_TOLERANCE * max(abs(low), abs(high))
            and low < middle < high
        ):
            at = u
            cut = middle
            most = score[s]
    return at, cut, cut


@inner
def _choose_threshold(
    circuit: Circuit, region: Region, symbolic: SymbolicBounds, effect: Floats, score: Floats
) -> tuple[int, float]:
    """A feature's unit and a threshold in the trees of the highest score, or -1 if trees matter little."""
    worst = -1
    smooth_score = 0.0
    for s in range(circuit.decisions, len(score)):
        if circuit.kind[symbolic.owner[s]] != TREES:
            smooth_score += score[s]
        elif worst < 0 or score[s] > score[worst]:
            worst = s
    if worst < 0 or not tuning.BRANCHING_TREE_PREFERENCE * score[worst] >= smooth_score:
        return -1, 0.0
    block = circuit.block_of[symbolic.owner[worst]]
    first = circuit.blocks[block, FIRST_OUTPUT]
    effects = np.zeros(circuit.blocks[block, OUTPUT_COUNT])
    for k in range(len(effects)):
        effects[k] = effect[symbolic.symbol[first + k]] if symbolic.symbol[first + k] >= 0 else 0.0
    return choose_tree_split(circuit, block, region.lower, region.upper, effects)


@inner
def _share_left(circuit: Circuit, region: Region, u: int) -> float:
    return float((region.upper[u] - region.lower[u]) / max(circuit.width[u], 1e-100))
