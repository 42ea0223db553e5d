"""One background process for a job, however many processes ask for it.

The process holds a lock of the operating system, which ends with it. This module imports little, so that it has the
lock at once. Until then, a marker file says that it is on its way.
"""

import os
import pkgutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from emlopt import tuning

_started: list["subprocess.Popen[bytes]"] = []


def lock(folder: Path) -> BaseFileLock:
    # Whoever may write the folder may take the lock.
    return FileLock(folder / "compiler.lock", mode=0o666)


def _marker(folder: Path) -> Path:
    return folder / "compiler.starting"


def is_running(folder: Path) -> bool:
    for process in _started:
        # This reaps one that has ended.
        process.poll()
    with suppress(FileNotFoundError):
        if abs(time.time() - _marker(folder).stat().st_mtime) < tuning.COMPILER_STARTING_SECONDS:
            return True
        _marker(folder).unlink()
    try:
        with lock(folder).acquire(blocking=False):
            return False
    except Timeout:
        return True


def start(folder: Path, job: str) -> None:
    """Run the function `job`, given as "module:name", unless a process does so already."""
    if len(_started) >= tuning.COMPILER_MOST_STARTS or is_running(folder):
        return
    try:
        _marker(folder).touch(exist_ok=False)
    except FileExistsError:
        return
    optimise = ["-O"] * sys.flags.optimize
    import_path = [*sys.path, Path(__file__).parents[3]]
    # With no pipe and no terminal in common, nobody waits for it, and Ctrl-C does not reach it.
    process = subprocess.Popen(
        [sys.executable, *optimise, "-P", "-m", __name__, folder, job],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, import_path))},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    _started.append(process)


def _run(folder: Path, job: str) -> None:
    # Others take the lock for an instant, to see whether it is free.
    with suppress(Timeout), lock(folder).acquire(timeout=tuning.COMPILER_STARTING_SECONDS):
        _marker(folder).unlink(missing_ok=True)
        pkgutil.resolve_name(job)()


if __name__ == "__main__":
    _run(Path(sys.argv[1]), sys.argv[2])
