"""Thermal-aware job mapping on a grid of cores, such as the Intel SCC, with one learned model a core."""

from emlopt.models.scc.chip import Chip
from emlopt.models.scc.experiments import Runs, design_runs, read_runs
from emlopt.models.scc.mapping import cores_of, mapping_model, scores
from emlopt.models.scc.nets import CoreModels, load_models, train_models
from emlopt.models.scc.plan import Mapping, MappingPlan, map_jobs
from emlopt.models.scc.thermal import Run, Thermal, simulate
from emlopt.models.scc.workload import Workload, generate_workload, read_workload

__all__ = [
    "Chip",
    "CoreModels",
    "Mapping",
    "MappingPlan",
    "Run",
    "Runs",
    "Thermal",
    "Workload",
    "cores_of",
    "design_runs",
    "generate_workload",
    "load_models",
    "map_jobs",
    "mapping_model",
    "read_runs",
    "read_workload",
    "scores",
    "simulate",
    "train_models",
]
