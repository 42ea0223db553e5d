"""How far an optimiser's promise is from the truth, and how `within=` and an ensemble each close that gap.

On generated history, price and advertising moved together, so the corner of a high price with little advertising was
never seen. A network is free to say anything there, and the optimiser goes wherever it says most.
"""

import argparse

import numpy as np
import pyomo.environ as pyo

import emlopt

PRICE, ADVERTISING = (1.0, 5.0), (0.0, 4.0)
ADVERTISING_COST = 12.0
DAYS, MEMBERS = 80, 5


def true_sales(price, advertising):
    return 120 * (1 - 0.6 * np.exp(-advertising)) / (1 + np.exp(1.6 * (price - 2.2 - 0.25 * advertising)))


def history(random):
    level = random.random(DAYS)
    seen = np.column_stack([1.5 + 2 * level, 0.8 + 2.4 * level]) + random.normal(0, 0.2, (DAYS, 2))
    return seen, true_sales(*seen.T) * random.normal(1, 0.1, DAYS)


def promised_and_real(model, **trust):
    """Revenue less the cost of advertising, at the decision that the model finds best."""
    m = pyo.ConcreteModel()
    m.price, m.advertising = pyo.Var(bounds=PRICE), pyo.Var(bounds=ADVERTISING)
    m.sales = emlopt.Predictor(model, [m.price, m.advertising], **trust)
    m.revenue = pyo.Objective(expr=m.price * m.sales.output - ADVERTISING_COST * m.advertising, sense=pyo.maximize)
    promised = emlopt.solve(m).objective
    price, advertising = m.price.value, m.advertising.value
    return promised, price * true_sales(price, advertising) - ADVERTISING_COST * advertising


def one_study(seed):
    random = np.random.default_rng(seed)
    seen, sales = history(random)
    network = emlopt.fit_network(seen, sales, (12, 12), seed=seed)
    resamples = random.integers(DAYS, size=(MEMBERS, DAYS))
    members = [
        emlopt.fit_network(seen[rows], sales[rows], (12, 12), seed=int(random.integers(2**32))) for rows in resamples
    ]
    return {
        "one network": promised_and_real(network),
        "within the box": promised_and_real(network, within="box", data=seen),
        "within the hull": promised_and_real(network, within=seen),
        "ensemble, mean": promised_and_real(emlopt.Ensemble(members)),
        "ensemble, worst member": promised_and_real(emlopt.Ensemble(members, "min")),
        "worst member, within the hull": promised_and_real(emlopt.Ensemble(members, "min"), within=seen),
    }


def main(seeds):
    studies = [one_study(seed) for seed in seeds]
    grid = np.meshgrid(np.linspace(*PRICE, 401), np.linspace(*ADVERTISING, 401))
    best = (grid[0] * true_sales(*grid) - ADVERTISING_COST * grid[1]).max()
    print(f"Means over {len(studies)} seeds. The true best is {best:.1f}.\n")
    print(f"{'':<30}{'promised':>10}{'real':>8}{'distance':>10}{'cut by':>8}")
    outcomes = {name: np.array([study[name] for study in studies]) for name in studies[0]}
    gaps = {name: np.abs(np.diff(pairs)).mean() for name, pairs in outcomes.items()}
    for name, pairs in outcomes.items():
        promised, real = pairs.mean(axis=0)
        print(f"{name:<30}{promised:>10.1f}{real:>8.1f}{gaps[name]:>10.1f}{1 - gaps[name] / gaps['one network']:>8.0%}")
    return gaps


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    main(range(parser.parse_args().seeds))
