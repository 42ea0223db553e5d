"""`map_jobs`: solve with the learned models, check on the simulator, and correct them for what it shows."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.report import Report
from emlopt.models.scc import report
from emlopt.models.scc.baselines import baselines
from emlopt.models.scc.chip import Chip
from emlopt.models.scc.experiments import design_runs
from emlopt.models.scc.mapping import EFFICIENT, OBJECTIVES, cores_in, cores_of, learned_block, mapping_model, scores
from emlopt.models.scc.nets import CoreModels, train_models
from emlopt.models.scc.thermal import Run, simulate
from emlopt.models.scc.workload import Workload
from emlopt.models.tables import write_csv
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.options import require_choice, require_count, require_seed, require_time_limit

if TYPE_CHECKING:
    from emlopt.plots import Picture

# The share of the counted cores that may fall short in the simulator.
CAUTION = 0.15
REFINEMENTS = 2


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


@dataclass(frozen=True, eq=False)
class MappingPlan(Report):
    """`rounds` has the first solution and then those of the refinement. `best` is the best of them as simulated."""

    workload: Workload
    models: CoreModels
    objective: str
    chip: Chip
    best: Mapping
    rounds: list[Mapping]
    baselines: dict[str, Mapping]

    def __str__(self) -> str:
        return report.plan_text(self)

    def to_dict(self) -> dict[str, Any]:
        return report.plan_data(self)

    def plot(self) -> "Picture":
        """The chip's temperature and efficiency, under round robin and under the best mapping."""
        from emlopt.models.scc.plot import plot_plan

        return plot_plan(self)

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write each job's core."""
        pairs = zip(self.workload.jobs, self.best.cores.tolist(), strict=True)
        write_csv(path, [{"job": job, "core": core} for job, core in pairs])


def map_jobs(
    workload: Workload,
    models: CoreModels | None = None,
    objective: str = "count",
    *,
    chip: Chip | None = None,
    constrain: Callable[[Any], None] | None = None,
    refinements: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    time_limit: float = 20.0,
) -> MappingPlan:
    """Map jobs onto cores.

    Args:
        workload: The jobs, with any that are pinned and any cores that are off.
        models: From `train_models` or `load_models`. By default networks are trained on the simulator.
        objective: "count", the cores at an efficiency of 0.97 or more, or "worst", the lowest efficiency.
        chip: By default 8 rows of 6 cores, with 6 jobs each.
        constrain: Adds constraints to the Pyomo model of `mapping_model`. The baselines do not see them.
        refinements: So many more solves, each with the models corrected by the simulator. By default 2 for models that
            were trained on it, and none for others, whose chip need not be the simulator's.
        seed: For any training, and the random baseline.
        solver: As for `emlopt.solve`.
        time_limit: Seconds, which the solves share equally.
    """
    own_chip = chip or Chip()
    require_time_limit(time_limit, optional=False)
    require_choice("objective", objective, OBJECTIVES)
    require_count("refinements", refinements or 0, 0)
    require_seed(seed)
    workload.require_fit(own_chip)
    models = models or train_models(design_runs(own_chip, seed=seed), seed=seed)
    thermal = models.thermal_for(own_chip)
    refinements = REFINEMENTS * (thermal is not None) if refinements is None else refinements
    m, seconds = mapping_model(workload, models, own_chip, objective), time_limit / (1 + refinements)
    if constrain:
        constrain(m)

    def simulated(cores: Ints) -> Mapping:
        run = simulate(own_chip, own_chip.loads(workload.cpi, cores), thermal)
        return Mapping(cores, run, run.efficiency[workload.cores_on(own_chip)])

    result = emlopt.solve(m, solver, seconds)
    if result.status == "no_solution" and refinements and not result.interrupted:
        result, refinements = emlopt.solve(m, solver, time_limit - seconds), 0
    if result.status == "infeasible":
        raise emlopt.InputError("No mapping meets all the constraints together. Loosen those that were added.")
    if result.objective is None:
        raise emlopt.SolverError(f"No mapping was found in {time_limit:g} s. Give a longer time limit.")
    predicted = np.array([own.value for own in m.efficiency.values()])
    rounds = [replace(simulated(cores_of(m, len(workload.cpi))), predicted=predicted, result=result)]
    if refinements and not result.interrupted:
        rounds += _refined(m, workload.cpi, models, rounds[0], simulated, refinements, solver, seconds)
    best = max(rounds, key=lambda own: [scores(own.simulated)[name] for name in (objective, "mean")])
    blind = {name: simulated(cores) for name, cores in baselines(workload, own_chip, seed).items()}
    return MappingPlan(workload, models, objective, own_chip, best, rounds, blind)


def _refined(
    m: Any,
    cpi: Floats,
    models: CoreModels,
    first: Mapping,
    simulated: Callable[[Ints], Mapping],
    budget: int,
    solver: str,
    seconds: float,
) -> list[Mapping]:
    mappings: list[Mapping] = []

    def efficiencies(assign: Floats) -> Floats:
        mappings.append(simulated(cores_in(assign, len(m.mean))[: len(first.cores)]))
        return mappings[-1].simulated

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
    trials = emlopt.refine(efficiencies, m, m.assign, m.efficiency, budget, **options).history
    return [replace(own, predicted=t.predicted, result=t.result) for own, t in zip(mappings, trials, strict=False)]
