"""Price plans on generated sales, against the truth and an analyst's regression, and the time of a large one.

Run with `python -m benchmarks.price_plans`.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import analyst, shops
from benchmarks.training import Floats
from emlopt.models.pricing import GeneratedShop, generate_shop, plan_prices
from emlopt.models.tables import write_csv


def share_of_best(shop: GeneratedShop, prices: Floats) -> float:
    tried = np.linspace(0.5, 1.5, 2001)[:, None] * shop.typical
    return float((prices * shop.demand(prices)).sum() / (tried * shop.demand(tried)).max(axis=0).sum())


def quality(products: int, model: str, seeds: range) -> None:
    shares, chosen = [], set()
    for seed in seeds:
        shop = generate_shop(products, random := np.random.default_rng(seed))
        plan = plan_prices(shop.sales(300, random), "price", "units", "product", model=model, seed=seed)
        shares.append(share_of_best(shop, np.array([row["price"] for row in plan.rows])))
        chosen.add(plan.market.learned.name)
    print(
        f"| {products} | {model} ({', '.join(sorted(chosen))}) | {np.mean(shares):.2%} | {min(shares):.2%} |",
        flush=True,
    )


def against_the_analyst(name: str, seeds: range) -> None:
    """The analyst gets the usual setting, and in hindsight the one that did best on these very shops."""
    shares, gains, is_covered = [], [], []
    rivals: dict[str, list[list[float]]] = {"log-log": [], "semi-log": []}
    for seed in seeds:
        shop = shops.generate(shops.DESIGNS[name], seed)
        plan = plan_prices(shop.table(), "price", "units", "product", shop.rules, seed=seed)
        earned, best = shop.revenue(np.array([row["price"] for row in plan.rows])), shop.best_revenue()
        shares.append(earned / best)
        gains.append(earned / shop.revenue(shop.prices[-1]) - 1)
        is_covered.append((plan.gain.share_low or 0) <= gains[-1] <= (plan.gain.share_high or 0))
        for form, outcomes in rivals.items():
            outcomes.append([shop.revenue(prices) / best for prices in analyst.plans(shop, form)])
    log_log, semi_log = (1 - np.mean(outcomes, axis=0) for outcomes in rivals.values())
    losses = [log_log[0], log_log.min(), semi_log.min()]
    cells = [f"{np.mean(shares):.2%}", f"{np.mean(gains):+.1%}", str(np.less(gains, 0).sum()), str(sum(is_covered))]
    cells += [f"{1 - loss:.2%} ({(1 - np.mean(shares)) / loss:.2f})" for loss in losses]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def scale(products: int, seed: int, options: list[str]) -> None:
    shop = generate_shop(products, random := np.random.default_rng(seed))
    sales = shop.sales(100, random)
    with TemporaryDirectory() as folder:
        write_csv(
            path := Path(folder, "sales.csv"),
            [dict(zip(sales, row, strict=True)) for row in zip(*sales.values(), strict=True)],
        )
        columns = ["--price", "price", "--units", "units", "--by", "product", "--supply", str(0.9 * shop.volume.sum())]
        started = time.perf_counter()
        done = subprocess.run(
            [Path(sys.executable).with_name("emlopt"), "price", path, "--json", *columns, *options],
            stdout=subprocess.PIPE,
            check=True,
        )
    seconds, answer = time.perf_counter() - started, json.loads(done.stdout)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    cells = f"{answer['model']} | {seconds:.1f} | {answer['seconds']:.1f} | {answer['status']} | {peak:.0f}"
    print(f"| {products} | {' '.join(options)} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.price_plans", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=500, help="seeds below 500 are for tuning")
    first = parser.parse_args().first_seed
    rivals = "Log-log | Best log-log | Best semi-log"
    print(f"| Shop | Share of the best | True gain | Losses | Interval holds | {rivals} |\n|" + " --- |" * 8)
    for name in shops.DESIGNS:
        against_the_analyst(name, range(first, first + 20))
    print("\n| Products | Model | Mean share of the best | Worst seed |\n| --- | --- | --- | --- |")
    for products, model in ((1, "auto"), (8, "auto"), (8, "network"), (8, "trees")):
        quality(products, model, range(first, first + 20))
    print(
        "\n| Products | Options | Model | Seconds | Of which solving | Status | Peak so far (MB) |"
        + "\n|"
        + " --- |" * 7
    )
    for products, options in ((100, []), (1000, []), (1000, ["--model", "network"]), (1000, ["--endings", ".49,.99"])):
        scale(products, first, options)


if __name__ == "__main__":
    main()
