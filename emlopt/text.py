"""Reports as text, for a terminal and for a notebook. Users' text stays text in both."""

from collections.abc import Sequence
from html import escape


def printable(text: str) -> str:
    """Names come from a file, and a control character in one could drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def aligned(table: Sequence[Sequence[str]], left: int = 1, notes: bool = False) -> str:
    """Columns of text. The first `left` are flush left, and so is the last if it holds `notes`."""
    rows = [list(map(printable, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<" if i < left or (notes and i == len(widths) - 1) else ">" for i in range(len(widths))]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    )


def html_table(caption: str, lines: dict[str, str]) -> str:
    """A table of named lines. Its classes keep a notebook from reading dollar signs as mathematics."""
    left = 'style="text-align:left"'
    rows = (f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(text)}</td></tr>" for name, text in lines.items())
    return f'<table class="{_NO_MATHS}"><caption {left}><b>{escape(caption)}</b></caption>{"".join(rows)}</table>'


class Printed:
    """A notebook shows such an object as `print` does."""

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


_NO_MATHS = "tex2jax_ignore mathjax_ignore"
