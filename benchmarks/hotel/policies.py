"""The six policies for four sizes of hotel, and the speed of the simulator."""

import argparse
import time

import numpy as np

from benchmarks.intervals import mean_and_interval
from emlopt.models.hotel import Hotel, compare_policies, draw_seasons


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.hotel.policies", description=__doc__)
    parser.add_argument("--seed", type=int, default=100, help="seeds below 100 are for tuning")
    seed = parser.parse_args().seed
    found = {rooms: compare_policies(Hotel(rooms), seed=seed) for rooms in (10, 30, 50, 100)}
    earnings = [own.earnings for own in found.values()]
    print("| Share of the bound | " + " | ".join(f"{rooms} rooms" for rooms in found) + " |\n" + "| --- " * 5 + "|")
    for name in found[10].policies:
        print(f"| `{name}` | " + " | ".join(f"{own.samples[name].mean() / own.bound:.1%}" for own in earnings) + " |")
    for name, over in (("factored", "grid"), ("learned", "factored"), ("learned", "dynamic")):
        gains = (100 * (own.samples[name] - own.samples[over]) / own.samples[over].mean() for own in earnings)
        print(f"| `{name}` over `{over}` (%) | " + " | ".join(map(mean_and_interval, gains)) + " |")
    print("\nMillions of requests a second, on one core:")
    for count in (200, 2000):
        started, seasons = time.perf_counter(), draw_seasons(Hotel().market, count, np.random.default_rng(seed))
        seconds, requests = {"drawing": time.perf_counter() - started}, (seasons.request_before == 0).sum()
        for name, policy in found[100].policies.items():
            started = time.perf_counter()
            policy.revenue(seasons)
            seconds[name] = time.perf_counter() - started
        print(f"{count} seasons: " + ", ".join(f"{name} {requests / own / 1e6:.1f}" for name, own in seconds.items()))


if __name__ == "__main__":
    main()
