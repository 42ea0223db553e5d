"""For Sphinx. Each block of Python in a page runs, and its output and pictures are shown below it."""

import inspect
import re
from base64 import b64encode
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

project = html_title = "emlopt"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = html_copy_source = add_module_names = False
smartquotes = False
default_role = "literal"
myst_heading_anchors = 3
# matplotlib gives each subclass of Figure a `set` of its own.
autodoc_default_options = {"members": True, "exclude-members": "set"}
autodoc_member_order = "groupwise"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = napoleon_use_ivar = python_use_unqualified_type_names = True
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
# A page of the site that is a file at the top of the repository.
TOP_FILE = re.compile(r"<!-- (README|CHANGELOG)\.md -->")


def _top_file(named: re.Match[str]) -> str:
    return (Path(__file__).parent.parent / f"{named[1]}.md").read_text("utf-8").replace("](docs/", "](")


def _run_page(_: Any, page: str, source: list[str]) -> None:
    """The blocks of a page share their names, and an empty working folder."""
    names: dict[str, Any] = {}

    def with_output(block: re.Match[str]) -> str:
        with redirect_stdout(printed := StringIO()):
            exec(compile(block[1], page, "exec"), names)
        parts = [block[0], f"```text\n{printed.getvalue()}```\n" * bool(printed.getvalue())]
        for picture in sorted(Path().glob("*.png")):
            parts.append(f"![{picture.stem}](data:image/png;base64,{b64encode(picture.read_bytes()).decode()})\n")
            picture.unlink()
        return "\n".join(parts)

    text = TOP_FILE.sub(_top_file, source[0])
    with TemporaryDirectory() as folder, chdir(folder):
        source[0] = PYTHON_BLOCK.sub(with_output, text)


def _signature(_: Any, what: str, name: str, documented: Any, *__: Any) -> tuple[str, None] | None:
    """Sphinx would show that of Pyomo's `__new__`."""
    if name != "emlopt.Predictor":
        return None
    bare = [own.replace(annotation=own.empty) for own in inspect.signature(documented).parameters.values()]
    return str(inspect.Signature(bare)), None


def setup(app: Any) -> None:
    app.connect("source-read", _run_page)
    app.connect("autodoc-process-signature", _signature)
