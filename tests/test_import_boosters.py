"""LightGBM and XGBoost imports against each library's own predictions."""

import numpy as np
import pytest
from agreement import graph_predictions
from booster_models import MODELS, predict


def assert_agrees(model, table):
    tolerance = 3e-6 if "xgb" in repr(model).lower() else 1e-11
    np.testing.assert_allclose(graph_predictions(model, table), predict(model, table), tolerance, tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_the_graph_equals_the_library(name):
    model, table = MODELS[name]()
    assert_agrees(model, table[:40])
