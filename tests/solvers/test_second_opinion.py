"""A verdict that presolve got wrong, from a mock back-end on the problem of minimising one number."""

import math

import numpy as np
import pytest

from emlopt.solvers.backends.backend import Outcome, Settings, Status
from emlopt.solvers.numerics.second_opinion import with_second_opinion


def optimum(value):
    return Outcome(Status.optimal, np.array([value]), value)


def verdict(*outcomes, doubts_optimum=True):
    remaining, presolved = iter(outcomes), []

    def solve(settings):
        presolved.append(settings.presolve)
        return next(remaining)

    return with_second_opinion(solve, Settings(), lambda x: x[0], doubts_optimum).bound, presolved


@pytest.mark.parametrize("wrong", [optimum(2.0), Outcome(Status.infeasible, None, math.inf)])
def test_a_solution_without_presolve_overrules_the_verdict(wrong):
    assert verdict(wrong, optimum(1.0)) == (1.0, [True, False])


def test_a_refuted_bound_is_proven_anew():
    unfinished = Outcome(Status.feasible, np.array([1.5]), 0.0)
    assert verdict(optimum(2.0), unfinished, optimum(1.0)) == (1.0, [True, False, False])


@pytest.mark.parametrize("second", [optimum(2.0 - 1e-6), Outcome(Status.no_solution, None, 0.0)])
def test_an_optimum_stands_unless_it_is_beaten_by_more_than_tolerances(second):
    assert verdict(optimum(2.0), second) == (2.0, [True, False])


def test_a_trusted_optimum_is_solved_once():
    assert verdict(optimum(2.0), doubts_optimum=False) == (2.0, [True])
