"""A batch of jobs, and where they may go."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import emlopt
from emlopt.models.scc.chip import CPI_RANGE, MOST_BINARIES, Chip
from emlopt.models.tables import Dialect, read_table
from emlopt.models.tables.dialect import as_typed
from emlopt.models.tables.reading import require_mapping_used
from emlopt.solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Workload:
    """Jobs by name with their CPI. Those in `pinned` must be on that core, and the cores that are `off` get none."""

    jobs: list[str]
    cpi: Floats
    pinned: Mapping[str, int] = field(default_factory=dict)
    off: Collection[int] = ()

    def __post_init__(self) -> None:
        # A name that is copied from the file may hold a no-break space, which the reader replaced.
        pinned = {job if job in self.jobs else as_typed(str(job)): core for job, core in self.pinned.items()}
        object.__setattr__(self, "pinned", pinned)

    def cores_on(self, chip: Chip) -> list[int]:
        return [core for core in range(chip.cores) if core not in self.off]

    @property
    def outside_training(self) -> list[str]:
        return [job for job, cpi in zip(self.jobs, self.cpi, strict=True) if not CPI_RANGE[0] <= cpi <= CPI_RANGE[1]]

    def require_fit(self, chip: Chip) -> None:
        if chip.jobs * chip.cores > MOST_BINARIES:
            raise emlopt.InputError(f"{chip} needs more than the limit of {MOST_BINARIES:,} binaries. Map it in parts.")
        if len(set(self.jobs)) != len(self.cpi) or not (
            len(self.cpi) and (np.isfinite(self.cpi) & (self.cpi > 0)).all()
        ):
            raise emlopt.InputError("The workload is unusable. Give each job its own name and a positive CPI.")
        for core in (core for core in (*self.off, *self.pinned.values()) if core not in range(chip.cores)):
            raise emlopt.InputError(f"The chip has no core {core!r}. Give a number from 0 to {chip.cores - 1}.")
        if len(self.jobs) > (slots := len(self.cores_on(chip)) * chip.slots):
            raise emlopt.InputError(
                f"There are more jobs than slots: {len(self.jobs)} jobs, and {slots} slots on "
                f"{slots // chip.slots} cores. Remove some jobs, or give a larger chip."
            )
        cores = list(self.pinned.values())
        for job, core in self.pinned.items():
            if job not in self.jobs:
                raise emlopt.InputError(f"The pinned job {job!r} is not in the workload. Correct its name.")
            if core in self.off or cores.count(core) > chip.slots:
                raise emlopt.InputError(f"The job {job!r} is pinned to core {core}, which is off or full. Move it.")


def read_workload(source: Any, dialect: Dialect | None = None) -> Workload:
    """From a CSV or xlsx file, a DataFrame or a dict, with the columns `job` and `cpi`."""
    table = read_table(source, ["job", "cpi"], dialect)
    require_mapping_used([table], ["job", "cpi"])
    table.without_totals(["cpi"], ["job"]).require_none_left_out()
    jobs, cpi = table.ids("job"), table.numbers("cpi")
    for row in np.flatnonzero((cpi <= 0) | (cpi > 1e4)).tolist():
        raise table.error(
            row, "cpi", "is not positive" if cpi[row] <= 0 else "is too large", "Give cycles per instruction."
        )
    return Workload(jobs, cpi)


def generate_workload(jobs: int = 288, seed: int = 0) -> Workload:
    """Mostly jobs that compute, and about one in eight that waits for memory."""
    random = np.random.default_rng(seed)
    cpi = np.where(random.random(jobs) < 1 / 8, random.lognormal(2.2, 0.7, jobs), random.uniform(0.4, 3.2, jobs))
    return Workload([str(job) for job in range(jobs)], cpi.clip(*CPI_RANGE).round(3))
