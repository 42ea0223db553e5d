"""One network whose inputs are all free within a box, on data that scikit-learn bundles.

The size of the box sets the difficulty, and the peer alone chose it: each radius is the first of
0.02 x 1.25^k (digits) or 0.2 x 1.25^k (diabetes) at which OMLT on HiGHS needed 10 s or more.
`python -m benchmarks.calibrate` applies that rule.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from scipy.ndimage import zoom
from sklearn.datasets import load_diabetes, load_digits
from sklearn.preprocessing import scale

from benchmarks.harness.instance import Case, Host, Instance, Row, Variant
from benchmarks.training import Floats, predict, train_convolutions, train_network

GROWTH = 1.25
PEER_SECONDS = 10.0


@dataclass(frozen=True)
class Boxed:
    """An instance for any radius, the first radius that the rule tries, and the one it chose for each set."""

    make: Callable[[float, Variant], Instance]
    first: float
    report: float
    tuning: float

    def __call__(self, variant: Variant) -> Instance:
        return self.make(getattr(self, variant.name), variant)


def many_inputs() -> dict[str, Case]:
    return {
        "many-inputs-10": Case(Boxed(_diabetes, 0.2, report=0.2, tuning=0.2)),
        "many-inputs-64a": Case(Boxed(partial(_dense, 8, 50, 0), 0.02, report=0.0763, tuning=0.0763)),
        "many-inputs-64b": Case(Boxed(partial(_dense, 8, 50, 1), 0.02, report=0.0954, tuning=0.0954)),
        "many-inputs-784": Case(Boxed(partial(_dense, 28, 32, 2), 0.02, report=0.149, tuning=0.233)),
        "many-inputs-conv": Case(Boxed(partial(_convolutional, 3), 0.02, report=0.02, tuning=0.02)),
    }


def _diabetes(radius: float, variant: Variant) -> Instance:
    """The best predicted outcome within `radius` standard deviations of the mean patient."""
    patients, progression = load_diabetes(return_X_y=True)
    width = variant.size(40)
    network = train_network(scale(patients), scale(progression), (width, width), variant.seed)
    corner = np.full(patients.shape[1], radius)
    host = partial(_host, -corner, corner, np.array([-1.0]))
    return Instance(f"2x{width}, 10 inputs, diabetes ± {radius}", network, host)


def _digits(side: int) -> tuple[Floats, Floats]:
    """The 8x8 digits, enlarged to `side` and flat, and their labels one-hot."""
    digits = load_digits()
    images = zoom(digits.images / 16, (1, side / 8, side / 8), order=1)
    return images.reshape(len(images), -1), np.eye(10)[digits.target]


def _dense(side: int, nominal_width: int, image: int, radius: float, variant: Variant) -> Instance:
    pixels, labels = _digits(side)
    width = variant.size(nominal_width)
    network = train_network(pixels, labels, (width, width), variant.seed)
    return _confusion(f"2x{width}", network, pixels[image], radius)


def _convolutional(image: int, radius: float, variant: Variant) -> Instance:
    pixels, labels = _digits(14)
    channels, width = (variant.size(8), variant.size(12)), variant.size(32)
    network = train_convolutions(pixels.reshape(-1, 1, 14, 14), labels, channels, width, variant.seed)
    size = f"2 convolutions, {36 * channels[0] + 9 * channels[1] + width} ReLUs"
    return _confusion(size, network, pixels[image], radius)


def _confusion(size: str, network: Any, centre: Floats, radius: float) -> Instance:
    """The most that the second-best digit's score can exceed the best's when each pixel moves by `radius`."""
    second, best = np.eye(10)[predict(network, centre[None])[0].argsort()[-2:]]
    lower, upper = np.clip([centre - radius, centre + radius], 0, 1)
    return Instance(
        f"{size}, {len(centre)} inputs, digits ± {radius}", network, partial(_host, lower, upper, second - best)
    )


def _host(lower: Floats, upper: Floats, weights: Floats) -> Host:
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(lower)), bounds=lambda _, i: (float(lower[i]), float(upper[i])))
    m.y = pyo.Var(range(len(weights)))
    score = sum(weight * m.y[i] for i, weight in enumerate(weights.tolist()) if weight)
    m.objective = pyo.Objective(expr=score, sense=pyo.maximize)
    return Host(m, [Row(list(m.x.values()), list(m.y.values()))])
