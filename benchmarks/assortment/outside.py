"""Least squares and joint training of one linear model, on PyEPO's generated knapsack and on the energy data."""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed

from benchmarks.data import data_folder
from benchmarks.intervals import mean_and_interval
from benchmarks.training import Floats
from emlopt.models.assortment import KnapsackLayer

# By degree: the regret of least squares and of SPO+, in the result files of PyEPO's authors.
PUBLISHED = {1: (16.09, 16.83), 2: (12.01, 12.50), 4: (10.43, 9.22), 6: (13.93, 8.13)}
STEPS, BATCH, LEARNING_RATE, SMOOTHING, ANCHOR = 600, 128, 0.01, 0.1, 0.01


def fit_both(features: Floats, values: Floats, weights: Floats, capacity: float, seed: int) -> list[Floats]:
    """The coefficients of `values ~ features @ coefficients`, by least squares and then through the layer."""
    unit, random = np.abs(values).mean(), np.random.default_rng(seed)
    lines = features.reshape(-1, features.shape[-1])
    start = np.linalg.lstsq(lines, values.reshape(len(lines), -1) / unit)[0]
    coefficients, layer = torch.tensor(start, requires_grad=True), KnapsackLayer(SMOOTHING, exact=False)
    optimiser = torch.optim.Adam([coefficients], LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for rows in random.integers(len(values), size=(STEPS, BATCH)):
        true = torch.tensor(values[rows] / unit)
        predicted = (torch.tensor(features[rows]) @ coefficients).reshape(true.shape)
        earned = (layer(predicted, torch.tensor(weights[None]), capacity) * true).mean()
        optimiser.zero_grad()
        (ANCHOR * (predicted - true).square().mean() - earned).backward()
        optimiser.step()
        schedule.step()
    return [start, coefficients.detach().numpy()]


def every_choice(weights: Floats, capacity: float) -> Floats:
    choices = np.zeros((1, weights.shape[1]), dtype=bool)
    for item in range(weights.shape[1]):
        more = choices[(choices @ weights.T + weights[:, item] <= capacity + 1e-9).all(axis=1)]
        more[:, item] = True
        choices = np.vstack([choices, more])
    return choices.astype(float)


def pyepo_regrets(degree: int, seed: int) -> list[float]:
    """The generator and the order of its draws are PyEPO's, so that a seed gives its weights and its mixing."""
    random = np.random.RandomState(seed)
    weights, mixing = random.randint(300, 800, (2, 32)) / 100, random.binomial(1, 0.5, (32, 5)).T
    x = random.normal(size=(2000, 5))
    values = np.ceil(((x @ mixing / 5**0.5 + 3) ** degree + 1) * 5 / 3.5**degree * random.uniform(0.5, 1.5, (2000, 32)))
    features, choices = np.pad(x, [(0, 0), (0, 1)], constant_values=1), every_choice(weights, 20)

    def earned(predicted: Floats) -> float:
        return (choices[(predicted @ choices.T).argmax(axis=1)] * values[1000:]).sum()

    fits = fit_both(features[:1000], values[:1000], weights, 20, seed)
    return [100 * (1 - earned(features[1000:] @ fit) / earned(values[1000:])) for fit in fits]


def earned_by_table(predicted: Floats, values: Floats, weights: Floats, capacity: int) -> float:
    """The true value of the choices that are best as predicted, by dynamic programming over whole weights."""
    best = np.zeros((2, len(values), capacity + 1))
    for item, weight in enumerate(weights.astype(int)):
        taking = best[..., :-weight] + np.array([predicted, values])[:, :, item, None]
        best[..., weight:] = np.where(taking[0] > best[0, :, weight:], taking, best[..., weight:])
    return best[1, :, -1].sum()


def energy_regrets(path: Path, capacity: int) -> list[float]:
    with np.load(path) as data:
        weights = data["weights"]
        values = np.append(data["y_train"], data["y_test"]).reshape(-1, len(weights))
        x = np.vstack([data["X_1gtrain"], data["X_1gtest"]])[:, 1:].reshape(*values.shape, -1)
        days = len(data["y_train"]) // len(weights)
    known, test = slice(days), slice(days, None)
    x = (x - x[known].mean(axis=(0, 1))) / x[known].std(axis=(0, 1))
    features = np.pad(x, [(0, 0), (0, 0), (0, 1)], constant_values=1)
    fits = fit_both(features[known], values[known], weights[None].astype(float), capacity, 0)
    best = earned_by_table(values[test], values[test], weights, capacity)
    return [
        100 * (1 - earned_by_table((features[test] @ fit)[..., 0], values[test], weights, capacity) / best)
        for fit in fits
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.assortment.outside", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="seeds from 100 are for tuning")
    first = parser.parse_args().first_seed
    print("| Degree | Least squares | Published | Joint | Published SPO+ |\n" + "| --- " * 5 + "|")
    for degree, published in PUBLISHED.items():
        squares, joint = np.transpose(Parallel(-1)(delayed(pyepo_regrets)(degree, first + run) for run in range(10)))
        print(
            f"| {degree} | {mean_and_interval(squares)} | {published[0]:.2f} | {mean_and_interval(joint)} | "
            f"{published[1]:.2f} |",
            flush=True,
        )
    if "EMLOPT_DATA" not in os.environ:
        return print("\nThe energy data needs EMLOPT_DATA.")
    print("\n| Capacity | Least squares | Joint |\n| --- | --- | --- |")
    for capacity in (60, 120, 180):
        squares, joint = energy_regrets(data_folder("knapsack") / "energy.npz", capacity)
        print(f"| {capacity} | {squares:.2f} | {joint:.2f} |", flush=True)
    return None


if __name__ == "__main__":
    main()
