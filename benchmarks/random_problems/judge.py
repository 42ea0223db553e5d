"""Holding each route's claim to the evaluator, and each bound to the best solution that anybody found.

The tolerances are those of docs/solvers.md and, for `formulate`, of docs/guide.md, plus each model's own rounding.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from benchmarks.random_problems import evaluate
from benchmarks.random_problems.problem import Embedding, Problem
from benchmarks.random_problems.routes import GAP, Claim, routes_for, take_route
from benchmarks.random_problems.sample import enumerated, sampled
from emlopt.solvers.arrays import Bools, Floats

FEASIBILITY = 1e-6
ABSOLUTE_GAP = 1e-6
# The solvers' own precision, as a share of the size of the objective's terms or of an output's range.
RESOLUTION = 1e-9
# `formulate` keeps a tree's input this share of its range, or of 1, from each threshold.
CLEARANCE = 2e-5
# No input's range is wider than so many of its spreads.
RANGE_IN_SPREADS = 8
# Another solver's tolerance of 1e-6, times the big-Ms of some ten neurons or leaves, as a share of an output's range.
BIG_M_SLIP = 1e-5
# emlopt estimates a model's rounding with room to spare.
ROUNDING_MARGIN = 4
SAMPLES = 600


@dataclass
class Report:
    # A route whose solver's licence is too small for the problem has none.
    claims: dict[str, Claim] = field(default_factory=dict)
    # The cost of the best solution from each source.
    witnesses: dict[str, float] = field(default_factory=dict)
    # Each is a route, and a claim that is false or an error that it raised.
    findings: list[str] = field(default_factory=list)


def examine(problem: Problem, seed: int, time_limit: float = 2.0) -> Report:
    report = Report()
    for route in routes_for(problem, seed):
        try:
            report.claims[route] = take_route(problem, route, time_limit)
        except Exception as error:
            if not (route.endswith("gurobi") and "licen" in str(error)):
                report.findings.append(f"{route}: raises {error!r}")
    witnesses = find_witnesses(problem, seed, report.claims)
    report.witnesses = {source: float(problem.cost.at(points).min()) for source, points in witnesses.items()}
    for route, claim in report.claims.items():
        name = f"{route} ({claim.method})" if claim.method else route
        report.findings += [f"{name}: {fault}" for fault in faults(problem, claim, witnesses)]
    return report


def find_witnesses(problem: Problem, seed: int, claims: dict[str, Claim]) -> dict[str, Floats]:
    """Solutions by their source. Each has passed the evaluator, so that a wrong source cannot raise an alarm."""
    candidates = {"the planted point": problem.planted}
    if (points := enumerated(problem)) is not None:
        candidates["enumeration"] = points
    else:
        candidates["a sample"] = sampled(problem, np.random.default_rng(seed), SAMPLES)
    for route, claim in claims.items():
        if claim.point is not None:
            candidates[route] = evaluate.completed(problem, _rounded(problem, claim.point))
    solutions = {source: points[evaluate.are_solutions(problem, points)] for source, points in candidates.items()}
    witnesses = {source: points for source, points in solutions.items() if len(points)}
    assert not witnesses if problem.infeasible else "the planted point" in witnesses, "the problem is drawn wrongly"
    return witnesses


def _rounded(problem: Problem, point: Floats) -> Floats:
    return np.where([variable.integer for variable in problem.variables], point.round(), point)


def faults(problem: Problem, claim: Claim, witnesses: dict[str, Floats]) -> Iterator[str]:
    if claim.status == "unbounded" and (problem.infeasible or not problem.ray):
        yield "false unbounded"
    if claim.point is not None and claim.approximation is None:
        yield from _solution_faults(problem, claim, claim.point)
    elif claim.point is not None:
        yield from _encoding_faults(problem, claim, claim.point)
    yield from _bound_faults(problem, claim, witnesses)


def _resolution(problem: Problem, points: Floats) -> Floats:
    return ABSOLUTE_GAP + RESOLUTION * problem.cost.size(points)


def _wrong_outputs(loaded: Floats, true: Floats, allowed: Floats) -> Iterator[str]:
    for number in np.flatnonzero(~(np.abs(loaded - true) <= allowed))[:1]:
        yield f"false prediction: variable {number} is {loaded[0, number]:.12g}, not {true[0, number]:.12g}"


def _solution_faults(problem: Problem, claim: Claim, point: Floats) -> Iterator[str]:
    true = evaluate.completed(problem, point)
    spreads = np.array([variable.scale.spread for variable in problem.variables])
    yield from _wrong_outputs(point, true, evaluate.output_errors(problem, true) + RESOLUTION * spreads)
    for name, excess in evaluate.violations(problem, point):
        if not excess[0] <= FEASIBILITY:
            yield f"false solution: it breaks {name} by {excess[0]:.3g}"
    if evaluate.class_leads(problem, true)[0] <= 0:
        yield "false solution: the required class does not lead"
    cost = problem.cost.at(point)[0]
    resolution = _resolution(problem, point)[0]
    if claim.cost is None or not abs(claim.cost - cost) <= resolution:
        yield f"false objective: it claims {claim.cost}, and the loaded values give {cost:.12g}"
    ranges = [RANGE_IN_SPREADS * variable.scale.spread for variable in problem.variables if variable.role == "output"]
    # The bound allows for a float32 model's own rounding, which no gap can close.
    resolution += ROUNDING_MARGIN * problem.cost.shift(true, evaluate.output_errors(problem, true))[0]
    if claim.status == "optimal" and cost - claim.bound > GAP * abs(cost) + resolution + RESOLUTION * max(ranges):
        yield f"false optimal: {cost:.12g} is not within the gap of its own bound, {claim.bound:.12g}"


def _slip(embedding: Embedding) -> float:
    """How far another solver's tolerances can move an output of an exact encoding."""
    learner = embedding.learner
    spreads = np.array([scale.spread for scale in embedding.input_scales])
    half_range = learner.output_scales[0].spread + spreads @ learner.slopes[: len(spreads)]
    return float(FEASIBILITY * (1 + learner.slopes.sum()) + 2 * BIG_M_SLIP * half_range)


def _encoding_faults(problem: Problem, claim: Claim, point: Floats) -> Iterator[str]:
    """Each model's error bound is for the inputs as loaded. The host's constraints are the other solver's business."""
    true = point.copy()
    allowed = np.zeros_like(point)
    for embedding in problem.embeddings:
        inputs = evaluate.inputs_at(embedding, point)
        true[:, embedding.outputs] = evaluate.predictions(embedding.learner, inputs)
        allowed[:, embedding.outputs] = evaluate.rounding_error(embedding.learner, inputs) + _slip(embedding)
    for number, error in (claim.approximation or {}).items():
        allowed[:, number] += error
    yield from _wrong_outputs(point, true, allowed)


def _survive_formulate(problem: Problem, points: Floats, errors: Floats) -> Bools:
    """The solutions that stay so if the outputs move by these errors, and that are clear of every threshold."""
    survive = np.ones(len(points), dtype=bool)
    for constraint in problem.constraints:
        shift = constraint.body.shift(points, errors)
        body = constraint.body.at(points)
        survive &= (np.abs(body) if constraint.equality else body) + shift <= FEASIBILITY / 10
    for embedding in problem.embeddings:
        learner = embedding.learner
        inputs = evaluate.inputs_at(embedding, points)
        moved_by = evaluate.input_errors(embedding, points, errors)
        for column, scale in enumerate(embedding.input_scales if learner.jumps else ()):
            step = moved_by[:, :, column, None] + CLEARANCE * max(RANGE_IN_SPREADS * scale.spread, 1.0)
            smooth = step * learner.slopes[column] + 2 * evaluate.rounding_error(learner, inputs)
            for side in (-1, 1):
                beside = evaluate.predictions(learner, inputs + side * step * np.eye(inputs.shape[2])[column])
                survive &= (np.abs(beside - points[:, embedding.outputs]) <= smooth).all(axis=(1, 2))
    return survive


def _bound_faults(problem: Problem, claim: Claim, witnesses: dict[str, Floats]) -> Iterator[str]:
    worst = None
    for source, points in witnesses.items():
        costs = problem.cost.at(points)
        beating = np.full(len(points), claim.bound > -math.inf) if problem.ray else costs < claim.bound
        points = points[beating]
        if not len(points):
            continue
        errors = evaluate.output_errors(problem, points)
        if claim.approximation is not None:
            errors += evaluate.output_errors(problem, points, claim.approximation)
            kept = _survive_formulate(problem, points, errors)
            points = points[kept]
            errors = errors[kept]
        reached = problem.cost.at(points) + problem.cost.shift(points, errors) + _resolution(problem, points)
        if len(points) and (problem.ray or reached.min() < claim.bound):
            cost = -math.inf if problem.ray else float(problem.cost.at(points)[reached.argmin()])
            worst = min(worst or (cost, source), (cost, source))
    if worst:
        kind = claim.status if claim.status in ("optimal", "infeasible") else "bound"
        yield f"false {kind}: the bound is {claim.bound:.12g}, and {worst[1]} reaches {worst[0]:.12g}"
