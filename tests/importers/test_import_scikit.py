"""scikit-learn regressors against their own `predict`."""

import numpy as np
import pytest
from hosts import box_model, values
from sklearn import linear_model
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor

import emlopt
from emlopt.importers.sklearn.linear import LINEAR_REGRESSORS

pytestmark = pytest.mark.filterwarnings("ignore")
X = np.random.default_rng(0).uniform(-1, 1, (60, 3))
Y = np.column_stack([X @ [3, -2, 1] + np.abs(X[:, 0]) + 1, X[:, 1]])


@pytest.mark.parametrize("name", [name for name in LINEAR_REGRESSORS if hasattr(linear_model, name)])
def test_linear_regressors(name):
    regressor = getattr(linear_model, name)().fit(X, Y if "MultiTask" in name else Y[:, 0])
    m = box_model(regressor, 3)
    corner = np.sign(np.atleast_2d(regressor.coef_)[:1])
    assert emlopt.solve(m).objective == pytest.approx(regressor.predict(corner).ravel()[0])


def test_a_perceptron_with_two_outputs():
    net = MLPRegressor(hidden_layer_sizes=(8, 8), max_iter=50, random_state=0).fit(X, Y)
    m = box_model(net, 3)
    assert emlopt.solve(m).bound >= net.predict(X)[:, 0].max()
    assert values(m.net.output) == pytest.approx(net.predict([values(m.x)])[0])


class Clipped(linear_model.Ridge):
    def predict(self, X):
        return super().predict(X).clip(0)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (MLPRegressor(), "MLPRegressor is not fitted"),
        (MLPRegressor, "is the class MLPRegressor"),
        (KNeighborsRegressor().fit(X, Y), "KNeighborsRegressor"),
        (Clipped().fit(X, Y), "Clipped overrides `predict`"),
        (np.sum, "cannot import"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name(estimator, message):
    with pytest.raises(emlopt.EmloptError, match=message):
        box_model(estimator, 3)
