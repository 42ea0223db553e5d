"""Mappings that know nothing of heat. They keep to the pinned jobs and to the cores that are on."""

import numpy as np

from emlopt.models.scc.chip import CPI_RANGE, Chip
from emlopt.models.scc.workload import Workload
from emlopt.solvers.arrays import Floats, Ints


def baselines(workload: Workload, chip: Chip, seed: int = 0) -> dict[str, Ints]:
    """By name, the core of each job."""
    pinned = np.array([workload.pinned.get(job, -1) for job in workload.jobs])
    taken, free = np.bincount(pinned[pinned >= 0], minlength=chip.cores), np.flatnonzero(pinned < 0)
    slots = np.array(
        [core for turn in range(chip.slots) for core in workload.cores_on(chip) if turn >= taken[core]], dtype=np.int64
    )
    found = {"random": pinned.copy(), "round robin": pinned.copy()}
    found["random"][free], found["round robin"][free] = (
        np.random.default_rng(seed).permutation(slots)[: len(free)],
        slots[: len(free)],
    )
    cpi = np.append(workload.cpi, np.full(len(slots) - len(free), CPI_RANGE[1]))
    movable = np.append(free, np.arange(len(pinned), len(cpi)))
    return found | {
        "balanced": _balanced(cpi, np.append(found["round robin"], slots[len(free) :]), movable)[: len(pinned)]
    }


def _balanced(cpi: Floats, cores: Ints, movable: Ints) -> Ints:
    """Make the swap that most evens out the cores' mean CPI, for as long as one does."""
    moved = cpi[movable, None] - cpi[movable]
    while len(movable):
        sums = np.bincount(cores, cpi)[cores[movable]]
        gain = moved * (sums[:, None] - sums - moved)
        pair = movable[list(np.unravel_index(gain.argmax(), gain.shape))]
        if gain.max() < 1e-4:
            break
        cores[pair] = cores[pair[::-1]]
    return cores
