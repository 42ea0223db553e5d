"""Factored POMDPs: reading them, solving them by point-based value iteration, and acting on the result."""

import os
import re
from pathlib import Path

from emlopt.solvers.errors import InputError
from emlopt.solvers.pomdp.cassandra import read_cassandra
from emlopt.solvers.pomdp.model import Action, Pomdp, Table
from emlopt.solvers.pomdp.perseus import Solution, solve
from emlopt.solvers.pomdp.policy import Policy
from emlopt.solvers.pomdp.space import Belief
from emlopt.solvers.pomdp.spudd import read_spudd

__all__ = [
    "Action",
    "Belief",
    "Policy",
    "Pomdp",
    "Solution",
    "Table",
    "read_cassandra",
    "read_pomdp",
    "read_spudd",
    "solve",
]

MOST_BYTES = 20 * 2**20


def read_pomdp(path: str | os.PathLike[str]) -> Pomdp:
    """A file is SPUDD if its name ends in .spudd or a line starts with `(variables`, and else in Cassandra's format."""
    file, name = Path(path), f"The file '{path}'"
    try:
        if not file.is_file() or file.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is no file, or is over the limit of {MOST_BYTES // 2**20} MiB")
        text = file.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise InputError(f"{name} cannot be read: {error}. Give a POMDP as UTF-8 text.") from None
    spudd = file.suffix.lower() == ".spudd" or re.search(r"^[ \t]*\([ \t]*variables\b", text, re.MULTILINE)
    return (read_spudd if spudd else read_cassandra)(text, name)
