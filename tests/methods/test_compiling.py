"""The background compiler, and solves on an installation that has compiled nothing yet."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hosts import random_mlp
from test_assignments import machines
from test_methods import SHAPES, random_problem

import emlopt
from emlopt.methods.jit_cache import background, compiler, loops, warm_up
from emlopt.solvers.jit import cache
from emlopt.solvers.jit.kernels import Kernel

JOB = """
import os, pathlib, time

def job():
    pathlib.Path(__file__).with_name(f"{os.getpid()}.pid").touch()
    time.sleep(20)
"""
ASK = "import pathlib, emlopt.methods.jit_cache.background as jobs; jobs.start(pathlib.Path.cwd(), 'slow:job')"


def wait_until(condition):
    deadline = time.perf_counter() + 15
    while not condition():
        assert time.perf_counter() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="uses process groups")
def test_processes_share_one_compiler_that_holds_none_of_them_up_and_leaves_no_stale_lock(tmp_path):
    (tmp_path / "slow.py").write_text(JOB)
    environment = {**os.environ, "PYTHONPATH": str(Path(emlopt.__file__).parents[1])}

    def ask(_=None):
        # This would wait for the job, if that had the pipes.
        subprocess.run(
            [sys.executable, "-c", ASK], cwd=tmp_path, env=environment, capture_output=True, check=True, timeout=15
        )

    def compilers():
        return [int(path.stem) for path in tmp_path.glob("*.pid")]

    def kill():
        for pid in compilers():
            os.kill(pid, signal.SIGKILL)
            (tmp_path / f"{pid}.pid").unlink()

    try:
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(ask, range(3)))
        wait_until(compilers)
        ask()
        (first,) = compilers()
        assert background.is_running(tmp_path)
        assert os.getpgid(first) != os.getpgid(0)
        kill()
        wait_until(lambda: not background.is_running(tmp_path))
        ask()
        wait_until(compilers)
    finally:
        kill()


def test_no_compiler_starts_where_nothing_can_be_stored(monkeypatch):
    started = []
    monkeypatch.setattr(compiler, "_folder", lambda: None)
    monkeypatch.setattr(background, "start", lambda *job: started.append(job))
    compiler.start()
    assert not started and not compiler.is_compiling()


def assignment():
    return machines(random_mlp([2, 6, 1], 1), np.random.default_rng(0).uniform(-1, 1, (2, 7)), "span")


def test_compile_now_leaves_nothing_for_a_solve_to_compile():
    def signatures():
        modules = [module for name, module in sys.modules.items() if name.startswith("emlopt.")]
        kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
        return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

    before = signatures()
    problems = [random_problem(1, shape, kind)[0] for shape in SHAPES for kind in ("relu", "trees")]
    for m in (*problems, random_problem(0, "row", "tanh")[0], assignment()[0]):
        emlopt.solve(m, time_limit=5)
    assert signatures() == before


@pytest.fixture
def cold(monkeypatch, tmp_path):
    """Every kernel of a solve as on a new installation. Gives the list of requests for the compiler."""
    requests = []
    monkeypatch.setattr(cache, "cache_folders", lambda _: [tmp_path])
    monkeypatch.setattr(compiler, "start", lambda: requests.append(True))
    monkeypatch.setattr(compiler, "is_compiling", lambda: True)
    monkeypatch.setattr(warm_up, "run_searches", warm_up.run_searches.__wrapped__)
    fresh = {}
    for module in [module for name, module in sys.modules.items() if name.startswith("emlopt.")]:
        for name, value in list(vars(module).items()):
            if isinstance(value, Kernel):
                fresh.setdefault(value, Kernel(value.py_func, targetoptions=value.targetoptions))
                monkeypatch.setattr(module, name, fresh[value])
    monkeypatch.setattr(loops, "LOOPS", [(kind, fresh[kernel], types) for kind, kernel, types in loops.LOOPS])
    yield requests
    assert not any(kernel.signatures for kernel in fresh.values())


@pytest.mark.parametrize(
    ("shape", "kind"), [("row", "trees"), ("catalogue", "trees"), ("chain", "trees"), ("row", "tanh")]
)
def test_a_cold_solve_compiles_nothing_and_finds_the_same_optimum(shape, kind, request):
    expected = emlopt.solve(random_problem(1, shape, kind)[0], gap=1e-6)
    m = random_problem(1, shape, kind)[0]
    requests = request.getfixturevalue("cold")
    result = emlopt.solve(m, gap=1e-6)
    assert (result.status, result.objective) == ("optimal", pytest.approx(expected.objective, rel=1e-5))
    assert requests


def test_a_cold_assignment_goes_without_annealing(cold):
    m, best = assignment()
    result = emlopt.solve(m, time_limit=30)
    assert result.objective == pytest.approx(best, abs=1e-6)
    assert "annealing" not in result.method and cold
