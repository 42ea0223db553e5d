"""`emlopt map-jobs`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import emlopt
from emlopt.models.cli.command import (
    Report,
    add_solver_options,
    add_table_options,
    dialect_of,
    refuse_options,
    refuse_table_options,
    require_outputs,
)

if TYPE_CHECKING:
    from emlopt.models.scc import Chip, CoreModels

SUMMARY = "map jobs onto the cores of a chip that throttles when it is hot"
DESCRIPTION = (
    "Learn each core's efficiency from a thermal simulator, or load such models, "
    "and map a batch of jobs onto the cores. "
    "With no file the jobs are generated. The solves share --time-limit (default: 20)."
)
TIME_LIMIT = 20.0


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("workload", nargs="?", type=Path, help="a CSV or xlsx file with the columns job and cpi")
    add(
        "--objective",
        choices=("count", "worst"),
        default="count",
        help="the cores at 0.97 or more (default), or the lowest efficiency",
    )
    add("--grid", type=grid, default=(8, 6), metavar="ROWSxCOLUMNS", help="(default: 8x6)")
    add("--slots", type=int, default=6, metavar="N", help="jobs a core (default: 6)")
    add("--pin", type=pin, action="append", metavar="JOB=CORE", help="keep a job on a core; repeatable")
    add("--off", type=int, nargs="+", metavar="CORE", help="cores that get no jobs")
    add("--out", type=Path, metavar="FILE", help="write each job's core as CSV")
    add = parser.add_argument_group("the cores' models").add_argument
    add("--nets", type=Path, metavar="DIR", help="load core_00.onnx, core_01.onnx, ... and train nothing")
    add(
        "--training",
        type=Path,
        metavar="DIR",
        help="train on the runs in ts0.txt, ts1.txt, ... and not on the simulator",
    )
    add("--model", choices=("network", "tree"), help="(default: network)")
    add("--save-nets", type=Path, metavar="DIR", help="save the trained models, for --nets")
    add(
        "--refine",
        type=int,
        metavar="N",
        help="solves with corrections from the simulator (default: 2 if trained on it, else 0)",
    )
    add_table_options(parser)
    add_solver_options(parser)


def grid(text: str) -> tuple[int, int]:
    rows, columns = map(int, text.lower().split("x"))
    return rows, columns


def pin(text: str) -> tuple[str, int]:
    job, core = text.rsplit("=", 1)
    return job, int(core)


def run(arguments: Namespace) -> Report:
    from emlopt.models import scc

    require_outputs(arguments, arguments.workload)
    chip, off = scc.Chip(arguments.grid[0], arguments.grid[1], arguments.slots), set(arguments.off or ())
    if arguments.workload:
        workload = scc.read_workload(arguments.workload, dialect_of(arguments))
    else:
        refuse_table_options(arguments)
        workload = scc.generate_workload(min(max(chip.cores - len(off), 1) * chip.slots, 10**6), arguments.seed)
    workload = replace(workload, pinned=dict(arguments.pin or ()), off=off)
    workload.require_fit(chip)
    plan = scc.map_jobs(
        workload,
        _models(arguments, chip),
        arguments.objective,
        chip=chip,
        refinements=arguments.refine,
        seed=arguments.seed,
        solver=arguments.solver,
        time_limit=TIME_LIMIT if arguments.time_limit is None else arguments.time_limit,
    )
    if arguments.out:
        plan.write_csv(arguments.out)
    return plan


def _models(arguments: Namespace, chip: Chip) -> CoreModels:
    from emlopt.models import scc

    if arguments.nets:
        refuse_options(arguments, ["training", "model", "save_nets"], "does not go with --nets")
        return scc.load_models(arguments.nets, chip)
    if (folder := arguments.save_nets) and not (folder.is_dir() or (folder.parent.is_dir() and not folder.exists())):
        raise emlopt.InputError(
            f"Cannot save the nets in '{folder}'. Name a folder, or a new one in a folder that exists."
        )
    runs = scc.read_runs(arguments.training, chip) if arguments.training else scc.design_runs(chip, seed=arguments.seed)
    models = scc.train_models(runs, arguments.model or "network", arguments.seed)
    if folder:
        models.save(folder)
    return models
