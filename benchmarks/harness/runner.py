"""Start a worker for each run, and keep the peers' records for reuse."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.families import build
from benchmarks.harness.instance import MissingDataError
from benchmarks.harness.record import Record
from benchmarks.harness.worker import OVERRUN_SECONDS
from benchmarks.tools import OURS, Budget
from benchmarks.training import CACHE

STORE = CACHE


def run(name: str, variant: str, tool: str, budget: Budget, reuse: bool, earlier: Record | None = None) -> Record:
    """Measure a tool, unless `earlier`, or with `reuse` the store, has its answer to the same question."""
    try:
        # Training here leaves the model in the cache, so that it adds to no worker's memory.
        blank = Record(name, tool, budget.seconds, budget.seconds, build(name, variant).description)
    except MissingDataError as error:
        return Record(name, tool, 0.0, budget.seconds, skipped=str(error))
    if earlier and _answers(earlier, blank):
        return earlier
    arguments = [name, variant, tool, str(budget.seconds), str(budget.threads)]
    path = STORE / f"{'_'.join(arguments)}.json"
    if reuse and path.exists() and _answers(stored := Record(**json.loads(path.read_text())), blank):
        return replace(stored, stored=True)
    record = _run_worker(arguments, budget, blank)
    if tool not in OURS:
        STORE.mkdir(exist_ok=True)
        path.write_text(json.dumps(asdict(record)))
    return record


def _answers(record: Record, blank: Record) -> bool:
    return not record.error and (record.description, record.limit) == (blank.description, blank.limit)


def _run_worker(arguments: list[str], budget: Budget, blank: Record) -> Record:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(budget.threads))
    worker = subprocess.run(
        [sys.executable, "-m", "benchmarks.harness.worker", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | threads,
        capture_output=True,
        text=True,
    )
    if worker.returncode == -signal.SIGALRM:
        return replace(blank, seconds=budget.seconds + OVERRUN_SECONDS, overrun=OVERRUN_SECONDS, killed=True)
    if worker.returncode:
        print(worker.stderr, file=sys.stderr)
        reason = worker.stderr.strip().rpartition("\n")[2]
        return replace(blank, error=f"exit code {worker.returncode}. {reason}")
    return Record(**json.loads(worker.stdout.splitlines()[-1]))
