"""The default cargo policy on the published episodes, from the folder EMLOPT_DATA.

Run with `python -m benchmarks.booking`.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

from benchmarks.intervals import mean_and_interval
from emlopt.models import cargo
from emlopt.models.cargo.exact import ExactPolicy

NAMES = [f"{size}_{load}" for size in (4, 10, 15, 50) for load in "LH"]


def line(folder: Path, name: str, search: bool) -> str:
    instance = cargo.read_instance(folder / f"vrp_{name}.json")
    episodes = cargo.read_episodes(folder / f"episodes_{instance.locations}.csv", instance)
    published = np.genfromtxt(folder / f"published_{name}.csv", delimiter=",", names=True)
    best = max(published["dqn_linear"], published["dqn_set"], key=np.mean)
    started, trainer = time.perf_counter(), cargo.Trainer(instance, seed=100)
    policy, trained = trainer.policy(), time.perf_counter()
    for period in range(1000):
        policy.accept(period % instance.periods, np.zeros(instance.locations, dtype=int), 1)
    times = [f"{trained - started:.0f}", f"{time.perf_counter() - trained:.2f}"]
    ours, first_come = (cargo.evaluate(own, episodes).profits for own in (policy, trainer.policy("fcfs")))
    exact = f"{policy.value:.4f}, {policy.hindsight(episodes).mean():.2f}" if isinstance(policy, ExactPolicy) else ""
    same = (np.abs(first_come - published["fcfs"]) < 0.01).sum()
    checked = f"{first_come.mean() / published['fcfs'].mean() - 1:+.2%}, {same} equal"
    cells = [name, f"{ours.mean():.2f}", f"{best.mean():.2f}", mean_and_interval(ours - best), exact, checked, *times]
    for own in ("mcts-random", "mcts-sarsa") if search and instance.locations == 50 else ():
        started, searcher, trained = time.perf_counter(), trainer.policy(own), time.perf_counter()
        cargo.play(searcher, episodes[:2])
        print(
            f"{name}, {own}: {trained - started:.0f} s more training, "
            f"{(time.perf_counter() - trained) / 2:.1f} s an episode"
        )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.booking", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    columns = [
        "Instance",
        "Default",
        "Best DQN",
        "Paired gain",
        "Exact value, hindsight",
        "First come, against theirs",
        "Training (s)",
        "Answer (ms)",
    ]
    print(f"| {' | '.join(columns)} |\n" + "| --- " * len(columns) + "|")
    for name in parser.parse_args().names:
        print(line(Path(os.environ["EMLOPT_DATA"], "cargo"), name, name.endswith("L")), flush=True)


if __name__ == "__main__":
    main()
