"""The black-box optimisers on standard functions, and with `emlopt.refine` on the hotel."""

import numpy as np
from joblib import Parallel, delayed

from benchmarks.intervals import mean_and_interval
from benchmarks.refining import levy, rosenbrock
from benchmarks.training import Floats
from emlopt.models.hotel import Hotel, best_constant, draw_seasons, training_seasons, tune
from emlopt.models.hotel.tuning import TUNERS
from emlopt.solvers.blackbox import OPTIMISERS, minimise

SEEDS, CALLS_A_DIMENSION, HOTEL_SEEDS, HOTEL_BUDGET = range(100, 107), 250, range(100, 104), 100


def sphere(x: Floats) -> float:
    return x @ x


def rastrigin(x: Floats) -> float:
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum()


def ackley(x: Floats) -> float:
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean())) - np.exp(np.cos(2 * np.pi * x).mean())


FUNCTIONS = {sphere: 5.0, rosenbrock: 2.0, levy: 10.0, rastrigin: 5.12, ackley: 32.0}


def medians(function: object, size: int) -> list[float]:
    """The box is off centre, so that the optimum is not at its middle."""
    box = np.full(size, -0.8 * FUNCTIONS[function]), np.full(size, FUNCTIONS[function])
    return [
        np.median([minimise(function, *box, CALLS_A_DIMENSION * size, name, seed).value for seed in SEEDS])
        for name in OPTIMISERS
    ]


def hotel_gains(rooms: int, seed: int) -> list[float]:
    """Of the tuned `factored` over `grid`, in % on fresh seasons."""
    hotel = Hotel(rooms)
    training, fresh = training_seasons(hotel, seed), draw_seasons(hotel.market, 200, np.random.default_rng([seed, 1]))
    grid = best_constant(hotel, training)
    tuned = [tune(hotel.factored(grid.parameters["price"]), training, name, HOTEL_BUDGET, seed) for name in TUNERS]
    return [100 * (policy.revenue(fresh).mean() / grid.revenue(fresh).mean() - 1) for policy in tuned]


def main() -> None:
    cases = [(function, size) for function in FUNCTIONS for size in (2, 5, 20)]
    print("| Function | " + " | ".join(OPTIMISERS) + " |\n" + "| --- " * (1 + len(OPTIMISERS)) + "|")
    for (function, size), line in zip(cases, Parallel(-1)(delayed(medians)(*case) for case in cases), strict=True):
        print(f"| {function.__name__}, {size} | " + " | ".join(f"{value:.2g}" for value in line) + " |", flush=True)
    print("\n| Rooms | " + " | ".join(TUNERS) + " |\n" + "| --- " * (1 + len(TUNERS)) + "|")
    for rooms in (30,):
        gains = np.transpose(Parallel(-1)(delayed(hotel_gains)(rooms, seed) for seed in HOTEL_SEEDS))
        print(f"| {rooms} | " + " | ".join(map(mean_and_interval, gains)) + " |", flush=True)


if __name__ == "__main__":
    main()
