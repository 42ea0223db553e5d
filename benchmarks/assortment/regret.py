"""The regret of each method on the generated retailer, with a network that is too small and with one that is not."""

import argparse

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import bootstrap

from benchmarks.intervals import mean_and_interval
from emlopt.models.assortment import Comparison, Training, compare_methods, generate_retailer
from emlopt.models.assortment.methods import METHODS, SMALL_NETWORK

# The network, and the number of past items.
REGIMES = {
    "small network": (SMALL_NETWORK, 20_000),
    "default network": (Training.layers, 20_000),
    "wide network, more data": ((64,), 80_000),
}


def one_run(regime: str, seed: int) -> Comparison:
    layers, past_items = REGIMES[regime]
    return compare_methods(generate_retailer(seed, past_items=past_items), training=Training(layers, seed=seed))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.assortment.regret", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=100, help="seeds below 100 are for tuning")
    parser.add_argument("--seeds", type=int, help="(default: 20 for the small network, and else 6)")
    parser.add_argument("--regimes", nargs="+", choices=REGIMES, default=list(REGIMES))
    options = parser.parse_args()
    for regime in options.regimes:
        runs = Parallel(-1)(
            delayed(one_run)(regime, options.first_seed + seed)
            for seed in range(options.seeds or (20 if regime == "small network" else 6))
        )
        scores = {name: [run.methods[name] for run in runs] for name in METHODS}
        scores |= {f"bandit, round {n}": [run.bandit[n - 1] for run in runs] for n in (1, 10)}
        regret = {name: np.array([100 * score.regret for score in own]) for name, own in scores.items()}
        print(f"\n| {regime} | Regret (%) | Threshold held |\n| --- | --- | --- |")
        for name, own in scores.items():
            print(
                f"| {name} | {mean_and_interval(regret[name])} | "
                f"{sum(s.satisfaction >= 0.9 for s in own)} of {len(own)} |"
            )
        better = min(METHODS[:2], key=lambda name: regret[name].mean())
        pair = regret["joint"], regret[better]
        low, high = bootstrap(pair, lambda a, b: 1 - a.mean() / b.mean(), paired=True, rng=0).confidence_interval
        print(
            f"\nJoint is {1 - pair[0].mean() / pair[1].mean():.1%} below {better} ({low:.1%} to {high:.1%}).",
            flush=True,
        )


if __name__ == "__main__":
    main()
