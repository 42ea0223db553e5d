"""`emlopt.refine` beside random search, on functions of 4 inputs. Run with `python -m benchmarks.refining`."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pyomo.environ as pyo

import emlopt
from benchmarks.training import Floats

BUDGET, MOST_RANDOM_CALLS = 60, 1_000_000


def styblinski_tang(x: Floats) -> Floats:
    """16 local minima."""
    return (x**4 - 16 * x**2 + 5 * x).sum(axis=-1) / 2


def rosenbrock(x: Floats) -> Floats:
    """A narrow, curved valley."""
    return (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2).sum(axis=-1)


def levy(x: Floats) -> Floats:
    """A bowl with ripples."""
    w = 1 + (x - 1) / 4
    inner = ((w[..., :-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[..., :-1] + 1) ** 2)).sum(axis=-1)
    return np.sin(np.pi * w[..., 0]) ** 2 + inner + (w[..., -1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[..., -1]) ** 2)


FUNCTIONS = {"Styblinski-Tang": (styblinski_tang, 5.0), "Rosenbrock": (rosenbrock, 2.0), "Levy": (levy, 10.0)}


def one_run(function: Callable[[Floats], Floats], reach: float, seed: int) -> tuple[float, int]:
    """The value that `refine` reaches, and the calls that random search needs for it."""
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(range(4), bounds=(-reach, reach)), pyo.Var()
    m.cost = pyo.Objective(expr=m.y)
    value = emlopt.refine(function, m, m.x, m.y, BUDGET, seed=seed).best.objective
    reached = function(np.random.default_rng([seed, 1]).uniform(-reach, reach, (MOST_RANDOM_CALLS, 4))) <= value
    return value, int(reached.argmax()) + 1 if reached.any() else MOST_RANDOM_CALLS


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.refining", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--first-seed", type=int, default=100, help="seeds below 100 are for tuning")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    print("| Function | Median value | Median calls of random search | Seconds a run |\n| --- | --- | --- | --- |")
    for name in options.names:
        started = time.perf_counter()
        runs = [one_run(*FUNCTIONS[name], options.first_seed + seed) for seed in range(options.seeds)]
        (value, calls), seconds = np.median(runs, axis=0), (time.perf_counter() - started) / options.seeds
        print(f"| {name} | {value:.4g} | {calls:,.0f} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
