"""The manual builds with its code run, and it and the benchmarks cover every public name."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
from sphinx.cmd.build import build_main

from benchmarks.interfaces import commands, core, ready_made  # noqa: F401
from benchmarks.interfaces.case import CASES
from emlopt.models.cli import COMMANDS

ROOT = Path(__file__).parent.parent
REFERENCE = "\n".join(page.read_text() for page in (ROOT / "docs" / "reference").glob("*.md"))
MODULES = [import_module(name) for name in re.findall(r"automodule:: (.+)", REFERENCE)]
PUBLIC = {f"{own.__name__}.{name}": getattr(own, name) for own in MODULES for name in getattr(own, "__all__", ())}


@pytest.mark.filterwarnings("ignore::sphinx.deprecation.RemovedInNextVersionWarning")
def test_the_site_builds_with_the_output_of_its_code(tmp_path):
    assert build_main(["--fail-on-warning", "--quiet", str(ROOT / "docs"), str(tmp_path)]) == 0
    assert "optimal after" in (tmp_path / "index.html").read_text()
    assert (tmp_path / "guide.html").read_text().count("<img") == 2
    reference = "".join(page.read_text() for page in (tmp_path / "reference").glob("*.html"))
    assert not [name for name, own in PUBLIC.items() if callable(own) and f'id="{name}"' not in reference]


@pytest.mark.parametrize("name", [name for name, own in PUBLIC.items() if callable(own)])
def test_a_public_name_has_a_docstring_of_its_own(name):
    assert not (PUBLIC[name].__doc__ or name.rpartition(".")[2] + "(").startswith(name.rpartition(".")[2] + "(")


def test_every_public_function_and_subcommand_is_timed():
    wanted = {re.sub(r"^emlopt\.(models\.)?", "", name) for name, own in PUBLIC.items() if inspect.isfunction(own)}
    wanted |= {f"emlopt {name}" for name in COMMANDS}
    table = (ROOT / "docs" / "benchmarks.md").read_text()
    assert wanted <= {
        name for name in (*(name for case in CASES for name in case.functions), "compile_now") if f"`{name}`" in table
    }
