"""Cargo policies on the published episodes, from the folder EMLOPT_DATA.

Run with `python -m benchmarks.booking`.
"""

import argparse
import time

import numpy as np

from benchmarks.data import data_folder
from benchmarks.intervals import mean_and_interval
from emlopt.models import cargo
from emlopt.models.cargo.exact import ExactPolicy

NAMES = [f"{size}_{load}" for size in (4, 10, 15, 50) for load in "LH"]


def published(name: str) -> tuple[cargo.Instance, np.ndarray, np.ndarray]:
    folder = data_folder("cargo")
    instance = cargo.read_instance(folder / f"vrp_{name}.json")
    episodes = cargo.read_episodes(folder / f"episodes_{instance.locations}.csv", instance)
    return instance, episodes, np.genfromtxt(folder / f"published_{name}.csv", delimiter=",", names=True)


def default(name: str) -> list[str]:
    """Default | Best DQN | Paired gain | Exact value, hindsight | Training (s) | Answer (ms)"""
    instance, episodes, theirs = published(name)
    best, started = max(theirs["dqn_linear"], theirs["dqn_set"], key=np.mean), time.perf_counter()
    policy, trained = cargo.Trainer(instance, seed=100).policy(), time.perf_counter()
    for period in range(1000):
        policy.accept(period % instance.periods, np.zeros(instance.locations, dtype=int), 1)
    times, ours = (
        [f"{trained - started:.0f}", f"{time.perf_counter() - trained:.2f}"],
        cargo.evaluate(policy, episodes).profits,
    )
    exact = f"{policy.value:.4f}, {policy.hindsight(episodes).mean():.2f}" if isinstance(policy, ExactPolicy) else ""
    return [f"{ours.mean():.2f}", f"{best.mean():.2f}", mean_and_interval(ours - best), exact, *times]


def first_come(name: str) -> list[str]:
    """Mean against the published | Episodes equal to a cent"""
    instance, episodes, theirs = published(name)
    ours = cargo.evaluate(cargo.Trainer(instance).policy("fcfs"), episodes).profits
    return [f"{ours.mean() / theirs['fcfs'].mean() - 1:+.2%}", str((np.abs(ours - theirs["fcfs"]) < 0.01).sum())]


def search(name: str) -> list[str]:
    """Random base: training (s), episode (s) | SARSA base: the same"""
    (instance, episodes, _), cells = published(name), []
    trainer = cargo.Trainer(instance, seed=100)
    for own in ("mcts-random", "mcts-sarsa"):
        started, policy, trained = time.perf_counter(), trainer.policy(own), time.perf_counter()
        cargo.play(policy, episodes[:2])
        cells.append(f"{trained - started:.0f}, {(time.perf_counter() - trained) / 2:.1f}")
    return cells


def main() -> None:
    parts = {part.__name__: part for part in (default, first_come, search)}
    parser = argparse.ArgumentParser("python -m benchmarks.booking", description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", default=NAMES)
    options = parser.parse_args()
    part = parts[options.part]
    print(f"| Instance | {part.__doc__} |\n" + "| --- " * (2 + part.__doc__.count("|")) + "|")
    for name in options.names:
        print(f"| {' | '.join([name, *part(name)])} |", flush=True)


if __name__ == "__main__":
    main()
