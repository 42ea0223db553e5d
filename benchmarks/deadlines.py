"""How closely `time_limit` and Ctrl-C hold on large generated models, and how soon the script then exits."""

import os
import signal
import subprocess
import sys
import threading
import time
from itertools import pairwise
from typing import Any

import lightgbm
import numpy as np
import pyomo.environ as pyo
from sklearn.neural_network import MLPRegressor

import emlopt

ROWS, HOST_VARIABLES = 20_000, 200_000
# A method, and the seconds after which the limit or else Ctrl-C ends the solve.
RUNS = (("auto", 2.0, "limit"), ("auto", 8.0, "limit"), ("milp", 5.0, "limit"), ("auto", 4.0, "Ctrl-C"))
# Python takes a while to free a large model even if nothing was solved, so that exit is timed as well.
UNSOLVED = ("none", 0.0, "-")


def network(*sizes: int) -> MLPRegressor:
    random, net = np.random.default_rng(7), MLPRegressor(sizes[1:-1])
    net.coefs_ = [random.normal(0, (2 / before) ** 0.5, (before, after)) for before, after in pairwise(sizes)]
    net.intercepts_ = [random.normal(0, 0.3, size) for size in sizes[1:]]
    net.n_layers_, net.n_outputs_, net.n_features_in_, net.out_activation_ = len(sizes), 1, sizes[0], "identity"
    return net


def many_rows(m: Any, model: object, decisions: int) -> Any:
    m.x = pyo.Var(range(ROWS), range(decisions), bounds=(0, 1))
    context = np.random.default_rng(7).random((ROWS, 4 - decisions)).tolist()
    m.p = emlopt.Predictor(model, [[*(m.x[i, k] for k in range(decisions)), *context[i]] for i in range(ROWS)])
    m.budget = pyo.Constraint(expr=pyo.quicksum(m.x.values()) <= 0.3 * ROWS)
    return pyo.quicksum(m.p.output.values())


def tree_rows(m: Any) -> Any:
    points = np.random.default_rng(7).random((2000, 4))
    trees = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(points, np.cos(5 * points).prod(axis=1) + points[:, 0])
    return many_rows(m, trees, 1)


def network_rows(m: Any) -> Any:
    return many_rows(m, network(4, 24, 24, 1), 2)


def large_host(m: Any) -> Any:
    random = np.random.default_rng(7)
    m.x, m.flow = pyo.Var(range(5), bounds=(0, 1)), pyo.Var(range(HOST_VARIABLES), bounds=(0, 2))
    m.p, m.limits = emlopt.Predictor(network(5, 20, 20, 1), m.x), pyo.ConstraintList()
    for members in random.integers(HOST_VARIABLES, size=(HOST_VARIABLES // 8, 12)).tolist():
        m.limits.add(sum(m.flow[i] for i in members) <= 4 + m.x[members[0] % 5])
    gains = random.random(HOST_VARIABLES).tolist()
    return 500 * m.p.output + pyo.quicksum(gain * m.flow[i] for i, gain in enumerate(gains))


def wide_network(m: Any) -> Any:
    m.x = pyo.Var(range(30), bounds=(0, 1))
    m.p = emlopt.Predictor(network(30, 512, 512, 512, 512, 1), m.x)
    return m.p.output


MODELS = {
    "20,000 rows of 100 trees": tree_rows,
    "20,000 rows of a 2x24 network": network_rows,
    "200,000 host variables": large_host,
    "A 4x512 network": wide_network,
}


def run(name: str, method: str, seconds: float, ending: str) -> None:
    emlopt.compile_now()
    m = pyo.ConcreteModel()
    m.goal = pyo.Objective(expr=MODELS[name](m), sense=pyo.maximize)
    if method == "none":
        print(0.0, "-", time.time())
        return
    interrupt = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT))
    if ending == "Ctrl-C":
        interrupt.start()
    started = time.perf_counter()
    result = emlopt.solve(m, time_limit=seconds if ending == "limit" else None, method=method)
    interrupt.cancel()
    print(time.perf_counter() - started, result.status, time.time())


def main() -> None:
    print("| Model | Method | Ended by | At (s) | Returned at (s) | Status | Exit (s) |\n" + "| --- " * 7 + "|")
    for name in MODELS:
        for method, seconds, ending in (*RUNS, UNSOLVED):
            command = [sys.executable, "-m", "benchmarks.deadlines", name, method, str(seconds), ending]
            took, status, returned = subprocess.check_output(command, text=True).split()[-3:]
            exit_seconds = time.time() - float(returned)
            print(
                f"| {name} | {method} | {ending} | {seconds:g} | {float(took):.2f} | {status} | {exit_seconds:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2], float(sys.argv[3]), sys.argv[4]) if sys.argv[1:] else main()
