"""Small chips: the proven optimum beside that of enumeration."""

import itertools
from collections.abc import Iterator

import numpy as np

import emlopt
from benchmarks.training import Floats
from emlopt.models import scc


def pairings(jobs: tuple[int, ...]) -> Iterator[list[tuple[int, int]]]:
    if not jobs:
        yield []
    for other in jobs[1:]:
        for rest in pairings(tuple(job for job in jobs[1:] if job != other)):
            yield [(jobs[0], other), *rest]


def best_by_enumeration(cpi: Floats, models: scc.CoreModels, chip: scc.Chip) -> dict[str, float]:
    """Over every mapping with two jobs a core, by the models' own `predict`."""
    orders, best = np.array(list(itertools.permutations(range(chip.cores)))), np.full(2, -np.inf)
    paired = cpi[list(pairings(tuple(range(len(cpi)))))]
    for part in np.array_split(paired, len(paired) // 50 + 1):
        features = chip.features(part[:, orders].reshape(-1, chip.cores, 2))
        efficiency = np.array([model.predict(features[:, core]) for core, model in enumerate(models.models)])
        best = np.maximum(best, [(efficiency >= 0.97).sum(axis=0).max(), efficiency.min(axis=0).max()])
    return {"count": best[0], "worst": best[1]}


def main() -> None:
    print("| Chip | Objective | Enumeration | HiGHS | Gurobi |\n" + "| --- " * 5 + "|")
    for chip in (scc.Chip(2, 2, 2), scc.Chip(2, 3, 2)):
        models, workload = scc.train_models(scc.design_runs(chip, seed=100)), scc.generate_workload(chip.jobs, 100)
        for objective, best in best_by_enumeration(workload.cpi, models, chip).items():
            results = [
                emlopt.solve(scc.mapping_model(workload, models, chip, objective), name, 120)
                for name in ("highs", "gurobi")
            ]
            cells = " | ".join(f"{own.objective:.5g}, {own.status} in {own.seconds:.1f} s" for own in results)
            print(f"| {chip.rows}x{chip.columns} | {objective} | {best:.5g} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
