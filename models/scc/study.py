"""`map_jobs`: solve with the learned models, check on the simulator, and correct them for what it shows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.clock import countdown
from emlopt.models.scc.baselines import baselines
from emlopt.models.scc.chip import Chip
from emlopt.models.scc.mapping import EFFICIENT, cores_of, learned_block, mapping_model
from emlopt.models.scc.nets import CoreModels
from emlopt.models.scc.thermal import Run, Thermal, simulate
from emlopt.models.scc.workload import Workload
from emlopt.solvers.arrays import Floats, Ints

# The share of the counted cores that may fall short in the simulator.
CAUTION = 0.15


@dataclass(frozen=True, eq=False)
class Mapping:
    """The core of each job, and its run on the simulator.

    `simulated` and, for a solved mapping, `predicted` have the efficiency of each core that is on.
    """

    cores: Ints
    run: Run
    simulated: Floats
    predicted: Floats | None = None
    result: "emlopt.Result | None" = None


def scores(efficiency: Floats) -> dict[str, float]:
    """Both objectives, and the mean."""
    return {
        "count": int((efficiency >= EFFICIENT - 1e-6).sum()),
        "worst": float(efficiency.min()),
        "mean": float(efficiency.mean()),
    }


@dataclass(frozen=True, eq=False)
class Study:
    """`rounds` has the first solution and then those of the refinement. `best` is the best of them as simulated."""

    chip: Chip
    best: Mapping
    rounds: list[Mapping]
    baselines: dict[str, Mapping]


def map_jobs(
    workload: Workload,
    models: CoreModels,
    objective: str = "count",
    *,
    chip: Chip | None = None,
    constrain: Callable[[Any], None] | None = None,
    refinements: int = 0,
    thermal: Thermal | None = None,
    seed: int = 0,
    solver: str = "highs",
    time_limit: float = 20.0,
) -> Study:
    """Map jobs onto cores.

    Args:
        workload: The jobs, with any that are pinned and any cores that are off.
        models: From `train_models` or `load_models`.
        objective: "count", the cores at an efficiency of 0.97 or more, or "worst", the lowest efficiency.
        chip: By default 8 rows of 6 cores, with 6 jobs each.
        constrain: Adds constraints to the Pyomo model of `mapping_model`. The baselines do not see them.
        refinements: So many more solves, each with the models corrected by the simulator. It must be their chip's.
        thermal: The simulator's constants.
        seed: For the random baseline.
        solver: As for `emlopt.solve`.
        time_limit: Seconds, which the solves share equally.
    """
    own_chip = chip or Chip()
    if not (isinstance(refinements, int) and refinements >= 0):
        raise emlopt.InputError(f"refinements is {refinements!r}. Give a whole number of at least 0.")
    countdown(time_limit)
    m, seconds = mapping_model(workload, models, own_chip, objective), time_limit / (1 + refinements)
    if constrain:
        constrain(m)

    def simulated(cores: Ints, predicted: Floats | None = None, result: "emlopt.Result | None" = None) -> Mapping:
        run = simulate(own_chip, own_chip.loads(workload.cpi, cores), thermal)
        return Mapping(cores, run, run.efficiency[workload.cores_on(own_chip)], predicted, result)

    result = emlopt.solve(m, solver, seconds)
    if result.status == "infeasible":
        raise emlopt.InputError("No mapping meets all the constraints together. Loosen those that were added.")
    if result.objective is None:
        raise emlopt.SolverError(f"No mapping was found in {seconds:g} s. Give a longer time limit.")
    rounds = [simulated(cores_of(m, len(workload.cpi)), np.array([own.value for own in m.efficiency.values()]), result)]
    if refinements and not result.interrupted:
        rounds += _refined(m, workload.cpi, models, rounds[0], simulated, refinements, solver, seconds)
    best = max(rounds, key=lambda own: [scores(own.simulated)[name] for name in (objective, "mean")])
    return Study(
        own_chip, best, rounds, {name: simulated(cores) for name, cores in baselines(workload, own_chip, seed).items()}
    )


def _refined(
    m: Any,
    cpi: Floats,
    models: CoreModels,
    first: Mapping,
    simulated: Callable[..., Mapping],
    budget: int,
    solver: str,
    seconds: float,
) -> list[Mapping]:
    def cores(assign: Floats) -> Ints:
        return np.asarray(assign.reshape(-1, len(m.mean))[: len(first.cores)].argmax(axis=1))

    corrections = [np.zeros(len(first.simulated))]
    by_core = [np.flatnonzero(first.cores == core) for core in range(len(m.mean))]
    extremes = [int(jobs[end]) for jobs in by_core if len(jobs) > 3 for end in cpi[jobs].argsort()[[0, -1]]]

    def embed(copy: Any, trials: list["emlopt.Trial"]) -> Any:
        """The models are corrected by their errors on the mappings so far, which are like the next one."""
        seen = [(first.simulated, first.predicted), *((trial.outputs, trial.predicted) for trial in trials)]
        true, predicted = np.swapaxes(np.array(seen), 0, 1)
        errors, counted = true - predicted + corrections[: len(true)], predicted >= EFFICIENT - 1e-6
        # A count puts cores right at the threshold, where a model that is right on average would lose half of them.
        if m.component("efficient") is not None and counted.any():
            corrections.append(np.full(true.shape[1], np.quantile(errors[counted], CAUTION)))
            return learned_block(copy, models, corrections[-1])
        # A core's error comes mostly from its hottest and its coolest job, so it stays about the same while they do.
        corrections.append(errors[-1])
        block = learned_block(copy, models, corrections[-1])
        block.kept = pyo.Constraint(
            extremes, rule={job: copy.assign[job, int(first.cores[job])] == 1 for job in extremes}
        )
        return block

    m.del_component("learned")
    options: dict[str, Any] = {"embed": embed, "solver": solver, "time_limit": seconds}
    found = emlopt.refine(
        lambda assign: simulated(cores(assign)).simulated, m, m.assign, m.efficiency, budget, **options
    )
    return [simulated(cores(trial.inputs), trial.predicted, trial.result) for trial in found.history]
