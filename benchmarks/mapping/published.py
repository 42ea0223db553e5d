"""The published nets on the published workloads, from the folder EMLOPT_DATA."""

import argparse

import emlopt
from benchmarks.data import data_folder
from emlopt.models import scc

# The worst core and the count that plain annealing reaches in 4 million swaps.
ANNEALING = {0: (0.7965, 26), 1: (0.8480, 29), 7: (0.7923, 25), 15: (0.8342, 29)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.mapping.published", description=__doc__)
    parser.add_argument("workloads", nargs="*", type=int, default=range(20))
    parser.add_argument("--time-limit", type=float, default=30.0)
    options, folder = parser.parse_args(), data_folder("scc")
    models = scc.load_models(folder / "nets", scc.Chip())
    print("| Workload | Worst core | Bound | Cores at 0.97 | Bound | Plain annealing |\n" + "| --- " * 6 + "|")
    for number in options.workloads:
        workload = scc.read_workload(folder / "workloads" / f"workload_{number:02d}.csv")
        worst, count = (
            emlopt.solve(scc.mapping_model(workload, models, objective=name), time_limit=options.time_limit)
            for name in ("worst", "count")
        )
        plain = "{:.4f}, {}".format(*ANNEALING[number]) if number in ANNEALING else ""
        print(
            f"| {number} | {worst.objective:.4f} | {worst.bound:.4f} | {count.objective:.0f} | "
            f"{int(count.bound + 1e-6)} | {plain} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
