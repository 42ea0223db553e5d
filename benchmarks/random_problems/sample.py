"""Points within the variables' domains: random ones, or all of them where they are few."""

import math
from itertools import product

import numpy as np

from benchmarks.random_problems.evaluate import completed
from benchmarks.random_problems.problem import Problem
from emlopt.solvers.arrays import Floats

MOST_ENUMERATED = 3000


def sampled(problem: Problem, random: np.random.Generator, count: int) -> Floats:
    """Optima like corners, so many values are on a bound. A variable with an open side keeps to its lower bound."""
    points = np.zeros((count, len(problem.variables)))
    for number in problem.decisions:
        variable = problem.variables[number]
        upper = variable.upper if math.isfinite(variable.upper) else variable.lower
        values = variable.lower + (upper - variable.lower) * random.uniform(-0.15, 1.15, count)
        points[:, number] = np.clip(values.round() if variable.integer else values, variable.lower, upper)
    for group in problem.groups:
        points[:, group] = random.multinomial(1, np.full(len(group), 1 / len(group)), count)
    return completed(problem, points)


def enumerated(problem: Problem) -> Floats | None:
    grouped = {number for group in problem.groups for number in group}
    singles = [number for number in problem.decisions if number not in grouped]
    axes = [np.eye(len(group)) for group in problem.groups]
    for number in singles:
        variable = problem.variables[number]
        width = variable.upper - variable.lower
        if width > (MOST_ENUMERATED if variable.integer else 0):
            return None
        axes.append(variable.lower + np.arange(width + 1)[:, None])
    if math.prod(map(len, axes)) > MOST_ENUMERATED:
        return None
    values = np.array([np.concatenate(parts) for parts in product(*axes)])
    points = np.zeros((len(values), len(problem.variables)))
    points[:, [number for group in problem.groups for number in group] + singles] = values
    return completed(problem, points)
