"""Smooth activation functions, and their linear relaxation by two parallel lines: a band.

Both lines have the slope of the chord over the interval. Between its inflection points a curve is convex or concave,
so its distance from the chord has at most one turning point there. Regula falsi, in turns with bisection, comes near
that point, and the tangent there bounds what is left. The band is therefore valid however early the search stops.
Singh et al. (2018), "Fast and Effective Robustness Certification", also relax activations by parallel lines.
"""

import math
from enum import IntEnum

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.jit.kernels import compiled


class Curve(IntEnum):
    sigmoid = 0
    tanh = 1
    softplus = 2
    exp = 3
    elu = 4
    silu = 5
    gelu = 6
    gelu_tanh = 7
    square = 8


INCREASING = frozenset({Curve.sigmoid, Curve.tanh, Curve.softplus, Curve.exp, Curve.elu})
# A sloped band that is wider than this share of the curve's range is worth less than the range itself.
LEVEL_BAND = 0.7
# Each curve is convex or concave on either side of -this and +this.
_INFLECTION = np.array([0.0, 0.0, 0.0, 0.0, 0.0, 2.399357280515468, math.sqrt(2), 1.418504008790828, 0.0])
# No finite bound can be drawn from an infinite value.
_LARGEST_EXPONENT = 300.0


@compiled
def value_and_slope(curve: int, x: float) -> tuple[float, float]:
    if curve == Curve.square:
        return x * x, 2 * x
    if curve == Curve.tanh:
        value = math.tanh(x)
        return value, 1 - value * value
    if curve == Curve.exp:
        value = math.exp(min(x, _LARGEST_EXPONENT))
        return value, value
    if curve == Curve.elu:
        return (x, 1.0) if x > 0 else (math.expm1(x), math.exp(x))
    if curve == Curve.gelu:
        gate = math.erfc(-x / math.sqrt(2)) / 2
        return x * gate, gate + x * math.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    inner = x
    inner_slope = 1.0
    if curve == Curve.gelu_tanh:
        factor = math.sqrt(8 / math.pi)
        inner = factor * x * (1 + 0.044715 * x * x)
        inner_slope = factor * (1 + 3 * 0.044715 * x * x)
    small = math.exp(-abs(inner))
    gate = (1.0 if inner > 0 else small) / (1 + small)
    gate_slope = small / (1 + small) ** 2
    if curve == Curve.sigmoid:
        return gate, gate_slope
    if curve == Curve.softplus:
        return max(x, 0.0) + math.log1p(small), gate
    if curve == Curve.silu or curve == Curve.gelu_tanh:
        return x * gate, gate + x * gate_slope * inner_slope
    # A curve that is missing here must not pass for another.
    return math.nan, math.nan


@compiled
def offsets(curve: int, low: float, high: float, slope: float) -> tuple[float, float]:
    """Bounds on `curve(x) - slope * x` between `low` and `high`."""
    value, tilt = value_and_slope(curve, low)
    least = most = value - slope * low
    start = low
    start_tilt = tilt - slope
    size = abs(value)
    for edge in (-_INFLECTION[curve], _INFLECTION[curve], high):
        end = min(edge, high)
        if end <= start:
            continue
        value, tilt = value_and_slope(curve, end)
        least = min(least, value - slope * end)
        most = max(most, value - slope * end)
        size = max(size, abs(value))
        if start_tilt * (tilt - slope) <= 0:
            turn = _turning_bound(curve, slope, start, end, start_tilt, tilt - slope)
            least = min(least, turn)
            most = max(most, turn)
        start = end
        start_tilt = tilt - slope
    rounding = 4e-16 * (size + abs(slope) * max(abs(low), abs(high))) if high > low else 0.0
    return least - rounding, most + rounding


@compiled
def _turning_bound(curve: int, slope: float, left: float, right: float, left_tilt: float, right_tilt: float) -> float:
    """A value past the one turning point, from the tangent at a point near it."""
    start = value_and_slope(curve, left)[0] - slope * left
    bound = start
    for step in range(120 if left_tilt != right_tilt else 0):
        share = 0.5 if step % 2 else min(max(left_tilt / (left_tilt - right_tilt), 1e-3), 1 - 1e-3)
        x = left + share * (right - left)
        value, tilt = value_and_slope(curve, x)
        value = value - slope * x
        tilt = tilt - slope
        if (tilt < 0) == (left_tilt < 0) and left_tilt != 0:
            left = x
            left_tilt = tilt
            margin = tilt * (right - x)
        else:
            right = x
            right_tilt = tilt
            margin = tilt * (left - x)
        bound = value + margin
        if abs(margin) <= 1e-3 * min(abs(value - start), abs(value) + 1e-9) or left_tilt == right_tilt:
            break
    return bound


@compiled
def band(curve: int, low: float, high: float) -> tuple[float, float, float]:
    """The slope of the chord, and the offsets of the two lines of that slope between which the curve lies."""
    start, slope = value_and_slope(curve, low)
    if high - low > 1e-7 * max(abs(low), 1e-7):
        slope = (value_and_slope(curve, high)[0] - start) / (high - low)
    least, most = offsets(curve, low, high, slope)
    return slope, least, most


@compiled
def extent(curve: int, low: float, high: float) -> tuple[float, float]:
    """Bounds on the curve's value."""
    if curve <= Curve.elu:
        return value_and_slope(curve, low)[0], value_and_slope(curve, high)[0]
    return offsets(curve, low, high, 0.0)


def values_and_slopes(curve: Curve, x: Floats) -> Floats:
    return _each_point(int(curve), x.flatten()).reshape(2, *x.shape)


def bands(curve: Curve, low: Floats, high: Floats) -> Floats:
    """`slope, least, most` from `band` and `lowest, highest` from `extent`, along a new first axis."""
    return _each_interval(int(curve), low.flatten(), high.flatten()).reshape(5, *low.shape)


def inverse(curve: Curve, y: Floats) -> Floats:
    """Where an increasing curve reaches `y`: -inf if it is always higher, and inf if always lower."""
    with np.errstate(all="ignore"):
        positive = np.maximum(y, 0.0)
        inverses = {
            Curve.sigmoid: np.log(positive) - np.log1p(-np.minimum(y, 1.0)),
            Curve.tanh: np.arctanh(np.clip(y, -1.0, 1.0)),
            Curve.softplus: positive + np.log(-np.expm1(-positive)),
            Curve.exp: np.log(positive),
            Curve.elu: np.where(y > 0, y, np.log1p(np.maximum(y, -1.0))),
        }
    return np.asarray(inverses[curve])


@compiled
def _each_point(curve: int, x: Floats) -> Floats:
    result = np.empty((2, len(x)))
    for i in range(len(x)):
        result[0, i], result[1, i] = value_and_slope(curve, x[i])
    return result


@compiled
def _each_interval(curve: int, low: Floats, high: Floats) -> Floats:
    result = np.empty((5, len(low)))
    for i in range(len(low)):
        result[0, i], result[1, i], result[2, i] = band(curve, low[i], high[i])
        result[3, i], result[4, i] = extent(curve, low[i], high[i])
    return result
