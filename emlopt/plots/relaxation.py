"""What the LP relaxation allows of one ReLU."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from emlopt.drawing.style import BLUE, ORANGE, Picture, new_figure
from emlopt.solvers.errors import InputError


def plot_relaxation(lower: float, upper: float, big_m: float | Sequence[float] = ()) -> Picture:
    """The graph of `y = max(a, 0)`, and the region that the big-M rows allow once the binary may be fractional.

    Args:
        lower: The least that the argument `a` can be.
        upper: The most.
        big_m: One or more numbers M. Each gets a further panel, in which -M and M take the place of the true bounds.
    """
    guesses = np.ravel(big_m).tolist()
    if not all(isinstance(end, Real) and math.isfinite(end) for end in (lower, upper, *guesses)) or lower >= upper:
        raise InputError(
            f"plot_relaxation is given {lower!r} to {upper!r}, and M = {guesses}. Give finite numbers, the lower first."
        )
    for guess in (guess for guess in guesses if guess < max(-lower, upper)):
        raise InputError(
            f"M = {guess:g} cuts off part of {lower:g} to {upper:g}. Give at least {max(-lower, upper):g}."
        )
    cases = [(f"bounds {lower:.3g} and {upper:.3g}", lower, upper), *((f"M = {m:g}", -m, m) for m in guesses)]
    figure, panels = new_figure(len(cases), panel=(4.2, 3.9))
    argument = np.unique(np.clip([lower, 0.0, upper], lower, upper))
    value = np.maximum(argument, 0.0)
    for axes, (title, low, high) in zip(panels, cases, strict=True):
        if axes is not panels[0]:
            axes.sharey(panels[0])
        chord = np.interp(argument, [low, high], np.maximum([low, high], 0.0))
        axes.fill_between(argument, value, chord, color=ORANGE, alpha=0.25, linewidth=0, label="LP relaxation")
        axes.plot(argument, chord, color=ORANGE, linewidth=1)
        axes.plot(argument, value, color=BLUE, linewidth=2.5, label="y = max(a, 0)")
        axes.set(xlabel="argument a", title=f"{title}\ny can be too high by {(chord - value).max():.3g}")
    panels[0].set(ylabel="value y")
    panels[0].legend(frameon=False, loc="upper left")
    return figure
