"""Start a worker for each run, and keep the peers' records for reuse."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.record import Record
from benchmarks.tools import SUBJECT, Budget

HERE = Path(__file__).parent
STORE = HERE / ".cache"


def run(name: str, variant: str, tool: str, budget: Budget, reuse: bool) -> Record:
    arguments = [name, variant, tool, f"{budget.seconds:g}", str(budget.threads)]
    path = STORE / f"{'_'.join(arguments)}.json"
    if reuse and path.exists():
        return replace(Record(**json.loads(path.read_text())), stored=True)
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(budget.threads))
    worker = subprocess.run(
        [sys.executable, "-m", "benchmarks.worker", *arguments],
        cwd=HERE.parent,
        env=os.environ | threads,
        capture_output=True,
        text=True,
    )
    if worker.returncode == -signal.SIGALRM:
        record = Record(name, tool, budget.seconds, killed=True)
    elif worker.returncode:
        print(worker.stderr, file=sys.stderr)
        reason = worker.stderr.strip().rpartition("\n")[2]
        return Record(name, tool, budget.seconds, error=f"exit code {worker.returncode}. {reason}")
    else:
        record = Record(**json.loads(worker.stdout.splitlines()[-1]))
    if tool != SUBJECT:
        STORE.mkdir(exist_ok=True)
        path.write_text(json.dumps(asdict(record)))
    return record
