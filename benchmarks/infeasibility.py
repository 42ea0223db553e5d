"""Prove that a deep network never prefers an output on a box, by emlopt's search and by the plain MILP.

Run with `python -m benchmarks.infeasibility`. The 6x50 network has 5 inputs and scores 5 actions, on generated data.
"""

import argparse

import numpy as np
import pyomo.environ as pyo

import emlopt
from benchmarks.training import train_network
from emlopt.methods.jit_cache.warm_up import compile_now

SAMPLES = 200_000


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.infeasibility", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=30.0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    states, directions = random.uniform(-1, 1, (4000, 5)), random.normal(size=(5, 5))
    network = train_network(states, np.sin(states @ directions), (50,) * 6, options.seed)
    compile_now()
    print("| Box | Lead that no sample reaches | auto | milp |\n| --- | --- | --- | --- |")
    for action, radius in enumerate((0.15, 0.25, 0.4)):
        centre = random.uniform(radius - 1, 1 - radius, 5)
        scores = network.predict(centre + random.uniform(-radius, radius, (SAMPLES, 5)))
        leads = scores[:, action] - np.delete(scores, action, axis=1).max(axis=1)
        lead, cells = float(leads.max() + 0.1 * np.ptp(leads)), []
        for method in ("auto", "milp"):
            m = pyo.ConcreteModel()
            m.x = pyo.Var(range(5), bounds=dict(enumerate(zip(centre - radius, centre + radius, strict=True))))
            m.scores = emlopt.Predictor(network, m.x)
            output, others = m.scores.output, [other for other in range(5) if other != action]
            m.leads = pyo.Constraint(others, rule={other: output[action] - output[other] >= lead for other in others})
            result = emlopt.solve(m, time_limit=options.limit, method=method)
            cells.append(f"{result.status} in {result.seconds:.2f} s")
        print(f"| ±{radius} | {lead:.3f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
