"""The warm LP, against enumeration of vertices and values worked out by hand."""

import time
from dataclasses import replace

import numpy as np
import pytest
from highspy import HighsStatus
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import INF, is_feasible, knapsack, least_over, make_program, random_rows, vertices
from scipy.sparse import csc_array, csr_array

from emlopt.solvers.backends.backend import Status
from emlopt.solvers.backends.highs_model import Highs
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.errors import InputError, UnsupportedError

# The optimum is at (3, 1), where both rows are tight.
CORNER = make_program([-2, -3], 0, INF, [(-INF, [1, 1], 4), (-6, [-1, -3], INF)], offset=10.0)
ONE = np.ones(1)


def lines(*rows):
    return csr_array(np.array(rows, dtype=float))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32).map(np.random.default_rng))
def test_every_answer_in_a_series_of_changes_matches_enumeration(rng):
    program = make_program(rng.integers(-5, 6, 3), -2, 3, random_rows(rng, 3), offset=rng.normal())
    lp = WarmLp(program)
    for _ in range(3):
        corners = [x for x in vertices(program) if is_feasible(program, x)]
        objectives = rng.integers(-2, 3, (4, 3))
        expected = [min((line @ x for x in corners), default=INF) for line in objectives]
        assert lp.minima(lines(*objectives)) == pytest.approx(expected, abs=1e-7)
        solution = lp.solve()
        assert solution.status is (Status.optimal if corners else Status.infeasible)
        assert solution.objective == pytest.approx(least_over(program, corners), abs=1e-7)

        columns = rng.permutation(3)[:2]
        cost, lower, upper = program.cost.copy(), program.lower.copy(), program.upper.copy()
        cost[columns], lower[columns], upper[columns] = rng.integers([[-5], [-2], [0]], [[6], [2], [4]], (3, 2))
        lp.set_costs(columns, cost[columns])
        lp.set_bounds(columns, lower[columns], upper[columns])
        program = replace(program, cost=cost, lower=lower, upper=upper)


def test_duals_price_a_new_column():
    lp = WarmLp(CORNER)
    solution = lp.solve()
    assert [*solution.x, solution.objective] == pytest.approx([3, 1, 1])
    assert solution.row_duals == pytest.approx([-1.5, 0.5])
    # Its reduced cost is -3 + 1.5 + 0.5.
    lp.add_columns(-3 * ONE, 0 * ONE, ONE, csc_array([[1.0], [-1.0]]))
    assert lp.minima(lines([0, 0, -1])) == pytest.approx([-1])
    solution = lp.solve()
    assert [*solution.x, solution.objective] == pytest.approx([2, 1, 1, 0])


def test_column_generation_may_start_with_no_columns():
    lp = WarmLp(make_program([], rows=[(1, [], 2)], offset=5.0))
    assert lp.solve().status is Status.infeasible
    lp.add_columns(ONE, 0 * ONE, 9 * ONE, csc_array([[2.0]]))
    assert lp.solve().objective == pytest.approx(5.5)
    empty = WarmLp(make_program([], rows=[(0, [], 2)], offset=5.0)).solve()
    assert (empty.status, empty.objective, empty.row_duals.tolist()) == (Status.optimal, 5.0, [0.0])


def test_integrality_products_and_sets_are_dropped():
    program = make_program([-1, -1, -1], 0, 0.5, integer=True, products=[(2, 0, 1)], sets=[(1, [0, 1])])
    assert WarmLp(program).solve().objective == pytest.approx(-1.5)


def test_an_unbounded_line_does_not_spoil_the_next():
    lp = WarmLp(make_program([-1, 0], 0, INF, [(1, [1, -1], 2)]))
    assert lp.solve().status is Status.unbounded
    assert lp.minima(lines([1, 0], [-1, 0], [-1, 1], [0, 0])) == pytest.approx([1, -INF, -2, 0])


@pytest.mark.parametrize("scale", [1e-10, 1e10])
def test_minima_hold_at_any_scale(scale):
    minima = WarmLp(CORNER).minima(lines([-1, 0], [0, -1], [-2, -3]) * scale)
    assert minima / scale == pytest.approx([-4, -2, -9])


def test_no_time_gives_no_answer_and_does_no_harm():
    lp = WarmLp(CORNER)
    assert lp.solve(seconds=0).status is Status.no_solution
    assert lp.minima(lines([1, 0]), seconds=0).tolist() == [-INF]
    assert lp.solve().objective == pytest.approx(1)


def test_the_time_limit_is_for_one_call():
    lp, rng = WarmLp(knapsack(100, 30, integer=False)), np.random.default_rng(0)
    until = time.monotonic() + 0.6
    while time.monotonic() < until:
        lp.set_costs(np.arange(100), -rng.random(100))
        assert lp.solve(seconds=0.3).status is Status.optimal


@pytest.mark.parametrize(("failures", "status"), [(1, Status.optimal), (2, Status.no_solution)])
def test_a_failure_is_retried_once(monkeypatch, failures, status):
    errors, run = [HighsStatus.kError] * failures, Highs.run
    monkeypatch.setattr(Highs, "run", lambda highs: errors.pop() if errors else run(highs))
    assert WarmLp(CORNER).solve().status is status


def test_bad_numbers_are_refused_and_change_nothing(capfd):
    lp, first = WarmLp(CORNER), np.array([0])
    with pytest.raises(UnsupportedError, match="constraint coefficient"):
        lp.add_columns(-ONE, 0 * ONE, ONE, csc_array([[1e15], [0.0]]))
    with pytest.raises(UnsupportedError, match="finite bound"):
        lp.set_bounds(first, 0 * ONE, 1e20 * ONE)
    with pytest.raises(InputError, match="objective coefficient"):
        lp.set_costs(first, np.nan * ONE)
    assert lp.solve().x == pytest.approx([3, 1])
    assert capfd.readouterr() == ("", "")
