"""What a user installs: the wheel, built from the source distribution."""

import os
import shutil
import subprocess
import sys
from email import message_from_bytes
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parent.parent
INSTALLED_AS = {"emlopt": "emlopt", "models": "emlopt/models", "solvers": "emlopt/solvers"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # From a copy, because setuptools writes into the tree, and reads what earlier builds left there.
    source = tmp_path_factory.mktemp("build") / "source"
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "venv")
    shutil.copytree(ROOT, source, symlinks=True, ignore=leftovers)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True)
    (path,) = (source / "dist").glob("*.whl")
    with ZipFile(path) as archive:
        yield archive


def test_the_wheel_holds_every_source_file_and_nothing_else(wheel):
    sources = {
        f"{package}/{path.relative_to(ROOT / folder).as_posix()}"
        for folder, package in INSTALLED_AS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert "emlopt/py.typed" in packed
    assert packed == sources, "list each new package, and any data file, in pyproject.toml"


def test_only_emlopt_is_at_the_top_level(wheel):
    tops = {name.split("/")[0] for name in wheel.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"emlopt"}


def test_the_base_install_has_highs_and_the_rest_are_extras(wheel):
    (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
    metadata = message_from_bytes(wheel.read(name))
    base = {line.split(">")[0] for line in metadata.get_all("Requires-Dist") if "extra ==" not in line}
    assert "highspy" in base
    assert not base & {"torch", "gurobipy", "pyscipopt"}
    assert {"torch", "gurobi", "scip"} <= set(metadata.get_all("Provides-Extra"))
    assert metadata["License-Expression"] == "MIT"


def test_the_installed_command_runs_beside_a_users_own_models_and_solvers(wheel, tmp_path):
    site = tmp_path / "site"
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel.filename]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    for name in ("models", "solvers"):
        (site / f"{name}.py").write_text("raise SystemExit('a bare import')")
    done = subprocess.run(
        [sys.executable, site / "bin" / "emlopt", "price"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "optimal" in done.stdout
