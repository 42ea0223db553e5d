"""Seasons of six sizes, and one with a competitor: each policy's share of the revenue with known demand."""

from benchmarks.intervals import mean_and_interval
from emlopt.models import seasonal

if __name__ == "__main__":
    print(
        "| Stock / rounds | States | Seconds | Lower bound | POMDP | Fixed price | Myopic | Certainty equivalent |\n"
        + "| --- " * 8
        + "|"
    )
    for stock, competitors in (*((stock, 0) for stock in range(10, 36, 5)), (10, 1)):
        found = seasonal.compare_policies(seasonal.season_of(stock, 2 * stock, competitors), episodes=400, seed=100)
        solved, seconds, percent = found.solved, found.solved.solution.seconds, 100 / found.earnings.bound
        shares = " | ".join(mean_and_interval(percent * own, 1) for own in found.earnings.samples.values())
        size = (
            f"{stock} / {2 * stock}{', one competitor' * competitors} | {solved.solution.policy.space.model.states:,}"
        )
        print(f"| {size} | {seconds:.0f} | {percent * solved.solution.lower_bound:.1f} | {shares} |", flush=True)
