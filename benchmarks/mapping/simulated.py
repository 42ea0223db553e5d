"""Mappings on our simulator beside the baselines, over generated workloads."""

import argparse

import numpy as np
from joblib import Parallel, delayed

from benchmarks.intervals import mean_and_interval
from emlopt.models import scc


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.mapping.simulated", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=100, help="seeds below 100 are for tuning")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=1, help="workloads at a time")
    parser.add_argument("--objectives", nargs="+", default=["count", "worst"])
    options = parser.parse_args()
    models = scc.train_models(scc.design_runs(scc.Chip(), seed=options.first_seed))
    workloads = [scc.generate_workload(seed=options.first_seed + seed) for seed in range(options.seeds)]
    print(f"Held-out error {models.error:.4f}, naive {models.naive_error:.4f}")
    for objective in options.objectives:
        digits = 1 if objective == "count" else 3
        plans = Parallel(options.workers)(delayed(scc.map_jobs)(own, models, objective) for own in workloads)
        rows = {name: [plan.baselines[name] for plan in plans] for name in plans[0].baselines}
        rows |= {"first solve": [plan.rounds[0] for plan in plans], "refined": [plan.best for plan in plans]}
        values = {name: np.array([scc.scores(own.simulated)[objective] for own in row]) for name, row in rows.items()}
        print(
            f"\n| {objective} | Simulated | Refined is better in | Off the prediction: mean, most |\n"
            + "| --- " * 4
            + "|"
        )
        for name, row in rows.items():
            gaps = [
                abs(scc.scores(own.predicted)[objective] / value - 1)
                for own, value in zip(row, values[name], strict=True)
                if own.result
            ]
            off = f"{np.mean(gaps):.1%}, {max(gaps):.1%}" if gaps else ""
            print(
                f"| {name} | {mean_and_interval(values[name], digits)} | "
                f"{(values['refined'] > values[name]).sum()} of {len(row)} | {off} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
