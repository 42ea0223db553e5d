"""One network whose inputs are all free within a box, on data that scikit-learn bundles.

The size of the box sets the difficulty, and the peer alone chose it: each radius is the first of
0.02 x 1.25^k (digits) or 0.2 x 1.25^k (diabetes) at which OMLT on HiGHS needed 10 s or more.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyomo.environ as pyo
from sklearn.datasets import load_diabetes, load_digits
from sklearn.preprocessing import scale

from benchmarks.instance import Case, Host, Instance, Row, Variant
from benchmarks.training import Floats, train_network


def many_inputs() -> dict[str, Case]:
    return {
        "many-inputs-10": _case(_diabetes, report=0.2, tuning=0.2),
        "many-inputs-64a": _case(partial(_digits, 0), report=0.0763, tuning=0.0763),
        "many-inputs-64b": _case(partial(_digits, 1), report=0.0954, tuning=0.0954),
    }


def _case(make: Callable[[float, Variant], Instance], **radius: float) -> Case:
    return Case(lambda variant: make(radius[variant.name], variant), ("omlt-highs",))


def _diabetes(radius: float, variant: Variant) -> Instance:
    """The best predicted outcome within `radius` standard deviations of the mean patient."""
    patients, progression = load_diabetes(return_X_y=True)
    width = variant.size(40)
    network = train_network(scale(patients), scale(progression), (width, width), variant.seed)
    corner = np.full(patients.shape[1], radius)
    host = partial(_host, -corner, corner, np.array([-1.0]))
    return Instance(f"2x{width}, 10 inputs, diabetes", network, host)


def _digits(image: int, radius: float, variant: Variant) -> Instance:
    """The most that the second-best digit's score can exceed the best's when each pixel moves by `radius`."""
    pixels, labels = load_digits(return_X_y=True)
    pixels, one_hot, width = pixels / 16, np.eye(10), variant.size(50)
    network = train_network(pixels, one_hot[labels], (width, width), variant.seed)
    centre = pixels[image]
    second, best = network.predict([centre])[0].argsort()[-2:]
    lower, upper = np.clip([centre - radius, centre + radius], 0, 1)
    host = partial(_host, lower, upper, one_hot[second] - one_hot[best])
    return Instance(f"2x{width}, 64 inputs, digits", network, host)


def _host(lower: Floats, upper: Floats, weights: Floats) -> Host:
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(lower)), bounds=lambda _, i: (float(lower[i]), float(upper[i])))
    m.y = pyo.Var(range(len(weights)))
    score = sum(weight * m.y[i] for i, weight in enumerate(weights.tolist()) if weight)
    m.objective = pyo.Objective(expr=score, sense=pyo.maximize)
    return Host(m, [Row(list(m.x.values()), list(m.y.values()))])
