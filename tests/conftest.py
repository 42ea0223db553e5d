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
    # Otherwise the first solves would go without the compiled searches.
    from emlopt.methods.jit_cache.warm_up import compile_now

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
