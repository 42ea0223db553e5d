"""The cache of compiled code, on tiny kernels: it never runs old code, and it hits wherever it can."""

import importlib
import shutil
import sys

import pytest
from numba.core import config

from emlopt.solvers.jit import cache

SOURCES = {
    "tiny_data": """
from enum import IntEnum
from typing import NamedTuple
import numpy as np

class Pair(NamedTuple):
    left: float
    right: float

class Made(NamedTuple):
    first: float
    second: float

class Kind(IntEnum):
    only = 1

STEP = 10.0
TABLE = np.array([100.0])
UNUSED = 0
""",
    "tiny_callee": """
from emlopt.solvers.jit.kernels import inner
from tiny_data import STEP, TABLE, Kind, Made

@inner
def callee(x):
    return 1000 * x + STEP + TABLE[0] + Kind.only.value + Made(0.0, 0.5).first
""",
    "tiny_caller": """
from emlopt.solvers.jit.kernels import compiled
from tiny_callee import callee

@compiled
def caller(pair):
    return callee(pair.left)
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    folder = tmp_path / "package"
    folder.mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run(folder):
    """As a new process would: the kernel's value, and whether its code came from the cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        try:
            kernel = importlib.import_module("tiny_caller").caller
            return kernel(sys.modules["tiny_data"].Pair(1.0, 2.0)), bool(kernel.stats.cache_hits)
        finally:
            for name in SOURCES:
                sys.modules.pop(name, None)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def stored(folder):
    return sorted(folder.rglob("*.nb[ci]"))


@pytest.mark.parametrize(
    ("module", "old", "new", "value"),
    [
        ("tiny_callee", "1000 * x", "3000 * x", 3111),
        ("tiny_data", "STEP = 10.0", "STEP = 20.0", 1121),
        ("tiny_data", "[100.0]", "[200.0]", 1211),
        ("tiny_data", "only = 1", "only = 2", 1112),
        ("tiny_data", "left: float\n    right: float", "right: float\n    left: float", 2111),
        ("tiny_data", "first: float\n    second: float", "second: float\n    first: float", 1111.5),
    ],
)
def test_a_change_to_anything_that_a_kernel_reaches_takes_effect(package, module, old, new, value):
    assert run(package) == (1111, False)
    edit(package / f"{module}.py", old, new)
    assert run(package) == (value, False)
    assert run(package) == (value, True)


def test_a_copy_with_unrelated_changes_uses_the_stored_code(package, tmp_path):
    run(package)
    copy = shutil.copytree(package, tmp_path / "copy", copy_function=shutil.copyfile)
    edit(copy / "tiny_data.py", "UNUSED = 0", "UNUSED = 1")
    edit(copy / "tiny_caller.py", "@compiled", "# A comment.\n@compiled")
    assert run(copy) == (1111, True)


def test_old_files_do_not_pile_up(package):
    run(package)
    for name in ("caller-5.py311.nbi", "caller-5.py311.1.nbc", "removed-0-0-0.nbc"):
        (package / "__pycache__" / f"tiny_caller.{name}").touch()
    edit(package / "tiny_data.py", "STEP = 10.0", "STEP = 20.0")
    run(package)
    assert len(stored(package)) == 1
    assert run(package) == (1121, True)


def test_a_truncated_file_is_written_again(package):
    run(package)
    (path,) = stored(package)
    path.write_bytes(path.read_bytes()[:100])
    assert [run(package), run(package)] == [(1111, False), (1111, True)]


def test_code_is_read_from_a_folder_that_cannot_be_written(package, monkeypatch):
    run(package)

    def refuse(**_):
        raise PermissionError

    monkeypatch.setattr(cache.tempfile, "TemporaryFile", refuse)
    assert run(package) == (1111, True)


def test_a_kernel_runs_with_no_folder_to_store_it_in(package, tmp_path):
    (package / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert run(package) == (1111, False)
    assert not stored(tmp_path)
