"""Quick, repeatable training. Trained models are kept in benchmarks/.cache, by their settings and data."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

Floats = NDArray[np.float64]
CACHE = Path(__file__).parent / ".cache"
# These are pickles, so the benchmark reads them from this folder of its own and from nowhere else.
cached = Memory(CACHE, verbose=0).cache


@cached
def train(estimator: Any, inputs: Floats, targets: Floats) -> Any:
    # On one thread the model does not depend on the number of cores.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(inputs, targets)


def train_network(inputs: Floats, targets: Floats, layers: tuple[int, ...], seed: int) -> Any:
    network = MLPRegressor(
        hidden_layer_sizes=layers, learning_rate_init=3e-3, batch_size=64, max_iter=60, random_state=seed
    )
    return train(network, inputs, targets)


@cached
def train_convolutions(images: Floats, targets: Floats, channels: tuple[int, int], width: int, seed: int) -> Any:
    """Two convolutions of stride 2 and a dense layer, for images of shape (1, 14, 14).

    The convolutions have no bias, because OMLT's layer has none.
    """
    import torch
    from torch import nn

    torch.manual_seed(seed)
    first, second = channels
    network = nn.Sequential(
        *(nn.Conv2d(1, first, 4, stride=2, bias=False), nn.ReLU()),
        *(nn.Conv2d(first, second, 2, stride=2, bias=False), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(second * 9, width), nn.ReLU()),
        nn.Linear(width, targets.shape[1]),
    )
    seen, wanted = torch.tensor(images).float(), torch.tensor(targets).float()
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    with threadpool_limits(1):
        for _ in range(25):
            for batch in torch.randperm(len(seen)).split(64):
                optimiser.zero_grad()
                nn.functional.mse_loss(network(seen[batch]), wanted[batch]).backward()
                optimiser.step()
    return network.eval()


def image_shape(inputs: int) -> tuple[int, int, int]:
    """The only torch models here take one square channel."""
    side = round(inputs**0.5)
    return 1, side, side


def predict(trained: Any, inputs: Floats) -> Floats:
    """The library's own prediction, with a flat row for each flat row of inputs."""
    if hasattr(trained, "predict"):
        return np.asarray(trained.predict(inputs), float).reshape(len(inputs), -1)
    import torch

    images = torch.tensor(inputs).float().reshape(-1, *image_shape(inputs.shape[1]))
    return trained(images).detach().double().numpy()
