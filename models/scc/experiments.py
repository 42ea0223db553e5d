"""Training data for each core: from designed runs of the simulator, or from files of earlier runs."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import norm, qmc

import emlopt
from emlopt.models.scc.chip import CPI_RANGE, FEATURES, Chip
from emlopt.models.scc.thermal import Thermal, simulate
from emlopt.solvers.arrays import Floats
from emlopt.solvers.options import require_count

FEWEST_RUNS, MOST_FILE_BYTES = 20, 2**26


@dataclass(frozen=True, eq=False)
class Runs:
    """For each core, a line for each run: the four features, then the efficiency.

    If they are the simulator's, `origin` has its chip and its constants.
    """

    by_core: list[Floats]
    origin: tuple[Chip, Thermal] | None = None


def design_runs(chip: Chip, count: int = 1500, thermal: Thermal | None = None, seed: int = 0) -> Runs:
    """A Latin hypercube over the chip's level of CPI, how much cores differ, and each core's level and spread."""
    require_count("The number of runs", count, FEWEST_RUNS)
    random = np.random.default_rng(seed)
    design = qmc.LatinHypercube(2 + 2 * chip.cores, rng=random).random(count)
    overall, variety, level, spread = (part[..., None] for part in np.split(design, [1, 2, 2 + chip.cores], axis=1))
    # Most runs lie where the controller starts to act, and a few reach both ends of the range.
    centre = 1.0 + 0.6 * norm.ppf(overall) + (0.15 + 0.75 * variety) * norm.ppf(level)
    jobs = np.exp(1.3 * spread * random.normal(size=(count, chip.cores, chip.slots)))
    loads = (np.exp(centre) * jobs / jobs.mean(axis=2, keepdims=True)).clip(*CPI_RANGE)
    lines = np.dstack([chip.features(loads), simulate(chip, loads, thermal).efficiency])
    return Runs(list(lines.swapaxes(0, 1)), (chip, thermal or Thermal()))


def read_runs(folder: str | os.PathLike[str], chip: Chip) -> Runs:
    """The files `ts0.txt` onward of Lombardi, Milano and Bartolini: three lines of header, then scaled runs."""
    runs = []
    for path in (Path(folder, f"ts{core}.txt") for core in range(chip.cores)):
        try:
            if path.stat().st_size > MOST_FILE_BYTES:
                raise ValueError(f"it is over {MOST_FILE_BYTES // 2**20} MiB")
            lines = np.asarray_chkfinite(np.loadtxt(path, skiprows=3, ndmin=2))
            if lines.shape[1] != len(FEATURES) + 1 or len(lines) < FEWEST_RUNS:
                raise ValueError(f"it has {len(lines)} lines of {lines.shape[1]} numbers")
        except (OSError, ValueError) as error:
            raise emlopt.InputError(
                f"The runs in '{path}' are unusable: {error}. Give each core a file of three header lines, "
                f"then at least {FEWEST_RUNS} lines of 5 numbers."
            ) from None
        runs.append((lines + 1) * [17.5, 17.5, 17.5, 17.5, 0.6])
    return Runs(runs)
