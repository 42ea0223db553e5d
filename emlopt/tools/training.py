"""Training a small network that takes and gives values in their own units."""

import warnings
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import ThreadpoolController

from emlopt.solvers.errors import InputError
from emlopt.solvers.options import require_choice, require_count, require_seed

# Up to this many rows, L-BFGS is both quicker and more precise than Adam.
MOST_ROWS_AT_ONCE = 4000
ADAM_STEPS, ADAM_ROWS = 6000, 256


_pools = cache(ThreadpoolController)


def fit_network(
    inputs: ArrayLike,
    targets: ArrayLike,
    layers: tuple[int, ...] = (16, 16),
    *,
    activation: Literal["relu", "tanh"] = "relu",
    penalty: float = 0.3,
    counts: bool = False,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Any:
    """An `MLPRegressor`, trained on standardised data, with the scaling folded into its outer layers.

    Args:
        inputs: One line for each observation.
        targets: A number, or a line of them, for each observation.
        layers: The sizes of the hidden layers.
        activation: That of the hidden layers.
        penalty: On the squared weights. It keeps the fit smooth, since an optimiser goes straight to a bump.
        counts: The targets are at least 0. Use the Poisson loss, with an exponential output.
        weights: One for each observation.
        seed: For the first weights.
    """
    require_choice("activation", activation, ("relu", "tanh"))
    require_seed(seed)
    for size in np.ravel(layers).tolist():
        require_count("A layer's size", size)
    try:
        x, y = np.asarray_chkfinite(inputs, dtype=float), np.asarray_chkfinite(targets, dtype=float)
        if not 0 < len(x) == len(y):
            raise ValueError(f"they have {len(x)} and {len(y)} lines")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The inputs and targets of fit_network are unusable: {error}. "
            "Give finite numbers, a line for each observation."
        ) from None
    x, y = x.reshape(len(x), -1), y[:, 0] if y.shape[1:] == (1,) else y
    x_mean, x_scale = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    y_mean, y_scale = (0.0, y.mean(axis=0)) if counts else (y.mean(axis=0), y.std(axis=0))
    y_scale, small = np.where(y_scale > 0, y_scale, 1.0), len(x) <= MOST_ROWS_AT_ONCE
    network = MLPRegressor(
        loss="poisson" if counts else "squared_error",
        hidden_layer_sizes=layers,
        activation=activation,
        solver="lbfgs" if small else "adam",
        # Adam counts the penalty once for each batch.
        alpha=penalty if small else penalty * ADAM_ROWS / len(x),
        batch_size=ADAM_ROWS,
        learning_rate_init=3e-3,
        max_iter=300 if small else max(ADAM_STEPS * ADAM_ROWS // len(x), 3),
        tol=1e-5,
        random_state=seed,
    )
    # The matrices are too small for threads, which only wait for each other.
    # L-BFGS stalls at the kinks of a ReLU loss and warns. The held-out error is what judges a fit.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), _pools().limit(limits=1):
        network.fit((x - x_mean) / x_scale, (y - y_mean) / y_scale, sample_weight=weights)
    network.coefs_[0] /= x_scale[:, None]
    network.intercepts_[0] -= x_mean @ network.coefs_[0]
    if counts:
        network.intercepts_[-1] += np.log(y_scale)
    else:
        network.coefs_[-1] *= y_scale
        network.intercepts_[-1] = network.intercepts_[-1] * y_scale + y_mean
    return network
