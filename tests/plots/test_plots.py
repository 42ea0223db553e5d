"""The pictures, and what a notebook shows: each is compared with numbers that are worked out apart from it."""

import json
import math
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from hosts import SOLVERS, random_mlp
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import emlopt
from emlopt import plots

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
HOSTILE = "<b>$\\oops$"


def boxed(net, radius=1.0, sense=pyo.maximize):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(net.n_features_in_), bounds=(-radius, radius))
    m.net = emlopt.Predictor(net, m.x)
    m.goal = pyo.Objective(expr=m.net.output[0], sense=sense)
    return m


def arguments(net, points):
    for weights, bias in zip(net.coefs_[:-1], net.intercepts_[:-1], strict=True):
        yield (points := points @ weights + bias)
        points = points.clip(0)


@given(st.integers(0, 10**6), st.floats(0.01, 2))
def test_neuron_bounds_hold_and_are_exact_in_the_first_layer(seed, radius):
    net, shares = random_mlp([2, 5, 4, 1], seed), np.linspace(-1, 1, 41)
    layers = emlopt.neuron_bounds(boxed(net, radius).net)
    seen = list(arguments(net, radius * np.dstack(np.meshgrid(shares, shares)).reshape(-1, 2)))
    assert np.array(layers[0]) == pytest.approx(np.array([seen[0].min(axis=0), seen[0].max(axis=0)]))
    assert (layers[1].lower <= seen[1] + 1e-9).all() and (seen[1] <= layers[1].upper + 1e-9).all()


def test_neurons_have_the_colour_of_their_state_in_the_row_that_is_asked_for():
    net, m = random_mlp([2, 30, 1], 0), pyo.ConcreteModel()
    m.x = pyo.Var([0, 1], bounds=(-5, 5))
    m.narrow = pyo.Constraint(expr=(0, m.x[1], 0.8))
    m.net = emlopt.Predictor(net, [[m.x[0], 0.0], [m.x[1], 0.3]])
    (ends,) = arguments(net, np.array([[0, 0.3], [0.8, 0.3]]))
    expected = np.where((ends > 0).all(axis=0), plots.BLUE, np.where((ends > 0).any(axis=0), plots.ORANGE, "#cccccc"))
    (axes,) = plots.plot_neurons(m.net, row=1).axes
    dots = [own for own in axes.collections if isinstance(own, PathCollection)]
    assert [to_hex(colour) for colour in dots[1].get_facecolors()] == [colour.lower() for colour in expected]
    assert len(set(expected)) == 3


def test_a_wide_classifier_is_drawn_without_its_softmax():
    points = np.random.default_rng(0).normal(size=(60, 3))
    m = boxed(MLPClassifier(hidden_layer_sizes=(100,), max_iter=5).fit(points, points.argmax(axis=1)))
    m.net.require_class(2)
    (axes,) = plots.plot_neurons(m.net).axes
    labels = [label.get_text().split("\n")[0] for label in axes.get_xticklabels()]
    assert labels == ["3 inputs", "100 ReLUs", "3 outputs"]
    assert sum(bar.get_height() for bar in axes.patches) == pytest.approx(1)


@pytest.fixture
def shop():
    random, m = np.random.default_rng(0), pyo.ConcreteModel()
    table = pd.DataFrame({"price": random.uniform(1, 3, 90), "day": 1.0, HOSTILE: ["a", "b", HOSTILE] * 30})
    columns = make_column_transformer((OneHotEncoder(), [HOSTILE]), remainder="passthrough")
    sold = 9 - 2 * table.price + np.tile([0, 1, 2], 30)
    pipeline = make_pipeline(columns, GradientBoostingRegressor(n_estimators=20)).fit(table, sold)
    m.price, m.pick = pyo.Var(bounds=(1, 3)), pyo.Var(["b", HOSTILE], domain=pyo.Binary)
    m.sold = emlopt.Predictor(pipeline, {"price": m.price, "day": 1, HOSTILE: m.pick})
    m.goal = pyo.Objective(expr=m.price * m.sold.output, sense=pyo.maximize)
    return m, pipeline


def test_slices_are_the_models_own_predictions_through_the_solution(shop):
    m, pipeline = shop
    emlopt.solve(m)
    before, figure = m.price.value, plots.plot_slice(m.sold)
    (prices, sold), (_, by_label) = (axes.lines[0].get_data() for axes in figure.axes)
    assert (prices[0], prices[-1]) == (1, 3) and m.price.value == before
    assert sold == pytest.approx(pipeline.predict(pd.DataFrame({"price": prices, "day": 1.0, HOSTILE: HOSTILE})))
    labels = pd.DataFrame({"price": before, "day": 1.0, HOSTILE: [HOSTILE, "b"]})
    assert by_label == pytest.approx(pipeline.predict(labels))
    assert figure.axes[0].collections[0].get_offsets()[0].tolist() == pytest.approx([before, m.sold.output.value])
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert [len(plots.plot_slice(m.sold, along).axes) for along in (m.price, "price", 0, [HOSTILE, 0])] == [1, 1, 1, 2]


def test_what_cannot_be_drawn_is_refused_by_name(shop):
    m, _ = shop
    with pytest.raises(emlopt.InputError, match=r"price, an input of sold, has no value\. Solve"):
        plots.plot_slice(m.sold)
    emlopt.solve(m)
    for draw, words in (
        (lambda: plots.plot_slice(m.sold, "prize"), "Did you mean 'price'"),
        (lambda: plots.plot_slice(m.sold, row=1), "row of sold is 1"),
        (lambda: plots.plot_slice(m.sold, output=1), "output of sold is 1"),
        (lambda: plots.plot_slice(m), "Expected a Predictor"),
        (lambda: plots.plot_neurons(m.sold), "no ReLU"),
        (lambda: plots.plot_history(m), "Give a Result"),
        (lambda: plots.plot_relaxation(3, -1), "the lower first"),
        (lambda: plots.plot_relaxation(-1, 3, 2), "at least 3"),
    ):
        with pytest.raises(emlopt.EmloptError, match=words):
            draw()


@pytest.mark.parametrize(("lower", "upper", "big_m"), [(-1, 3, 10), (-4, 1, 4), (1, 2, 5)])
def test_the_relaxation_is_that_of_the_big_m_rows(lower, upper, big_m):
    for axes, (low, high) in zip(
        plots.plot_relaxation(lower, upper, big_m).axes, [(lower, upper), (-big_m, big_m)], strict=True
    ):
        for argument, drawn in axes.lines[0].get_xydata().tolist():
            active = np.linspace(0, 1, 100_001)
            assert drawn == pytest.approx(
                np.minimum(high * active, argument - low * (1 - active)).max() if low < 0 else argument, abs=1e-3
            )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("sense", [pyo.maximize, pyo.minimize])
def test_the_history_closes_in_on_the_result_from_both_sides(solver, sense):
    result = emlopt.solve(boxed(random_mlp([4, 12, 12, 1], 3), sense=sense), solver, method="milp")
    seconds, costs, bounds = np.transpose(result.history) * [[1], [int(sense)], [int(sense)]]
    assert len(seconds) > 2 and result.nodes >= 1
    for rising in (seconds, -costs, bounds):
        assert rising.tolist() == sorted(rising)
    assert result.history[-1][1:] == (result.objective, result.bound) and seconds[-1] <= result.seconds + 0.01
    assert [line.get_ydata()[-1] for line in result.plot().axes[0].lines] == [result.bound, result.objective]


def test_an_infeasible_result_has_a_picture_and_valid_json():
    m = boxed(random_mlp([2, 3, 1], 0))
    m.never = pyo.Constraint(expr=m.net.output >= 1e6)
    result = emlopt.solve(m)
    assert result.bound == -math.inf and json.loads(json.dumps(result.to_dict(), allow_nan=False))["bound"] is None
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def cells_of(html):
    parser, texts, tags = HTMLParser(), [], set()
    parser.handle_data, parser.handle_starttag = texts.append, lambda tag, _: tags.add(tag)
    parser.feed(html)
    assert tags == {"table", "caption", "b", "tr", "th", "td"} and html.count("<b>") == 1
    return dict(zip(texts[1::2], texts[2::2], strict=True))


def test_a_notebook_shows_tables_in_which_users_text_stays_text(shop):
    m, _ = shop
    result = cells_of(emlopt.solve(m)._repr_html_())
    assert result["status"].startswith("optimal") and float(result["objective"]) == pytest.approx(pyo.value(m.goal))
    predictor = cells_of(m.sold._repr_html_())
    assert predictor["layers"] == "20 trees" and predictor["encoding"] == "left to solve"
    assert predictor["inputs"] == f"price: price = {m.price.value:.6g}, day: 1, {HOSTILE}: {HOSTILE} or b"
