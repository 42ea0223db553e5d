"""What is timed, and how."""

import gc
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# From a size and a seed to the call. Making its input is not timed. A list is the arguments of the command.
Prepare = Callable[[int, int], Callable[[], object] | list[Any]]


@dataclass(frozen=True)
class Case:
    """`functions` are named as from `emlopt` or `emlopt.models`, and run together. `what` says what the size counts."""

    functions: tuple[str, ...]
    size: int
    what: str
    prepare: Prepare


CASES: list[Case] = []


def case(functions: str, size: int, what: str) -> Callable[[Prepare], Prepare]:
    def register(prepare: Prepare) -> Prepare:
        CASES.append(Case(tuple(functions.split(", ")), size, what, prepare))
        return prepare

    return register


def measure(own: Case, size: int, seed: int) -> tuple[float, float]:
    """The seconds, and in MB a command's peak memory or how far a function raises that of this process."""
    call = own.prepare(size, seed)
    if isinstance(call, list):
        return run_command([Path(sys.executable).with_name("emlopt"), *call])
    gc.collect()
    # This tells Linux to forget the peak so far.
    Path("/proc/self/clear_refs").write_text("5")
    before, started = _peak("self"), time.perf_counter()
    call()
    return time.perf_counter() - started, max(_peak("self") - before, 0.0)


def run_command(command: list[Any]) -> tuple[float, float]:
    started, peak = time.perf_counter(), 0.0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _peak(process.pid))
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - started, peak


def _peak(process: int | str) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0
