"""A mapping of jobs as text and for JSON."""

from typing import TYPE_CHECKING, Any

from emlopt.models.scc.chip import CPI_RANGE
from emlopt.models.scc.mapping import scores
from emlopt.text import aligned

if TYPE_CHECKING:
    from emlopt.models.scc.plan import MappingPlan


def plan_data(plan: "MappingPlan") -> dict[str, Any]:
    assert plan.best.result
    rounds = [
        {"predicted": scores(own.predicted), "simulated": scores(own.simulated)}
        for own in plan.rounds
        if own.predicted is not None
    ]
    return {
        **plan.best.result.to_dict(),
        "maximised": plan.objective,
        **rounds[plan.rounds.index(plan.best)],
        "rounds": rounds,
        "baselines": {name: scores(own.simulated) for name, own in plan.baselines.items()},
        "validation_error": plan.models.error,
        "outside_training": plan.workload.outside_training,
        "cores": plan.best.cores.tolist(),
    }


def plan_text(plan: "MappingPlan") -> str:
    data, chip, jobs, models = plan_data(plan), plan.chip, plan.workload.jobs, plan.models
    notes = []
    if models.error is not None:
        errors = f"mean error {models.error:.4f} on held-out runs, where a core's mean has {models.naive_error:.4f}"
        notes.append(["validation", errors])
    if outside := data["outside_training"]:
        some = ", ".join(outside[:10])
        notes.append(["caution", f"{len(outside)} jobs have a CPI outside the training range {CPI_RANGE}: {some}"])
    if models.thermal_for(chip) is None:
        notes.append(["caution", "the models were not trained on this simulator, so its chip may be another"])
    rows = {f"{name}, simulated": own for name, own in data["baselines"].items()}
    for number, (own, scored) in enumerate(zip(plan.rounds, data["rounds"], strict=True)):
        name, kept = f"refinement {number}" if number else "emlopt", own is plan.best and len(plan.rounds) > 1
        rows |= {f"{name}, {kind}{' (kept)' * kept}": score for kind, score in scored.items()}
    table = [[name, str(own["count"]), f"{own['worst']:.4f}", f"{own['mean']:.4f}"] for name, own in rows.items()]
    cores = [
        [str(core), ", ".join(job for job, own in zip(jobs, data["cores"], strict=True) if own == core)]
        for core in range(chip.cores)
    ]
    parts = [
        f"{len(jobs)} jobs on {chip.rows}x{chip.columns} cores, for the objective '{plan.objective}'",
        aligned(notes, left=2),
        str(plan.best.result),
        aligned([["core", "jobs"], *cores], left=2),
        aligned([["mapping", "cores at 0.97", "worst", "mean"], *table]),
    ]
    return "\n\n".join(filter(None, parts))
