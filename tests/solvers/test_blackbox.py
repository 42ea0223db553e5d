"""The black-box optimisers."""

import numpy as np
import pytest
from scipy.optimize import rosen

import emlopt
from emlopt.solvers.blackbox import OPTIMISERS, minimise


@pytest.mark.parametrize("method", OPTIMISERS)
@pytest.mark.parametrize("size", [1, 3])
def test_the_budget_the_bounds_and_the_seed_hold(method, size):
    calls, state = [], np.random.get_state()[1].copy()  # noqa: NPY002

    def function(x):
        calls.append(x)
        return np.nan if x[0] > 1.8 else ((x - 1.5) ** 2).sum()

    lower, upper = [-1, 2, 0][:size], [2, 2, 1][:size]
    found = minimise(function, lower, upper, 150, method, 1)
    assert len(calls) == 150 and (np.clip(calls, lower, upper) == calls).all()
    assert found.value == function(found.x) == found.history.min()
    assert (minimise(function, lower, upper, 150, method, 1).history == found.history).all()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize("method", [name for name in OPTIMISERS if name != "random"])
def test_each_beats_random_search_and_finds_an_optimum_on_a_bound(method):
    box = np.full(6, -2.0), np.full(6, 2.0)
    ours, floor = (
        np.median([minimise(rosen, *box, 1000, own, seed).value for seed in range(3)]) for own in (method, "random")
    )
    assert ours < floor / 3
    assert minimise(lambda x: ((x - [3, 0.3]) ** 2).sum(), [0, 0], [1, 1], 600, method).x == pytest.approx(
        [1, 0.3], abs=0.01
    )


@pytest.mark.parametrize(
    "given", [([1], [0], 5), ([0], [np.inf], 5), ([0, 0], [1], 5), ([0], [1], 0), ([0], [1], 5, "best")]
)
def test_bad_input_is_refused(given):
    with pytest.raises(emlopt.InputError):
        minimise(np.sum, *given)
