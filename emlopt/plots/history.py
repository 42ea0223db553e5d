"""The best objective and the bound over the time of a solve."""

from collections.abc import Mapping

from emlopt.drawing.history import history_figure
from emlopt.drawing.style import Picture
from emlopt.result import Result
from emlopt.solvers.errors import InputError


def plot_history(results: Result | Mapping[str, Result]) -> Picture:
    """How the best solution and the bound closed in on each other.

    Args:
        results: One Result, or several by name. Those get a panel each, on the same scales.
    """
    named = results if isinstance(results, Mapping) else {"": results}
    if not named or not all(isinstance(result, Result) for result in named.values()):
        raise InputError(f"plot_history is given {results!r:.80}. Give a Result, or a dict of them by name.")
    return history_figure(named)
