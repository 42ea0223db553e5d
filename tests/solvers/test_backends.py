"""One conformance suite for every back-end, by its declared capabilities."""

import itertools
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import highspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import INF, is_feasible, knapsack, least_over, make_program, random_rows, vertices
from scipy.sparse import csr_array

from emlopt.solvers.backends.backend import Settings, Status
from emlopt.solvers.backends.highs_model import new_highs, set_options
from emlopt.solvers.backends.registry import BACKEND_NAMES, get_backend
from emlopt.solvers.errors import InputError, MissingExtraError, SolverError, UnsupportedError

BACKENDS = [get_backend(name) for name in BACKEND_NAMES]
NAN = np.nan
HARD = knapsack(100, 30, offset=1e4)


def on(condition):
    chosen = [backend for backend in BACKENDS if condition(backend)]
    return pytest.mark.parametrize("backend", chosen, ids=lambda backend: backend.name)


on_all = on(lambda backend: True)
with_products = on(lambda backend: backend.takes_products)
with_sets = on(lambda backend: backend.takes_ordered_sets)
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
generators = st.integers(0, 2**32).map(np.random.default_rng)


def assert_solves(backend, program, optimum, **options):
    outcome = backend.solve(program, Settings(**{"gap": 1e-7} | options))
    assert not outcome.interrupted
    if np.isinf(optimum):
        expected = Status.infeasible if optimum > 0 else Status.unbounded
        assert (outcome.status, outcome.x, outcome.bound) == (expected, None, optimum)
        return None
    assert outcome.status is Status.optimal
    assert is_feasible(program, outcome.x)
    value = program.objective(outcome.x)
    assert value == pytest.approx(optimum, abs=1e-4)
    assert optimum - 1e-4 <= outcome.bound <= min(value, optimum + 1e-6)
    return outcome.x


class TestAgainstEnumeration:
    @on_all
    @quick
    @given(rng=generators)
    def test_linear_programs(self, backend, rng):
        program = make_program(rng.integers(-5, 6, 3), -2, 3, random_rows(rng, 3), offset=rng.normal())
        assert_solves(backend, program, least_over(program, vertices(program)))

    @on_all
    @quick
    @given(rng=generators)
    def test_integer_programs_with_all_that_is_declared(self, backend, rng):
        products = [(3, 0, 1), (4, 2, 2)] if backend.takes_products and rng.random() < 0.7 else []
        sets = [(rng.integers(1, 3), rng.permutation(3))] if backend.takes_ordered_sets else []
        extra = len(products)
        program = make_program(
            rng.integers(-5, 6, 3 + extra),
            lower=[-2] * 3 + [-4] * extra,
            upper=[2] * 3 + [4] * extra,
            rows=random_rows(rng, 3 + extra),
            integer=[True] * 3 + [False] * extra,
            offset=rng.normal(),
            products=products,
            sets=sets[: rng.integers(2)],
        )
        grid = itertools.product(range(-2, 3), repeat=3)
        points = (np.array([a, b, c, a * b, c * c][: program.size]) for a, b, c in grid)
        # The start is partial, and often infeasible or out of bounds.
        start = np.where(rng.random(program.size) < 0.6, rng.integers(-3, 4, program.size), NAN)
        flags = {"trust_start": rng.random() < 0.5, "strict": rng.random() < 0.5}
        assert_solves(backend, program, least_over(program, points), start=start, **flags)


EDGE_CASES = {
    "no columns": (make_program([], offset=3.0), 3.0),
    "no columns, a row that holds": (make_program([], rows=[(-1, [], 1)], offset=3.0), 3.0),
    "no columns, a row that fails": (make_program([], rows=[(1, [], 2)]), INF),
    "no rows": (make_program([1, -2], -1, 2, offset=7.0), 2.0),
    "no cost": (make_program([0, 0], rows=[(1, [1, 1], 1)], offset=-4.0), -4.0),
    "an empty row that fails": (make_program([1], rows=[(1, [0], 2)]), INF),
    "a free row": (make_program([-1], rows=[(-INF, [5], INF)]), -1.0),
    "all fixed": (make_program([1, 2], 3, 3, [(0, [1, 1], 6)], offset=1.0), 10.0),
    "crossed bounds": (make_program([1], 2, 1), INF),
    "bounds crossed by rounding": (make_program([1], 1 + 1e-12, 1), 1.0),
    "crossed row": (make_program([1], rows=[(1, [1], 0)]), INF),
    "lower bound of infinity": (make_program([1], INF, INF), INF),
    "row floor of infinity": (make_program([1], rows=[(INF, [1], INF)]), INF),
    "unbounded, no rows": (make_program([-1], upper=INF), -INF),
    "unbounded": (make_program([-1, -1], 0, INF, [(-INF, [1, -1], 1)]), -INF),
    "infeasible with a ray": (
        make_program([-1, 0, 0], 0, INF, [(2, [0, 1, -1], INF), (-INF, [0, 1, -1], 1)]),
        INF,
    ),
}


class TestEdgeCases:
    @on_all
    @pytest.mark.parametrize("integer", [False, True])
    @pytest.mark.parametrize("case", EDGE_CASES)
    def test_degenerate_programs(self, backend, case, integer):
        program, optimum = EDGE_CASES[case]
        assert_solves(backend, replace(program, integer=np.full(program.size, integer)), optimum)

    @on_all
    def test_an_unbounded_relaxation_with_no_integer_point_is_infeasible(self, backend):
        rows = [(1, [0, 6, 10, 15], 1)]
        assert_solves(backend, make_program([-1, 0, 0, 0], [0, -1, 0, 0], [INF, 1, 1, 1], rows, True), INF)

    @on_all
    def test_fractional_bounds_of_integers(self, backend):
        assert_solves(backend, make_program([1, -1], 0.5, 2.5, integer=True), -1.0)
        assert_solves(backend, make_program([1], 0.2, 0.8, integer=True), INF)

    @on_all
    def test_repeated_entries_add_up_and_the_program_is_left_alone(self, backend):
        matrix = csr_array(([1.0, 3.0], [0, 0], [0, 2]), shape=(1, 1))
        assert_solves(backend, replace(make_program([-1], rows=[(-INF, [4], 1)]), matrix=matrix), -0.25)
        assert matrix.data.tolist() == [1.0, 3.0]


class TestMagnitudes:
    @on_all
    @pytest.mark.parametrize(
        ("program", "error", "words"),
        [
            (make_program([1], rows=[(1, [1e15], INF)]), UnsupportedError, "constraint coefficient"),
            (make_program([1e20]), UnsupportedError, "objective coefficient"),
            (make_program([-1], upper=1e20), UnsupportedError, "finite bound"),
            (make_program([1], rows=[(-1e25, [1], 1)]), UnsupportedError, "right-hand side"),
            (make_program([-1], upper=1e14, rows=[(-INF, [1e-13], 1)]), UnsupportedError, "drop"),
            (make_program([NAN]), InputError, "objective coefficient is nan"),
            (make_program([1], offset=INF), InputError, "objective constant is inf"),
            (make_program([1], lower=NAN), InputError, "bound"),
            (make_program([1], rows=[(0, [INF], 1)]), InputError, "constraint coefficient is inf"),
        ],
    )
    def test_numbers_that_a_solver_would_change_are_refused(self, backend, program, error, words):
        with pytest.raises(error, match=words):
            backend.solve(program, Settings())

    @on_all
    @pytest.mark.parametrize("integer", [False, True])
    def test_a_small_coefficient_is_kept(self, backend, integer):
        rows = [(0, [1, -1e-10, 0], INF)]
        assert_solves(backend, make_program([1, 0, 1], [0, 1e9, 0], [1, 2e9, 1], rows, [0, 0, integer]), 0.1)

    @on_all
    def test_rounding_noise_is_no_error(self, backend):
        assert_solves(backend, make_program([1, 0], 0, [1, INF], [(0.5, [1, -1e-17], INF)]), 0.5)

    @on_all
    def test_a_big_m_does_not_leak_through_the_integrality_tolerance(self, backend):
        # At Gurobi's default tolerance of 1e-5, a switch at 5e-6 counts as off.
        program = make_program([0, 1], 0, [INF, 1], [(-INF, [1, -2e5], 0), (1, [1, 0], INF)], [False, True])
        assert_solves(backend, program, 1.0, start=np.array([1, 5e-6]))

    @on_all
    @pytest.mark.parametrize("integer", [False, True])
    def test_strict_tightens_the_tolerance(self, backend, integer):
        program = make_program([1, 1], rows=[(2 + 1e-7, [1, 1], INF)], integer=integer)
        assert_solves(backend, program, 2.0)
        assert_solves(backend, program, INF, strict=True)


class TestProductsAndSets:
    saddle = make_program([0, 0, -1], 0, [3, 3, 9], [(-INF, [1, 1, 0], 3)], products=[(2, 0, 1)])

    @on(lambda backend: not backend.takes_products)
    def test_undeclared_products_are_refused(self, backend):
        with pytest.raises(UnsupportedError, match=f"{backend.name}.*products"):
            backend.solve(self.saddle, Settings())

    @on(lambda backend: not backend.takes_ordered_sets)
    def test_undeclared_sets_are_refused(self, backend):
        with pytest.raises(UnsupportedError, match=f"{backend.name}.*SOS"):
            backend.solve(make_program([1, 1], sets=[(1, [0, 1])]), Settings())

    @with_products
    def test_the_optimum_of_a_saddle_is_global(self, backend):
        x = assert_solves(backend, self.saddle, -2.25, start=np.zeros(3))
        assert x[2] == x[0] * x[1]

    @with_products
    def test_a_convex_square_needs_no_bounds(self, backend):
        assert_solves(backend, make_program([-6, 1], -INF, INF, offset=9.0, products=[(1, 0, 0)]), 0.0)

    @with_products
    def test_slack_unused_and_nested_products_come_back_exact(self, backend):
        products = [(3, 2, 1), (2, 0, 1), (4, 0, 0), (5, 1, 1)]
        rows = [(-INF, [0, 0, 0, 0, 1, 0], 50)]
        program = make_program([0, 0, 0, -1, 0, 0], 0, [2, 3, 99, 99, 99, 99], rows, products=products)
        a, b, *rest = assert_solves(backend, program, -18.0)
        assert rest == [a * b, a * b * b, a * a, b * b]

    @with_sets
    @pytest.mark.parametrize(
        ("level", "order", "optimum"), [(1, [0, 1, 2], -4), (2, [0, 1, 2], -5), (2, [1, 0, 2], -7)]
    )
    def test_continuous_sets_follow_their_order(self, backend, level, order, optimum):
        assert_solves(backend, make_program([-3, -1, -4], sets=[(level, order)]), optimum)

    @with_sets
    def test_a_set_bounds_what_its_relaxation_does_not(self, backend):
        program = make_program([-1, -1], 0, INF, [(-2, [1, -1], 3)], sets=[(1, [0, 1])])
        assert_solves(backend, program, -3.0)


def planted_split():
    """Equalities that no solver satisfies unaided in seconds, and a solution. The last two are reals."""
    rng = np.random.default_rng(0)
    weights, chosen = rng.integers(1, 100, (6, 50)), rng.integers(0, 2, 50)
    rows = [(line @ chosen, [*line, 0, 0], line @ chosen) for line in weights]
    rows += [(0, [*np.ones(50), -1, 0], 0), (0, [*np.zeros(50), 2, -1], 0)]
    program = make_program(np.zeros(52), 0, [1] * 50 + [INF] * 2, rows, [True] * 50 + [False] * 2)
    return program, np.r_[chosen, chosen.sum(), 2.0 * chosen.sum()]


class TestSettings:
    @on_all
    @pytest.mark.parametrize("trust_start", [False, True])
    @pytest.mark.parametrize(
        ("columns", "values"),
        [
            ([], []),
            ([50, 51], NAN),
            ([51], NAN),
            ([50], 1.0),
            ([0, 1, 2, 51], NAN),
            ([0, 1, 50], [NAN, NAN, 1]),
        ],
        ids=["full", "integers", "some reals", "a wrong real", "most integers", "most and a wrong real"],
    )
    def test_a_start_is_used(self, backend, columns, values, trust_start):
        program, start = planted_split()
        start[columns] = values
        assert_solves(backend, program, 0.0, start=start, trust_start=trust_start, seconds=2)

    @on_all
    def test_a_poor_partial_start_does_not_leak_into_the_bound(self, backend):
        program, reports = knapsack(10, 2), []
        optimum = least_over(program, map(np.array, itertools.product([0, 1], repeat=10)))
        start = np.r_[np.zeros(6), np.full(4, NAN)]
        assert_solves(backend, program, optimum, start=start, on_progress=lambda *pair: reports.append(pair))
        assert all(bound - 1e-6 <= optimum <= best + 1e-6 for best, bound in reports)

    @on_all
    @pytest.mark.parametrize("seconds", [0, -1])
    def test_no_time_gives_no_solution(self, backend, seconds):
        outcome = backend.solve(make_program([1]), Settings(seconds=seconds))
        assert (outcome.status, outcome.x, outcome.bound) == (Status.no_solution, None, -INF)

    @on_all
    @pytest.mark.parametrize("integer", [False, True])
    @pytest.mark.parametrize("start", [None, np.zeros(100)], ids=["cold", "started"])
    def test_the_bound_holds_whenever_time_runs_out(self, backend, integer, start):
        # Taking the first 40 items is feasible, and the offset makes a bound of zero wrong.
        program, known = knapsack(100, 30, integer, offset=-1e4), np.r_[np.ones(40), np.zeros(60)]
        assert is_feasible(program, known)
        for seconds in (1e-9, 1e-3, 5e-3, 0.03):
            outcome = backend.solve(program, Settings(seconds=seconds, start=start))
            assert outcome.bound <= program.objective(known)
            assert (outcome.x is None) == (outcome.status is Status.no_solution)
            assert outcome.x is None or is_feasible(program, outcome.x)
            assert not (integer and outcome.status is Status.optimal)

    @on_all
    @pytest.mark.parametrize("loose", [{"gap": 0.05}, {"gap": 0.0, "absolute_gap": 350.0}])
    def test_a_loose_gap_ends_a_hard_search(self, backend, loose):
        outcome = backend.solve(HARD, Settings(seconds=10, **loose))
        assert outcome.status is Status.optimal
        assert 1 < HARD.objective(outcome.x) - outcome.bound < 400

    @on_all
    def test_progress_brackets_the_outcome_and_may_raise(self, backend):
        reports = []

        def stop_at_a_finite_gap(best, bound):
            reports.append((best, bound))
            if np.isfinite(best - bound):
                raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            backend.solve(HARD, Settings(seconds=10, on_progress=stop_at_a_finite_gap))
        best, bound = reports[-1]
        assert HARD.objective(np.ones(100)) - 1e-6 <= bound < best <= HARD.offset

    @on_all
    def test_the_log_is_opt_in_and_goes_to_stderr(self, backend, capfd):
        backend.solve(knapsack(8, 2), Settings(log=True))
        out, err = capfd.readouterr()
        assert (out, backend.name in err.lower()) == ("", True)
        backend.solve(knapsack(8, 2), Settings(strict=True, threads=1, start=np.ones(8), trust_start=True))
        assert capfd.readouterr() == ("", "")

    @on_all
    def test_the_thread_count_may_change_between_solves(self, backend):
        for threads in (None, 2, 1, 3, None):
            assert_solves(backend, make_program([-2, -3], rows=[(0, [2, 2], 3)], integer=True), -3, threads=threads)


INTERRUPTED_SOLVE = """
import json, os, signal, sys
from programs import is_feasible, knapsack
from emlopt.solvers.backends.backend import Settings
from emlopt.solvers.backends.registry import get_backend

def announce(best, bound):
    if best - bound < float("inf"):
        print("searching", file=sys.stderr, flush=True)

later_signals = []
signal.signal(signal.SIGINT, lambda *_: later_signals.append(1))
program = knapsack(100, 30)
outcome = get_backend(sys.argv[1]).solve(program, Settings(on_progress=announce))
signal.raise_signal(signal.SIGINT)
valid = is_feasible(program, outcome.x) and -1e4 < outcome.bound < program.objective(outcome.x)
print(json.dumps([outcome.status, outcome.interrupted, valid, later_signals]))
"""


class TestInterrupts:
    @on_all
    def test_ctrl_c_keeps_the_best_solution_and_restores_the_handler(self, backend):
        command = [sys.executable, "-c", INTERRUPTED_SOLVE, backend.name]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        here = Path(__file__).parent
        environment = os.environ | {"PYTHONPATH": str(here.parent / "support")}
        with subprocess.Popen(command, cwd=here, env=environment, text=True, **pipes) as process:
            try:
                assert process.stderr.readline() == "searching\n"
                process.send_signal(signal.SIGINT)
                out, _ = process.communicate(timeout=20)
            finally:
                process.kill()
        assert json.loads(out) == ["feasible", True, True, [1]]

    @on_all
    def test_solves_off_the_main_thread(self, backend):
        program = make_program([-2, -3], rows=[(0, [2, 2], 3)], integer=True)
        with ThreadPoolExecutor(2) as pool:
            solutions = list(pool.map(lambda _: assert_solves(backend, program, -3.0), range(4)))
        assert np.allclose(solutions, [0, 1])


class TestFailures:
    def test_an_unknown_name_lists_the_known_ones(self):
        with pytest.raises(InputError, match=r"'cplex'.*'highs', 'gurobi', 'scip'"):
            get_backend("cplex")

    @pytest.mark.parametrize(("name", "package"), [("gurobi", "gurobipy"), ("scip", "pyscipopt")])
    def test_a_missing_package_names_its_extra(self, monkeypatch, name, package):
        monkeypatch.setitem(sys.modules, package, None)
        with pytest.raises(MissingExtraError, match=f"`{name}` extra.*pip install {package}"):
            get_backend(name)

    @pytest.mark.parametrize("program", [make_program(np.ones(2001)), make_program(np.ones(201), products=[(0, 1, 2)])])
    def test_the_size_limited_licence_of_gurobi_points_to_highs(self, program):
        try:
            get_backend("gurobi").solve(program, Settings())
        except UnsupportedError as error:
            message = str(error)
        else:
            pytest.skip("This Gurobi licence has no size limit.")
        assert all(words in message for words in ("2,000 variables", "200 variables", 'solver="highs"'))

    @on_all
    def test_what_a_solver_rejects_is_a_solver_error(self, backend):
        with pytest.raises(SolverError, match=f"(?i){backend.name}"):
            backend.solve(make_program([1], integer=True), Settings(gap=-1.0))

    def test_highs_does_not_ignore_an_unknown_option(self):
        with pytest.raises(SolverError, match="no_such_option"):
            set_options(new_highs(), no_such_option=1)

    def test_highs_leaves_the_thread_count_free_for_other_callers(self):
        get_backend("highs").solve(knapsack(3, 1), Settings(threads=2))
        other = highspy.Highs()
        set_options(other, output_flag=False, threads=1)
        other.addVar(0, 1)
        assert other.run() == highspy.HighsStatus.kOk
