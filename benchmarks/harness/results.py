"""The records of one run with its setup, and their JSON file."""

import json
import os
import platform
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from benchmarks.harness.record import Record
from benchmarks.tools import GAP

PACKAGES = {"emlopt", "gurobi-machinelearning", "gurobipy", "highspy", "omlt", "pyomo", "pyscipopt", "pyscipopt-ml"}


@dataclass
class Results:
    setup: dict[str, Any]
    records: dict[tuple[str, str], Record] = field(default_factory=dict)

    @classmethod
    def start(cls, variant: str, threads: int) -> "Results":
        versions = {found.name.lower(): found.version for found in distributions() if found.name.lower() in PACKAGES}
        machine = f"{platform.system()} {platform.machine()} with {os.cpu_count()} cores"
        setup = {"set": variant, "gap": GAP, "threads": threads, "machine": machine}
        return cls(setup | {"python": platform.python_version()} | dict(sorted(versions.items())))

    @classmethod
    def read(cls, path: Path) -> "Results":
        content = json.loads(path.read_text())
        results = cls(dict(content["setup"]))
        for fields in content["records"]:
            results.add(Record(**fields))
        return results

    def add(self, record: Record) -> None:
        self.records[record.instance, record.tool] = record

    def write(self, path: Path) -> None:
        content = {"setup": self.setup, "records": [asdict(record) for record in self.records.values()]}
        # Renaming is atomic, so an interruption cannot leave half a file.
        draft = path.with_name(f"{path.name}.part")
        draft.write_text(json.dumps(content, indent=1) + "\n")
        draft.replace(path)
