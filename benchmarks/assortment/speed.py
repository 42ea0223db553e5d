"""The time of a large knapsack, and of the layer beside HiGHS on one LP after another."""

import time
from collections.abc import Callable
from functools import partial

import highspy
import numpy as np
import torch

from benchmarks.training import Floats
from emlopt.models.assortment import KnapsackLayer, plan_assortment


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def one_by_one(values: Floats, weights: Floats) -> Floats:
    """With one HiGHS object and no presolve, which is its quickest way."""
    highs, count, found = highspy.Highs(), values.shape[1], []
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("presolve", "off")
    columns, ones = np.arange(count, dtype=np.int32), np.ones(count)
    for value, weight in zip(values, weights, strict=True):
        highs.clearModel()
        highs.addVars(count, 0 * ones, ones)
        highs.changeColsCost(count, columns, -value)
        highs.addRow(-np.inf, 0.0, count, columns, weight)
        highs.run()
        found.append(highs.getSolution().col_value)
    return np.array(found)


def with_gradient(values: Floats, weights: Floats) -> None:
    inputs = [torch.tensor(array, requires_grad=True) for array in (values, weights)]
    (KnapsackLayer()(*inputs) * torch.tensor(values)).sum().backward()


def main() -> None:
    random = np.random.default_rng(100)
    # This pays for imports, and for loading the compiled loop.
    plan_assortment({"item": [1], "revenue": [1], "satisfaction": [1]})
    print("| Items | Limits | Seconds | Status |\n| --- | --- | --- | --- |")
    for count in (10_000, 100_000):
        numbers = {"revenue": random.lognormal(2, 1, count), "satisfaction": random.beta(8, 1.5, count)}
        table = {
            "item": range(count),
            **numbers,
            "space": random.uniform(1, 5, count),
            "category": random.integers(20, size=count),
        }
        for name, limits in {
            "none": {},
            "space, 20 categories": {"capacity": count, "category_limit": count // 50},
        }.items():
            started, plan = time.perf_counter(), plan_assortment(table, **limits)
            print(f"| {count:,} | {name} | {time.perf_counter() - started:.2f} | {plan.offer.status} |", flush=True)
    print(
        "\n| Batch | Items | Layer (ms) | HiGHS (ms) | Ratio | Largest difference | With gradient (ms) |\n"
        + "| --- " * 7
        + "|"
    )
    for batch, count in ((256, 32), (256, 100), (256, 1000)):
        values, weights = random.lognormal(size=(batch, count)), 0.9 - random.beta(8, 1.5, (batch, count))
        forward = partial(KnapsackLayer(), torch.tensor(values), torch.tensor(weights))
        difference = np.abs(forward().numpy() - one_by_one(values, weights)).max()
        ours, theirs = seconds(forward, 9), seconds(partial(one_by_one, values, weights))
        both = seconds(partial(with_gradient, values, weights))
        cells = f"{1e3 * ours:.2f} | {1e3 * theirs:.1f} | {theirs / ours:.0f}x | {difference:.0e} | {1e3 * both:.1f}"
        print(f"| {batch} | {count} | {cells} |")


if __name__ == "__main__":
    main()
