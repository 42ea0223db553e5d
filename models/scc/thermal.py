"""A thermal simulator of the chip. Its constants are ours, and not measurements of the SCC."""

from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

import emlopt
from emlopt.models.scc.chip import Chip
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.jit.kernels import compiled


@dataclass(frozen=True)
class Thermal:
    """One heat capacity a core, joined to the cores at its sides and, through the heat sink, to the room.

    A job draws `idle + busy * overhead / (cpi + overhead)`. The jobs of a core take turns of equal work, which last
    `turn * (cpi + overhead)` at full speed. A core that passes `limit` runs at the `slow` speed, on `slow_power` of its
    busy power, until it is `hysteresis` below. Units are seconds, watts, joules and degrees Celsius.
    """

    room: float = 25.0
    limit: float = 72.0
    hysteresis: float = 1.0
    slow: float = 0.5
    slow_power: float = 0.3
    idle: float = 0.4
    busy: float = 5.0
    overhead: float = 2.0
    turn: float = 0.001
    capacity: float = 0.01
    lateral: float = 0.012
    # The conductance to the room under the sink's centre and far from it, and that centre as shares of the chip.
    sink: tuple[float, float] = (0.062, 0.036)
    sink_centre: tuple[float, float] = (0.3, 0.65)
    step: float = 0.001
    # Efficiency and temperature are means over the last two thirds.
    duration: float = 3.0

    def __post_init__(self) -> None:
        pairs, numbers = [self.sink, self.sink_centre], [own for own in vars(self).values() if np.ndim(own) == 0]
        if [np.shape(own) for own in pairs] != [(2,), (2,)] or len(numbers) + 2 != len(vars(self)):
            raise emlopt.InputError(f"{self} is unusable. Give pairs for the sink and its centre, and else numbers.")

    def to_room(self, chip: Chip) -> Floats:
        offset = (chip.places + 0.5) / (chip.rows, chip.columns) - self.sink_centre
        return np.asarray(self.sink[1] + (self.sink[0] - self.sink[1]) * np.exp(-(offset**2).sum(axis=1) / 0.25))


@dataclass(frozen=True, eq=False)
class Run:
    """For each core: its mean speed, its mean and last temperature, and the energy that it drew and shed to the
    room.
    """

    efficiency: Floats
    temperature: Floats
    last_temperature: Floats
    drawn: Floats
    shed: Floats


def simulate(chip: Chip, loads: ArrayLike, thermal: Thermal | None = None) -> Run:
    """Run the chip from room temperature on CPIs of the shape (cores, slots), or on a batch of those in parallel."""
    own, cpi = thermal or Thermal(), np.asarray(loads, dtype=float)
    if cpi.shape[-2:] != (chip.cores, chip.slots) or not (np.isfinite(cpi) & (cpi > 0)).all():
        raise emlopt.InputError(
            f"The loads have the shape {cpi.shape}. Give positive CPIs, ending in {chip.cores, chip.slots}."
        )
    if not 0 < own.step * (max(own.sink) + 8 * own.lateral) < own.capacity:
        raise emlopt.InputError(
            f"The step of {own.step} s is too long for the heat capacity, and would diverge. Shorten it."
        )
    work = np.sort(cpi.reshape(-1, chip.cores, chip.slots), axis=2) + own.overhead
    power, lengths, found = own.busy * own.overhead / work, own.turn * work / own.step, np.zeros((5, *work.shape[:2]))
    numbers = np.array(
        [own.room, own.limit, own.hysteresis, own.slow, own.slow_power, own.idle, own.lateral, own.step, own.capacity]
    )
    shared = own.to_room(chip), chip.columns, round(own.duration / own.step), numbers
    parts = [
        delayed(_run)(power, lengths, found, part.start, min(part.stop, len(work)), *shared)
        for part in chunks(len(work), 32)
    ]
    Parallel(-1 if len(parts) > 1 else 1, require="sharedmem")(parts)
    return Run(*found.reshape(5, *cpi.shape[:-1]))


@compiled
def _run(
    power: Floats,
    lengths: Floats,
    found: Floats,
    start: int,
    stop: int,
    to_room: Floats,
    columns: int,
    steps: int,
    numbers: Floats,
) -> None:
    room, limit, hysteresis, slow, slow_power, idle, lateral, step, capacity = numbers
    cores, slots = power.shape[1:]
    for run in range(start, stop):
        heat, flow, left = np.full(cores, room), np.zeros(cores), np.zeros(cores)
        # Cores start on different jobs, so that the hot ones do not all run at once.
        job, throttled = np.arange(cores) % slots, np.zeros(cores, np.bool_)
        for tick in range(steps):
            for core in range(cores):
                throttled[core] = heat[core] > limit - hysteresis * throttled[core]
                speed = slow if throttled[core] else 1.0
                while left[core] <= 0:
                    job[core] = job[core] + 1 if job[core] + 1 < slots else 0
                    left[core] += lengths[run, core, job[core]]
                left[core] -= speed
                drawn = idle + power[run, core, job[core]] * (slow_power if throttled[core] else 1.0)
                shed = to_room[core] * (heat[core] - room)
                flow[core] += drawn - shed
                for side in (core + 1 if (core + 1) % columns else cores, core + columns):
                    if side < cores:
                        across = lateral * (heat[core] - heat[side])
                        flow[core], flow[side] = flow[core] - across, flow[side] + across
                found[3, run, core] += drawn * step
                found[4, run, core] += shed * step
                if tick >= steps // 3:
                    found[0, run, core] += speed
                    found[1, run, core] += heat[core]
            for core in range(cores):
                heat[core], flow[core] = heat[core] + flow[core] * step / capacity, 0.0
        for core in range(cores):
            found[0, run, core] /= steps - steps // 3
            found[1, run, core] /= steps - steps // 3
            found[2, run, core] = heat[core]
