"""Small random models of every framework, in the units of their inputs and outputs. Their data is generated."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, neural_network
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import emlopt
from benchmarks.random_problems.problem import Learner, Scale
from emlopt.solvers.arrays import Floats

# Each allows for the roundings along a few layers or trees. In float64, emlopt also adds up in an order of its own.
FLOAT32 = 4 * float(np.finfo(np.float32).eps)
FLOAT64 = 64 * float(np.finfo(np.float64).eps)
LABELS = ("north", "east", "south west", "centre")
CODES = (0, 1, 2, 3)
TRAINING_ROWS = 48

Layers = list[tuple[Floats, Floats]]


@dataclass(frozen=True)
class Request:
    """With `ties`, weights and targets are whole numbers, neurons repeat, and thresholds lie on the inputs' bounds."""

    random: np.random.Generator
    inputs: list[Scale]
    output: Scale
    ties: bool

    def table(self) -> tuple[Floats, Floats]:
        """Inputs, and a target between about -1 and 1."""
        shape = TRAINING_ROWS, len(self.inputs)
        shares = self.random.integers(-3, 3, shape) / 2 + 0.25 if self.ties else self.random.uniform(-1.1, 1.1, shape)
        target = np.cos(shares @ self.random.normal(0, 2.5, shape[1]) + 1) + self.random.normal(0, 0.3, shape[0])
        centres, spreads = np.array(self.inputs).T
        return centres + spreads * shares, target.round() if self.ties else target

    def in_output_units(self, target: Floats) -> Floats:
        return self.output.centre + self.output.spread * target

    def layers(self, hidden: list[int], outputs: int) -> Layers:
        layers = []
        for before, after in pairwise([len(self.inputs), *hidden, outputs]):
            block = self.random.normal(size=(before + 1, after))
            if self.ties:
                block = block.round()
                # The last neuron is dead, a copy of the first, or its opposite.
                block[:, -1] = block[:, 0] * (self.random.integers(-1, 2) if after > 1 else 1)
            else:
                block /= np.sqrt(before)
            layers.append((block[:-1], block[-1]))
        centres, spreads = np.array(self.inputs).T
        weights = layers[0][0] / spreads[:, None]
        layers[0] = weights, layers[0][1] - centres @ weights
        layers[-1] = layers[-1][0] * self.output.spread, self.in_output_units(layers[-1][1])
        return layers

    def hidden(self) -> list[int]:
        return [int(width) for width in self.random.integers(2, 7, self.random.integers(1, 4))]

    def few_trees(self) -> dict[str, Any]:
        count = int(self.random.integers(2, 6))
        return {"n_estimators": count, "max_depth": 3, "random_state": int(self.random.integers(1000))}


def _of_layers(kind: str, model: Any, predict: Callable[..., Any], layers: Layers, scales: list[Scale]) -> Learner:
    """No activation is steeper than 1, so the absolute weights bound both the slopes and the sizes of all sums."""
    slopes = np.eye(len(layers[0][0]))
    magnitude = np.zeros(len(slopes))
    for weights, biases in layers:
        slopes = slopes @ np.abs(weights)
        magnitude = magnitude @ np.abs(weights) + np.abs(biases)
    return Learner(kind, model, predict, scales, slopes.max(axis=1), FLOAT64, float(magnitude.max()) + scales[0].spread)


def _with_weights(network: Any, layers: Layers, targets: Any) -> Any:
    """One step of fitting gives it all other attributes."""
    network.set_params(hidden_layer_sizes=[len(biases) for _, biases in layers[:-1]], max_iter=1, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        network.fit(np.zeros((len(targets), len(layers[0][0]))), targets)
    network.coefs_ = [weights for weights, _ in layers]
    network.intercepts_ = [biases for _, biases in layers]
    return network


def _perceptron(activation: str, request: Request) -> Learner:
    outputs = 1 + int(request.random.random() < 0.2)
    layers = request.layers(request.hidden() if activation == "relu" else [2], outputs)
    model = _with_weights(neural_network.MLPRegressor(activation=activation), layers, np.zeros((2, outputs)))
    return _of_layers(activation, model, model.predict, layers, [request.output] * outputs)


def _linear(request: Request) -> Learner:
    inputs, target = request.table()
    model = linear_model.LinearRegression().fit(inputs, request.in_output_units(target))
    layers = [(model.coef_[:, None], np.array([model.intercept_]))]
    return _of_layers("linear", model, model.predict, layers, [request.output])


def _torch(request: Request) -> Learner:
    import torch

    layers = request.layers(request.hidden()[:2], 1)
    activations = [torch.nn.ReLU, torch.nn.ReLU, torch.nn.LeakyReLU, torch.nn.Hardtanh]
    module = torch.nn.Sequential()
    for weights, biases in layers:
        if len(module):
            module.append(activations[request.random.integers(len(activations))]())
        module.append(torch.nn.Linear(*weights.shape))
        module[-1].load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})

    def predict(inputs: Floats) -> Any:
        return module(torch.tensor(inputs, dtype=torch.float32)).detach().numpy()

    return replace(_of_layers("torch", module, predict, layers, [request.output]), precision=FLOAT32)


def _lightgbm(request: Request) -> Any:
    from lightgbm import LGBMRegressor

    small_data: dict[str, Any] = {
        "min_child_samples": 2,
        "min_data_in_bin": 1,
        "min_data_per_group": 1,
        "cat_smooth": 0,
    }
    return LGBMRegressor(learning_rate=0.6, n_jobs=1, verbose=-1, **small_data, **request.few_trees())


def _xgboost(request: Request) -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(learning_rate=0.6, n_jobs=1, enable_categorical=True, **request.few_trees())


def _boosting(request: Request) -> Any:
    return ensemble.GradientBoostingRegressor(learning_rate=0.6, **request.few_trees())


def _scaled_boosting(request: Request) -> Any:
    scaler = StandardScaler() if request.random.random() < 0.5 else MinMaxScaler()
    return Pipeline([("scale", scaler), ("trees", _boosting(request))])


def _histogram_boosting(_: Request) -> Any:
    return ensemble.HistGradientBoostingRegressor(learning_rate=0.6, max_iter=4, max_depth=3, min_samples_leaf=2)


def _of_trees(kind: str, model: Any, request: Request) -> Learner:
    precision = FLOAT32 if "xgboost" in kind else FLOAT64
    magnitude = request.output.reach + request.output.spread
    flat = np.zeros(len(request.inputs))
    return Learner(kind, model, model.predict, [request.output], flat, precision, magnitude, jumps=True)


def _trees(kind: str, make: Callable[[Request], Any], request: Request) -> Learner:
    inputs, target = request.table()
    return _of_trees(kind, make(request).fit(inputs, request.in_output_units(target)), request)


def _classifier(kind: str, request: Request) -> Learner:
    classes = int(request.random.choice([2, 2, 3]))
    scales = [Scale(0.5, 0.5)] * classes
    request = replace(request, output=Scale(0.0, 1.0))
    if kind == "network classifier":
        layers = request.layers(request.hidden()[:1], classes if classes > 2 else 1)
        model = _with_weights(neural_network.MLPClassifier(), layers, np.arange(classes))
        return replace(_of_layers(kind, model, model.predict_proba, layers, scales), classifier=True)
    inputs, target = request.table()
    ranks = target.argsort().argsort()
    model = ensemble.RandomForestClassifier(**request.few_trees()).fit(inputs, ranks * classes // len(ranks))
    return replace(_of_trees(kind, model, request), predict=model.predict_proba, output_scales=scales, classifier=True)


def _ensemble(request: Request) -> Learner:
    kinds = request.random.choice(["relu", "linear", "tree", "lightgbm"], request.random.integers(2, 5))
    members = [NUMERIC[str(kind)](request) for kind in kinds]
    members = [member if len(member.output_scales) == 1 else _linear(request) for member in members]
    combinations: list[tuple[str | float, Callable[..., Any]]] = [
        ("mean", np.mean),
        ("min", np.min),
        ("max", np.max),
        ("median", np.median),
        (0.3, partial(np.quantile, q=0.3)),
    ]
    name, combine = combinations[request.random.integers(len(combinations))]
    return Learner(
        "ensemble",
        emlopt.Ensemble([member.model for member in members], name),
        lambda inputs: combine([member.predict(inputs) for member in members], axis=0),
        [request.output],
        np.max([member.slopes for member in members], axis=0),
        FLOAT64,
        sum(member.magnitude for member in members),
        jumps=any(member.jumps for member in members),
    )


def _one_hot_network(request: Request, table: pd.DataFrame) -> Learner:
    *numeric, category = table.columns
    encoder = ColumnTransformer(
        [("numbers", "passthrough", numeric), ("labels", OneHotEncoder(sparse_output=False), [category])]
    ).fit(table)
    network = _perceptron("relu", replace(request, inputs=request.inputs + [Scale(0.0, 1.0)] * len(LABELS)))
    model = Pipeline([("encode", encoder), ("network", network.model)])
    magnitude = network.magnitude + network.slopes[len(numeric) :].max()
    return replace(network, model=model, slopes=network.slopes[: len(numeric)], magnitude=magnitude)


def _categorical(
    kind: str, make: Callable[[Request], Any] | None, labels: tuple[Any, ...], request: Request
) -> Learner:
    """A model of a pandas table that has one more column, of these labels. With no `make` it is a network."""
    names = (*(f"x{column}" for column in range(len(request.inputs))), "region")

    def as_table(inputs: Floats) -> pd.DataFrame:
        table = pd.DataFrame(inputs[:, :-1], columns=list(names[:-1]))
        table[names[-1]] = pd.Categorical.from_codes(inputs[:, -1].round().astype(int), pd.Index(labels))
        return table

    numbers, target = request.table()
    positions = np.arange(len(numbers)) % len(labels)
    table = as_table(np.column_stack([numbers, positions]))
    if make is None:
        learner = _one_hot_network(request, table)
    else:
        target = target + request.random.integers(-1, 2, len(labels))[positions]
        learner = _of_trees(kind, make(request).fit(table, request.in_output_units(target)), request)
    return replace(
        learner,
        kind=kind,
        predict=lambda inputs: learner.model.predict(as_table(inputs)),
        slopes=np.append(learner.slopes, 0.0),
        labels=labels,
        column_names=names,
    )


_TREES: dict[str, Callable[[Request], Any]] = {
    "tree": lambda _: DecisionTreeRegressor(max_depth=4, random_state=0),
    "extra trees": lambda request: ensemble.ExtraTreesRegressor(**request.few_trees()),
    "gradient boosting": _boosting,
    "scaled boosting": _scaled_boosting,
    "histogram boosting": _histogram_boosting,
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
}
NUMERIC: dict[str, Callable[[Request], Learner]] = {
    "relu": partial(_perceptron, "relu"),
    "tanh": partial(_perceptron, "tanh"),
    "linear": _linear,
    "torch": _torch,
    "ensemble": _ensemble,
    **{kind: partial(_trees, kind, make) for kind, make in _TREES.items()},
    **{kind: partial(_classifier, kind) for kind in ("network classifier", "forest classifier")},
}
_CATEGORICAL = [
    ("pipeline with text", None, LABELS),
    ("pipeline with codes", None, CODES),
    ("lightgbm with text", _lightgbm, LABELS),
    ("lightgbm with codes", _lightgbm, CODES),
    ("xgboost with text", _xgboost, LABELS),
]
LEARNERS = NUMERIC | {line[0]: partial(_categorical, *line) for line in _CATEGORICAL}
