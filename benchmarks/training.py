"""Quick, repeatable training."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

Floats = NDArray[np.float64]


def train_network(inputs: Floats, targets: Floats, layers: tuple[int, ...], seed: int) -> Any:
    network = MLPRegressor(
        hidden_layer_sizes=layers, learning_rate_init=3e-3, batch_size=64, max_iter=60, random_state=seed
    )
    # On one thread the weights do not depend on the number of cores.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return network.fit(inputs, targets)
