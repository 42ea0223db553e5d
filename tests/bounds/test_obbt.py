"""Bounds by LP, on programs whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from programs import make_program

from emlopt.bounds.obbt import lp_bounds, tighten_columns
from emlopt.solvers.numerics.scaling import scale
from emlopt.solvers.program.linear import Linear

BOTH = np.ones(2, dtype=bool)


def diamond(unit):
    """`|x| + |y| <= unit`, of which no one constraint bounds a column."""
    return make_program([0, 0], -np.inf, np.inf, [(-unit, [1, 1], unit), (-unit, [1, -1], unit)])


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e6])
def test_an_expression_is_bounded_in_its_original_units(unit):
    program = replace(diamond(unit), lower=np.full(2, -3 * unit), upper=np.full(2, 5 * unit))
    expression = Linear.of(np.array([0])) * 2.0 + Linear.of(np.array([1])) + Linear.fixed(np.array([unit]))
    found = lp_bounds(scale(program, BOTH), expression, np.array([unit]), np.inf, margin=0.01)
    assert [found.lower[0], found.upper[0]] == pytest.approx([-1.01 * unit, 3.01 * unit])


def test_an_infeasible_lp_gives_no_bounds_and_a_stopped_one_gives_open_ones():
    column = Linear.of(np.array([0]))
    infeasible = replace(diamond(1.0), lower=np.full(2, 2.0), upper=np.full(2, 3.0))
    assert lp_bounds(scale(infeasible, BOTH), column, np.ones(1), np.inf) is None
    stopped = lp_bounds(scale(diamond(1.0), BOTH), column, np.ones(1), np.inf, lambda: True)
    assert (stopped.lower[0], stopped.upper[0]) == (-np.inf, np.inf)


def test_only_the_chosen_columns_are_tightened():
    lower = np.full((1, 2), -np.inf)
    upper = np.full((1, 2), np.inf)
    assert tighten_columns(diamond(1.0), BOTH, np.array([1]), lower, upper, np.inf)
    assert upper[0] == pytest.approx([np.inf, 1.0], rel=1e-6)
    assert lower[0] == pytest.approx([-np.inf, -1.0], rel=1e-6)
    assert upper[0, 1] > 1
