"""The first seeds of `python -m benchmarks.random_problems`, and that its judge notices each kind of false claim."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.random_problems import draw_problem, examine
from benchmarks.random_problems.draw import FEATURES
from benchmarks.random_problems.evaluate import are_solutions, completed
from benchmarks.random_problems.judge import faults, find_witnesses
from benchmarks.random_problems.routes import Claim

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = range(24)
problem_of = cache(draw_problem)


def seeds_with(feature):
    return [seed for seed in SEEDS if feature in problem_of(seed).features]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_route_makes_a_false_claim(seed):
    report = examine(problem_of(seed), seed, time_limit=1.0)
    assert not report.findings, sorted(problem_of(seed).features)


def test_these_seeds_draw_every_feature():
    assert set().union(*(problem_of(seed).features for seed in SEEDS)) == FEATURES


def test_each_ray_keeps_the_constraints_and_lowers_the_cost():
    for problem in map(problem_of, seeds_with("unbounded")):
        far = problem.planted.copy()
        far[0, list(problem.ray)] += 1000 * np.array(list(problem.ray.values()))
        assert are_solutions(problem, completed(problem, far))[0]
        assert problem.cost.at(far)[0] < problem.cost.at(problem.planted)[0]


def test_the_judge_notices_each_kind_of_false_claim():
    seed = next(seed for seed in seeds_with("relu") if not problem_of(seed).features & {"unbounded", "infeasible"})
    problem = problem_of(seed)
    witnesses = find_witnesses(problem, seed, {})
    points = np.vstack(list(witnesses.values()))
    best = points[[problem.cost.at(points).argmin()]]
    cost = problem.cost.at(best)[0]
    step = 1e-5 * (1 + abs(cost))
    honest = Claim("optimal", cost, cost, best)

    def moved(number, value):
        point = best.copy()
        point[0, number] = value
        return point

    output = problem.embeddings[0].outputs[0][0]
    outside = completed(problem, moved(0, problem.variables[0].upper + 1e-5))
    lies = {
        "false prediction": replace(
            honest, point=moved(output, best[0, output] + 1e-7 * problem.variables[output].scale.spread)
        ),
        "false solution": replace(honest, point=outside),
        "false objective": replace(honest, cost=cost - step),
        "false optimal": replace(honest, bound=cost - step),
        "false bound": Claim("no_solution", cost + step),
        "false infeasible": Claim("infeasible", math.inf),
        "false unbounded": Claim("unbounded", -math.inf),
    }
    assert not list(faults(problem, honest, witnesses))
    for kind, claim in lies.items():
        assert any(fault.startswith(kind) for fault in faults(problem, claim, witnesses)), kind
