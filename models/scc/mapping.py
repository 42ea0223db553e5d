"""The Pyomo model of a mapping."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.scc.chip import CPI_RANGE, Chip
from emlopt.models.scc.nets import CoreModels
from emlopt.models.scc.workload import Workload
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.options import require_choice

OBJECTIVES = ("count", "worst")
EFFICIENT = 0.97


def mapping_model(
    workload: Workload, models: CoreModels, chip: Chip | None = None, objective: str = "count"
) -> pyo.ConcreteModel:
    """`assign[job, core]` puts a job, by its position, on a core.

    Idle jobs after the real ones fill the empty slots.
    """
    chip = chip or Chip()
    workload.require_fit(chip)
    require_choice("objective", objective, OBJECTIVES)
    cpi = [*workload.cpi.tolist(), *[CPI_RANGE[1]] * (chip.jobs - len(workload.cpi))]
    jobs, cores, on, ordered = range(chip.jobs), range(chip.cores), workload.cores_on(chip), sorted(cpi)
    coolest = ordered[-chip.slots]

    m = pyo.ConcreteModel()
    m.assign = pyo.Var(jobs, cores, domain=pyo.Binary)
    m.one_core = pyo.Constraint(jobs, rule={j: pyo.quicksum(m.assign[j, k] for k in cores) == 1 for j in jobs})
    m.full = pyo.Constraint(cores, rule={k: pyo.quicksum(m.assign[j, k] for j in jobs) == chip.slots for k in cores})
    for name, core in workload.pinned.items():
        m.assign[workload.jobs.index(name), core].fix(1)
    for core in workload.off:
        for job in range(len(workload.cpi)):
            m.assign[job, core].fix(0)

    def total(shares: Any, core: int) -> Any:
        return pyo.quicksum(cpi[j] * shares[j, core] for j in jobs)

    m.mean = pyo.Var(cores, bounds=(np.mean(ordered[: chip.slots]), np.mean(ordered[-chip.slots :])))
    m.is_mean = pyo.Constraint(cores, rule={k: chip.slots * m.mean[k] == total(m.assign, k) for k in cores})
    # The least CPI is at most that of each job on the core, and is also a mix of them.
    m.least, m.mix = pyo.Var(cores, bounds=(ordered[0], coolest)), pyo.Var(jobs, cores, domain=pyo.UnitInterval)
    pairs = [(j, k) for j in jobs for k in cores]
    m.below = pyo.Constraint(
        jobs,
        cores,
        rule={
            (j, k): m.least[k] + (coolest - cpi[j]) * m.assign[j, k] <= coolest for j, k in pairs if cpi[j] < coolest
        },
    )
    m.mix_own = pyo.Constraint(jobs, cores, rule={pair: m.mix[pair] <= m.assign[pair] for pair in pairs})
    m.mix_whole = pyo.Constraint(cores, rule={k: pyo.quicksum(m.mix[j, k] for j in jobs) == 1 for k in cores})
    m.is_least = pyo.Constraint(cores, rule={k: m.least[k] == total(m.mix, k) for k in cores})
    around = {
        (k, far): _mean_of(m.mean, weights[k], np.mean(cpi)) for far, weights in enumerate(chip.averages) for k in cores
    }
    m.around = pyo.Expression(cores, [0, 1], rule=around)

    m.efficiency = pyo.Var(on)
    m.learned = learned_block(m, models, np.zeros(len(on)))
    if objective == "worst":
        m.worst = pyo.Var()
        m.reached = pyo.Constraint(on, rule={k: m.worst <= m.efficiency[k] for k in on})
    else:
        m.efficient = pyo.Var(on, domain=pyo.Binary)
        m.reached = pyo.Constraint(on, rule={k: EFFICIENT * m.efficient[k] <= m.efficiency[k] for k in on})
    m.goal = pyo.Objective(expr=m.worst if objective == "worst" else sum(m.efficient.values()), sense=pyo.maximize)
    return m


def _mean_of(means: Any, weights: Floats, overall: float) -> Any:
    """The cores' means have a known sum, so a mean over most of them is written by the few that it leaves out."""
    if 2 * np.count_nonzero(weights) <= len(weights):
        return pyo.quicksum(float(weights[k]) * means[k] for k in np.flatnonzero(weights).tolist())
    return float(weights.max()) * (
        float(len(weights) * overall) - pyo.quicksum(means[k] for k in np.flatnonzero(weights == 0).tolist())
    )


def learned_block(m: Any, models: CoreModels, corrections: Floats) -> Any:
    """Ties the efficiency of each core that is on to its model's prediction, plus a correction."""
    block = pyo.Block(concrete=True)
    block.core, block.tied = pyo.Block(list(m.efficiency)), pyo.ConstraintList()
    for (k, efficiency), correction in zip(m.efficiency.items(), corrections.tolist(), strict=True):
        own, features = block.core[k], [m.mean[k], m.least[k], m.around[k, 0], m.around[k, 1]]
        own.predicted = pyo.Var()
        own.net = emlopt.Predictor(models.models[k], features, own.predicted)
        block.tied.add(efficiency == own.predicted + correction)
    return block


def cores_of(m: Any, jobs: int) -> Ints:
    """The core of each of the first jobs, in a solved model."""
    return cores_in(np.array([variable.value for variable in m.assign.values()]), len(m.mean))[:jobs]


def cores_in(assign: Floats, cores: int) -> Ints:
    return np.asarray(assign.reshape(-1, cores).argmax(axis=1))


def scores(efficiency: Floats) -> dict[str, float]:
    """Both objectives, and the mean."""
    return {
        "count": int((efficiency >= EFFICIENT - 1e-6).sum()),
        "worst": float(efficiency.min()),
        "mean": float(efficiency.mean()),
    }
