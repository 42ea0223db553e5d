"""Writes the ONNX files in this folder from models fitted to generated data, each by its library's own exporter.

Needs catboost and keras, which the tests do not: KERAS_BACKEND=torch python tests/files/generate.py
"""

from pathlib import Path

import catboost
import keras
import numpy as np
import onnx
from keras import layers

FOLDER = Path(__file__).parent


def write_catboost():
    x = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    y = x[:, 0] * x[:, 1] + x[:, 2]
    settings = {"iterations": 5, "depth": 3, "verbose": False, "allow_writing_files": False, "thread_count": 1}
    models = {
        "regressor": catboost.CatBoostRegressor(**settings).fit(x, y + 3),
        "binary": catboost.CatBoostClassifier(**settings).fit(x, (y > 0).astype(int)),
        "multiclass": catboost.CatBoostClassifier(**settings).fit(
            x, np.array(["a", "b", "c"])[np.digitize(y, [-0.4, 0.4])]
        ),
    }
    for name, model in models.items():
        model.save_model(str(FOLDER / f"catboost_{name}.onnx"), format="onnx")


def write_keras():
    keras.utils.set_random_seed(0)
    approximate_gelu = layers.Activation(lambda x: keras.activations.gelu(x, approximate=True))
    stacks = {
        "dense": [keras.Input((3,)), layers.Dense(4, "relu"), layers.BatchNormalization(), layers.Dense(3, "softmax")],
        "smooth": [
            keras.Input((3,)),
            layers.Dense(2, "gelu"),
            layers.Dense(2, "silu"),
            approximate_gelu,
            layers.Dense(1, "softplus"),
        ],
        "convolution": [
            keras.Input((4, 4, 1)),
            layers.Conv2D(2, 2, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(1),
        ],
    }
    for name, stack in stacks.items():
        model, path = keras.Sequential(stack), FOLDER / f"keras_{name}.onnx"
        model(np.zeros((1, *stack[0].shape[1:])))
        model.export(str(path), format="onnx", verbose=False)
        # The exporter notes each operator's source lines, with their paths.
        exported = onnx.load(path)
        graph = exported.graph
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            del part.metadata_props[:]
            part.ClearField("doc_string")
        path.with_suffix(".onnx.data").unlink(missing_ok=True)
        onnx.save(exported, path)


if __name__ == "__main__":
    write_catboost()
    write_keras()
