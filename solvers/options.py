"""The checks of the arguments that many functions share, so that each mistake has one message."""

import math
from collections.abc import Collection
from importlib.util import find_spec
from numbers import Integral, Real

from emlopt.solvers.errors import InputError, MissingExtraError

LARGEST_SEED = 2**32 - 1


def require_choice(what: str, given: object, choices: Collection[str]) -> None:
    if not (isinstance(given, str) and given in choices):
        raise InputError(f"There is no {what} {given!r}. Choose among {', '.join(map(repr, choices))}.")


def require_count(name: str, given: object, least: int = 1, most: float = math.inf) -> None:
    if not (isinstance(given, Integral) and least <= int(given) <= most):
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} is {given!r}. Give a whole number {allowed}.")


def require_seed(seed: object) -> None:
    require_count("The seed", seed, 0, LARGEST_SEED)


def require_time_limit(seconds: object, optional: bool = True) -> None:
    """Work that ends only when the time is up needs a limit, so there it is not `optional`."""
    if optional and seconds is None:
        return
    if not (isinstance(seconds, Real) and float(seconds) >= 0 and (optional or math.isfinite(seconds))):
        raise InputError(f"time_limit is {seconds!r}. Give a number of seconds{', or None for no limit' * optional}.")


def require_extra(what: str, package: str, extra: str) -> None:
    if not find_spec(package):
        raise MissingExtraError(f"{what} needs {package}. Install emlopt with its `{extra}` extra.")
