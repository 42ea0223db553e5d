"""Each solution goes on from the end of its lesson."""

import runpy
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from types import SimpleNamespace


@cache
def run_lesson(name):
    """Run the lesson without its printing, and return everything that it defined."""
    with redirect_stdout(StringIO()):
        return SimpleNamespace(**runpy.run_path(str(Path(__file__).resolve().parent.parent / f"{name}.py")))
