"""Settings and fixtures for all tests."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Workers already fill the cores. BLAS and torch read these when they load, and subprocesses inherit them.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_sessionstart():
    # Numba notices a change to a function's own file, but not to the file of one that it calls.
    root = Path(__file__).parent.parent
    sources = [path for folder in ("emlopt", "solvers") for path in (root / folder).rglob("*.py")]
    changed = max(path.stat().st_mtime for path in sources if "solvers.jit import" in path.read_text())
    for index in (path for folder in ("emlopt", "solvers") for path in (root / folder).rglob("*.nbi")):
        if index.stat().st_mtime < changed:
            index.unlink(missing_ok=True)
    # Otherwise the first solves would go without the compiled search.
    from emlopt.search.warm import compile_now

    compile_now()


@pytest.fixture(scope="session")
def data_dir() -> Path:
    """The folder of third-party data sets and models, which the repository does not hold."""
    folder = os.environ.get("EMLOPT_DATA")
    if not folder:
        pytest.skip("needs third-party data: set EMLOPT_DATA to its folder")
    if not Path(folder).is_dir():
        pytest.fail(f"EMLOPT_DATA is {folder!r}, which is not a folder")
    return Path(folder).resolve()
