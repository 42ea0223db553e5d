"""Seasons of six sizes, and one with a competitor: each policy's share of the revenue with known demand."""

import time

from benchmarks.intervals import mean_and_interval
from emlopt.models import seasonal

if __name__ == "__main__":
    print(
        "| Stock / rounds | States | Seconds | Lower bound | POMDP | Fixed price | Myopic | Certainty equivalent |\n"
        + "| --- " * 8
        + "|"
    )
    for stock, competitors in (*((stock, 0) for stock in range(10, 36, 5)), (10, 1)):
        started, solved = (
            time.perf_counter(),
            seasonal.solve_season(seasonal.season_of(stock, 2 * stock, competitors), 8, 100),
        )
        seconds, percent = time.perf_counter() - started, 100 / solved.known_demand
        shares = " | ".join(mean_and_interval(percent * own, 1) for own in solved.compare(400, 100).values())
        size = (
            f"{stock} / {2 * stock}{', one competitor' * competitors} | {solved.solution.policy.space.model.states:,}"
        )
        print(f"| {size} | {seconds:.0f} | {percent * solved.solution.lower_bound:.1f} | {shares} |", flush=True)
