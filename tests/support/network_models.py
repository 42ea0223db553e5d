"""Tiny torch modules and ONNX models of every kind that emlopt reads, and their frameworks' own predictions."""

import copy
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx_graphs
import torch
from torch import nn

FILES = Path(__file__).parents[1] / "files"


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def seeded(inputs, make_layers):
    def build():
        torch.manual_seed(0)
        net = nn.Sequential(*make_layers()).eval()
        # The default weights are too small to reach the bends of most activations.
        for parameter in net.parameters():
            parameter.data *= 3
        return net, inputs

    return build


def dense(activation, width=3):
    """`width` is that of the activation's result."""
    return seeded(2, lambda: [nn.Linear(2, 3), copy.deepcopy(activation), nn.Linear(width, 1)])


def from_file(name, inputs):
    return lambda: (onnx.load(FILES / f"{name}.onnx"), inputs)


def converted(make_model, classes=0, by_column=False):
    """A scikit-learn model through skl2onnx. `make_model` is given the package."""

    def build():
        import sklearn
        from skl2onnx import to_onnx
        from skl2onnx.common.data_types import FloatTensorType

        x = np.random.default_rng(0).uniform(-1, 1, (120, 3)).astype("f4")
        y = x[:, 0] * x[:, 1] + x[:, 2]
        y = np.digitize(y, np.linspace(-1, 1, classes + 1)[1:-1]) if classes else y
        model = make_model(sklearn)
        model.set_params(**{key: 0 for key in model.get_params() if key.endswith("random_state")})
        columns = [(f"x{i}", FloatTensorType([None, 1])) for i in range(3)] if by_column else None
        return to_onnx(model.fit(x, y), x[:1], initial_types=columns, target_opset={"": 18, "ai.onnx.ml": 3}), 3

    return build


def scaled_tree(sk):
    scalers = sk.compose.make_column_transformer(
        (sk.preprocessing.StandardScaler(), [0, 2]),
        (sk.pipeline.make_pipeline(sk.impute.SimpleImputer(), sk.preprocessing.MinMaxScaler()), [1]),
    )
    return sk.pipeline.make_pipeline(scalers, sk.tree.DecisionTreeRegressor(max_depth=4))


def on_four(make_model, *arguments, **attributes):
    return lambda: (make_model(*arguments, **attributes), 4)


LAYERS = [nn.PReLU(3), nn.LeakyReLU(0.1), nn.ReLU6(), nn.Hardtanh(), nn.Hardsigmoid(), nn.Hardswish(), nn.Sigmoid()]
LAYERS += [nn.Tanh(), nn.Softplus(), nn.ELU(0.5), nn.SELU(), nn.CELU(2.0), nn.GELU(), nn.SiLU(), nn.Mish()]
FUNCTIONS = {
    "abs": torch.abs,
    "exp": torch.exp,
    "cube": partial(torch.pow, exponent=3),
    "maximum": lambda x: torch.maximum(x, x[:, :1] / 2),
    "minimum": lambda x: torch.minimum(x, 1 - x),
    "where": lambda x: torch.where(x > 0.25, x - 1, x / 2),
}
REDUCTIONS = {"amax": torch.amax, "amin": torch.amin, "prod": torch.prod}
CLASSIFIERS = {
    "logistic": lambda sk: sk.linear_model.LogisticRegression(),
    "forest": lambda sk: sk.ensemble.RandomForestClassifier(3, max_depth=3),
    "boosting": lambda sk: sk.ensemble.GradientBoostingClassifier(n_estimators=3, max_depth=2),
    "MLP": lambda sk: sk.neural_network.MLPClassifier((3,), tol=1, learning_rate_init=0.1),
}
MODELS = {
    **{f"torch {type(layer).__name__}": dense(layer) for layer in LAYERS},
    **{f"torch {name}": dense(Applying(function)) for name, function in FUNCTIONS.items()},
    **{f"torch {name}": dense(Applying(partial(f, dim=1, keepdim=True)), 1) for name, f in REDUCTIONS.items()},
    "torch GELU by tanh": dense(nn.GELU("tanh")),
    "torch steep Softplus": dense(nn.Softplus(beta=2)),
    "torch Softmax": seeded(2, lambda: [nn.Linear(2, 3), nn.Softmax(1)]),
    "torch LogSoftmax": seeded(2, lambda: [nn.Linear(2, 3), nn.LogSoftmax(1)]),
    "torch Conv1d": seeded(
        6,
        lambda: [
            nn.Conv1d(2, 2, 2, padding=2, dilation=2, groups=2),
            nn.ReLU(),
            nn.AvgPool1d(2),
            nn.Flatten(),
            nn.Linear(4, 1),
        ],
    ),
    "torch Conv2d": seeded(9, lambda: [nn.Conv2d(1, 2, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 1)]),
    "torch global pool": seeded(
        4,
        lambda: [
            nn.Unflatten(1, (1, 2, 2)),
            nn.Conv2d(1, 2, 2, 2, 1),
            nn.BatchNorm2d(2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(2, 1),
        ],
    ),
    "ONNX convolution": on_four(onnx_graphs.small_convolution),
    "ONNX trees that split on >": on_four(onnx_graphs.tree_regressor, "BRANCH_GT", aggregate_function="AVERAGE"),
    "ONNX trees that split on ==": on_four(onnx_graphs.tree_regressor, "BRANCH_EQ"),
    "ONNX TreeEnsemble": on_four(onnx_graphs.tree_ensemble, [6, 1, 2], [0, 1, np.nan]),
    "ONNX Binarizer": on_four(onnx_graphs.single, "Binarizer", "x", threshold=0.5, domain="ai.onnx.ml"),
    **{f"skl2onnx {name} of {n} classes": converted(make, n) for name, make in CLASSIFIERS.items() for n in (2, 3)},
    "skl2onnx scaled tree": converted(scaled_tree),
    "skl2onnx scaled tree by column": converted(scaled_tree, by_column=True),
    **{f"CatBoost {name}": from_file(f"catboost_{name}", 3) for name in ("regressor", "binary", "multiclass")},
    **{
        f"Keras {name}": from_file(f"keras_{name}", n) for name, n in (("dense", 3), ("smooth", 3), ("convolution", 16))
    },
}


def predict(model, points):
    """The framework's own outputs, flat, with one line for each point."""
    if not isinstance(model, nn.Module):
        return onnx_graphs.run(model, points)
    batch, first = torch.tensor(np.asarray(points), dtype=next(model.parameters()).dtype), model[0]
    if isinstance(first, nn.Conv1d):
        batch = batch.unflatten(1, (first.in_channels, -1))
    elif isinstance(first, nn.Conv2d):
        batch = batch.unflatten(1, (first.in_channels, round((batch.shape[1] / first.in_channels) ** 0.5), -1))
    return model(batch).detach().flatten(1).double().numpy()
