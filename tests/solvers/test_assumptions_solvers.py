"""Where HiGHS, Gurobi, SCIP and Pyomo do something other than what a caller would assume."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyomo.environ as pyo
import pyomo.kernel as kernel
import pytest
from programs import INF, is_feasible, knapsack, make_program
from pyomo.core.expr.numeric_expr import MaxExpression
from pyomo.dae import ContinuousSet, DerivativeVar

import emlopt
from emlopt.solvers.backends.backend import Settings, Status
from emlopt.solvers.backends.registry import BACKEND_NAMES, get_backend
from emlopt.solvers.errors import InputError, UnsupportedError

on_all = pytest.mark.parametrize("solver", BACKEND_NAMES)


def host(upper=10):
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, upper)), pyo.Var(bounds=(0, upper))
    m.z = pyo.Var(bounds=(0, 10))
    m.gain = pyo.Objective(expr=m.x + m.y + m.z, sense=pyo.maximize)
    return m


class TestSmallCosts:
    @on_all
    @pytest.mark.parametrize("upper", [1e9, None])
    @pytest.mark.parametrize("domain", [pyo.Reals, pyo.Integers], ids=str)
    @pytest.mark.parametrize("through_a_row", [False, True])
    def test_a_cost_below_the_dual_tolerance_counts_on_a_wide_variable(self, solver, upper, domain, through_a_row):
        m = host(upper)
        m.z.domain = domain
        m.u, m.total = pyo.Var(bounds=(0, upper)), pyo.Var()
        m.first = pyo.Constraint(expr=m.x + 3 * m.y + 2 * m.u + m.z <= 1e9)
        m.second = pyo.Constraint(expr=2 * m.x - m.y + m.u + m.z <= 4e8)
        m.gain.expr = m.z + 1e-8 * m.x + 2e-8 * m.y + 1.7e-8 * m.u
        if through_a_row:
            m.tie = pyo.Constraint(expr=m.total == m.gain.expr)
            m.gain.expr = m.total
        result = emlopt.solve(m, solver)
        assert result.status == "optimal"
        assert (result.objective, result.bound) == pytest.approx((18.28, 18.28), rel=2e-4)

    @on_all
    def test_a_slow_ray_is_unbounded(self, solver):
        m = host(None)
        m.gain.expr = m.z + 1e-8 * m.x
        m.limit = pyo.Constraint(expr=m.x - m.y + m.z <= 5)
        assert emlopt.solve(m, solver).status == "unbounded"


class TestWideIntegers:
    @on_all
    @pytest.mark.parametrize("far", [3e9, 1e12])
    def test_far_bounds_lose_no_solution(self, solver, far):
        rows = [(15, [1, -1, 3, 6], 15), (18, [0, 8, -4, 0], INF), (-INF, [0, 9, -3, -4], 22)]
        program = make_program([1, -4, -4, 1], [-3, 0, 0, -3], [5, far, 5, far], rows, integer=True)
        outcome = get_backend(solver).solve(program, Settings(seconds=2))
        assert (outcome.status, outcome.bound) == (Status.optimal, pytest.approx(-28))

    @on_all
    @pytest.mark.parametrize("integer", [[True, True], [False, True]])
    @pytest.mark.parametrize("cap", [5e10, INF])
    def test_a_far_bound_that_binds_is_kept(self, solver, integer, cap):
        program = make_program([-1, -1], 0, [1e10, 3], [(-INF, [1, 2], cap)], integer)
        outcome = get_backend(solver).solve(program, Settings(gap=0.0))
        assert (outcome.status, outcome.x.tolist()) == (Status.optimal, [1e10, 3])

    @on_all
    def test_a_far_bound_can_make_a_program_infeasible(self, solver):
        program = make_program([1, 0], 0, [1e10, 3], [(2e10, [1, 1], INF)], integer=True)
        assert get_backend(solver).solve(program, Settings()).status is Status.infeasible

    @on_all
    def test_a_far_optimum_is_not_called_infeasible(self, solver):
        rows = [(-INF, [4, 6, -1, 1, 1, -4], 0), (5, [9, -1, 5, -9, 0, 9], 6)]
        lower, upper = [0, -3, -3, -3e9, -3e9, 0], [5, 3e9, 3e9, 3e9, 5, 1]
        program = make_program([-3, 2, 4, -1, 1, -3], lower, upper, rows, [0, 0, 1, 0, 1, 1])
        known = np.array([5, -3, -3, 3, -3e9, 0])
        assert is_feasible(program, known)
        assert get_backend(solver).solve(program, Settings(seconds=2)).bound <= program.objective(known)

    @on_all
    def test_unbounded_integers_lose_no_solution(self, solver):
        rows = [(-INF, [0, 6, 6, -5, 0, -8], 14), (-13, [-6, 8, 9, 3, -1, 7], -13)]
        lower, upper = [0, 0, 0, -INF, -INF, -INF], [1, INF, INF, 5, INF, INF]
        program = make_program([-2, 0, -2, -1, 3, 0], lower, upper, rows, [0, 1, 0, 1, 1, 1])
        outcome = get_backend(solver).solve(program, Settings(seconds=2))
        assert (outcome.status, outcome.bound) == (Status.optimal, pytest.approx(-33))


class TestStopping:
    @on_all
    def test_a_stop_on_request_is_not_ctrl_c(self, solver):
        outcome = get_backend(solver).solve(knapsack(100, 30), Settings(seconds=5, should_stop=lambda: True))
        assert not outcome.interrupted

    @pytest.mark.parametrize("limit", ["NodeLimit 1", "SolutionLimit 1", "WorkLimit 0.01", "BestObjStop -1"])
    def test_a_limit_in_gurobi_env_keeps_the_solution(self, limit, tmp_path, monkeypatch):
        (tmp_path / "gurobi.env").write_text(limit + "\n")
        monkeypatch.chdir(tmp_path)
        program = knapsack(100, 30)
        # A new thread starts a new environment, which reads the file.
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(get_backend("gurobi").solve, program, Settings(seconds=5)).result()
        assert outcome.status is Status.feasible
        assert is_feasible(program, outcome.x)

    @on_all
    def test_limits_of_any_numeric_type_reach_the_solver(self, solver):
        settings = Settings(seconds=np.float32(60), threads=True)
        assert get_backend(solver).solve(knapsack(3, 1), settings).status is Status.optimal


def deactivated(m):
    m.deactivate()


def sets_by_suffix(m):
    m.sosno = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.sosno[m.x] = m.sosno[m.y] = 1


def repeated_member(m):
    m.choice = pyo.SOSConstraint(rule=lambda m: [m.x, m.y, m.z, m.x], sos=2)


def sum_as_member(m):
    m.choice = pyo.SOSConstraint(rule=lambda m: [m.x + 1, m.y], sos=1)


def variable_side(m):
    m.between = pyo.Constraint(expr=pyo.inequality(m.x, m.y, 3))


def maximum(m):
    m.peak = pyo.Constraint(expr=MaxExpression((m.x, m.y)) <= 1)


def empty_expression(m):
    m.later = pyo.Expression()
    m.limit = pyo.Constraint(expr=m.later + m.x <= 1)


def kernel_variable(m):
    m.limit = pyo.Constraint(expr=m.x <= kernel.variable(lb=0, ub=1))


def derivative(m):
    m.time = ContinuousSet(bounds=(0, 1))
    m.level = pyo.Var(m.time)
    m.rate = DerivativeVar(m.level)


class TestPyomo:
    @pytest.mark.parametrize(
        ("change", "error", "words"),
        [
            (deactivated, InputError, "deactivated.*activate"),
            (sets_by_suffix, UnsupportedError, "sosno.*SOSConstraint"),
            (repeated_member, InputError, "choice lists x twice"),
            (sum_as_member, InputError, "choice lists x \\+ 1, which is not a Var"),
            (variable_side, UnsupportedError, "between.*two constraints"),
            (maximum, UnsupportedError, "peak.*MaxExpression.*linear and quadratic"),
            (empty_expression, InputError, "limit.*Expression"),
            (kernel_variable, UnsupportedError, "pyomo.kernel"),
            (derivative, UnsupportedError, "rate.*dae.finite_difference"),
        ],
    )
    def test_what_is_not_understood_is_refused_by_name(self, change, error, words):
        m = host()
        change(m)
        with pytest.raises(error, match=words):
            emlopt.solve(m, "scip")

    def test_a_float32_side_does_not_round_the_constraint(self):
        m = host()
        m.limit = pyo.Constraint(expr=m.x + (2**24 + 0.5) <= np.float32(2**24 + 2))
        emlopt.solve(m)
        assert m.x.value == pytest.approx(1.5)
