"""What the user says about how a table is to be read."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import emlopt

# Control characters other than white space, soft hyphens, and marks of no width.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_NO_BREAK = re.compile("[\u00a0\u2007\u202f]")


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always say of itself. None is found from the file, or asked for where that is ambiguous.

    Attributes:
        encoding: That of a CSV file.
        decimal: The decimal mark of numbers that are written as text.
        day_first: Whether 01/02/2024 is in February.
        columns: The file's own name for each column that emlopt expects, such as `{"item": "SKU"}`.
        where: Conditions that a row must all meet to be read, such as `["type=organic", "date>=2023-01-01"]`.
    """

    encoding: str = "utf-8-sig"
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    where: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "where", (self.where,) if isinstance(self.where, str) else tuple(self.where))
        for side in (list(self.columns), list(self.columns.values())):
            if not all(isinstance(name, str) and name.strip() for name in side):
                raise emlopt.InputError(f"The columns are mapped as {dict(self.columns)}. Give a name on each side.")
            if len(set(map(plain, side))) < len(side):
                raise emlopt.InputError(f"The mapping {dict(self.columns)} names a column twice. Name each once.")


def as_typed(text: str) -> str:
    """The label as a keyboard gives it, so that it matches the same name in an option or in another file."""
    if text.isascii() and text.isprintable():
        return text
    return unicodedata.normalize("NFC", _NO_BREAK.sub(" ", _INVISIBLE.sub("", text))).strip()


def label_key(text: str) -> str:
    """What is the same in labels that look alike: no case, spacing, way of coding accents, or final full stop."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    key = " ".join(text.split()).casefold()
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key


def plain(name: str) -> str:
    """A name without its letter case and spacing."""
    return label_key(name.replace("_", " "))
