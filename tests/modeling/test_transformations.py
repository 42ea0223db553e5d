"""A Pyomo transformation carries a Predictor along, or emlopt refuses the model by name."""

from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from hosts import random_mlp, solve_plainly
from pyomo.core.expr import replace_expressions
from pyomo.dae import ContinuousSet, DerivativeVar
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import emlopt

NET = random_mlp([3, 4, 1], seed=3)
STEPS = np.linspace(-1, 0.5, 30_001)
SCALING = pyo.TransformationFactory("core.scale_model")


def host():
    """With something for most transformations to do."""
    m = pyo.ConcreteModel()
    m.x, m.twin, m.pinned = pyo.Var(bounds=(-1, 1)), pyo.Var(bounds=(-2, 2)), pyo.Var(bounds=(0.5, 0.5))
    m.count = pyo.Var(domain=pyo.Integers, bounds=(0, 2), initialize=1)
    m.y, m.sold = pyo.Var(bounds=(-9, 9)), pyo.Var(bounds=(-9, 9))
    m.p = emlopt.Predictor(NET, [m.x, m.pinned + 0.25, m.count], m.y)
    m.same, m.sells = pyo.Constraint(expr=m.x == m.twin), pyo.Constraint(expr=m.y == m.sold)
    m.cap, m.one = pyo.Constraint(expr=m.twin <= 0.5), pyo.Constraint(expr=m.count == 1)
    m.goal = pyo.Objective(expr=m.sold + 3 * m.x, sense=pyo.maximize)
    m.scaling_factor = pyo.Suffix()
    for component, factor in ((m.x, 10), (m.y, -0.1), (m.pinned, 2), (m.same, 3)):
        m.scaling_factor[component] = factor
    return m


@cache
def best():
    return (NET.predict(np.column_stack([STEPS, 0.75 + 0 * STEPS, 1 + 0 * STEPS])) + 3 * STEPS).max()


# What becomes of `host` before and after formulate. Any other transformation must leave the optimum as it is.
# "fails" is an error of Pyomo's own, before emlopt sees the model.
EXCEPTIONS = {
    "contrib.aggregate_vars": ("carried", "refused"),
    "contrib.fourier_motzkin_elimination": ("carried", "refused"),
    "contrib.piecewise.nonlinear_to_pwl": ("fails", "carried"),
    "contrib.piecewise.univariate_nonlinear_decomposition": ("refused", "carried"),
    "contrib.strip_var_bounds": ("refused", "refused"),
    "core.add_slack_variables": ("no slack", "refused"),
    "core.kkt": ("fails", "refused"),
    "core.lp_dual": ("fails", "fails"),
    "core.nonnegative_vars": ("fails", "fails"),
    "core.radix_linearization": ("fails", "fails"),
    "core.tighten_constraints_from_vars": ("carried", "refused"),
    "gdp.bilinear": ("fails", "carried"),
    "gdp.cuttingplane": ("fails", "fails"),
}


def outcome(name, formulated, in_place):
    m = host()
    if formulated:
        emlopt.formulate(m)
    options = {"vars_to_eliminate": [m.twin]} if "fourier" in name else {}
    try:
        transformation = pyo.TransformationFactory(name)
        if in_place:
            transformation.apply_to(m, **options)
        else:
            m = transformation.create_using(m, **options)
    except Exception:
        return "fails"
    try:
        result = emlopt.solve(m, method="milp", gap=1e-7)
    except (emlopt.InputError, emlopt.UnsupportedError):
        return "refused"
    if result.objective == pytest.approx(best(), abs=1e-3):
        return "carried"
    true = m.y.value == pytest.approx(NET.predict([[m.x.value, m.pinned.value + 0.25, m.count.value]])[0])
    return "no slack" if true and result.objective == pytest.approx(0, abs=1e-9) else f"{result}"


@pytest.mark.parametrize("name", sorted(pyo.TransformationFactory))
def test_every_registered_transformation(name):
    # This one has no create_using.
    for in_place in (True,) if name == "core.kkt" else (True, False):
        outcomes = tuple(outcome(name, formulated, in_place) for formulated in (False, True))
        assert outcomes == EXCEPTIONS.get(name, ("carried", "carried"))


@pytest.mark.parametrize("rename", [False, True])
@pytest.mark.parametrize("formulated", [False, True])
def test_a_scaled_solution_is_true_of_the_original(rename, formulated):
    m = host()
    if formulated:
        emlopt.formulate(m)
    scaled = SCALING.create_using(m, rename=rename)
    assert emlopt.solve(scaled).objective == pytest.approx(best(), abs=1e-3)
    SCALING.propagate_solution(scaled, m)
    assert m.y.value == pytest.approx(NET.predict([[m.x.value, 0.75, 1]])[0])
    emlopt.formulate(scaled)
    assert solve_plainly(scaled) == pytest.approx(best(), abs=1e-3)
    assert emlopt.solve(scaled.clone()).objective == pytest.approx(best(), abs=1e-3)


def substitute(m, replacements):
    """A user's own transformation."""
    for own in list(m.component_data_objects((pyo.Constraint, pyo.Objective), active=True)):
        own.set_value(replace_expressions(own.expr, replacements))


def test_a_substitution_of_the_users_own_is_followed_or_after_formulate_refused():
    m = host()
    m.u, m.v = pyo.Var(bounds=(0, 1)), pyo.Var()
    formulated = m.clone()
    substitute(m, {id(m.x): 2 * m.u - 1, id(m.y): m.v + 4, id(m.pinned): 0.5})
    assert emlopt.solve(m).objective == pytest.approx(best(), abs=1e-3)
    assert m.v.value + 4 == pytest.approx(NET.predict([[2 * m.u.value - 1, 0.75, 1]])[0])
    emlopt.formulate(formulated)
    substitute(formulated, {id(formulated.y): formulated.y + 4})
    with pytest.raises(emlopt.UnsupportedError, match="after formulate, but not the Predictor p"):
        emlopt.solve(formulated)


def test_a_deleted_input_and_a_copied_placeholder_are_refused():
    m = host()
    m.copy = pyo.Constraint(expr=m.p.placeholder.expr)
    with pytest.raises(emlopt.UnsupportedError, match="copy is a transformation's copy of a Predictor"):
        emlopt.solve(m)
    m.del_component("x")
    with pytest.raises(emlopt.UnsupportedError, match="Predictor p uses a Var that was deleted"):
        emlopt.solve(m)


def test_slack_variables_do_not_mix_categories():
    table = pd.DataFrame({"colour": ["red", "blue"]})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"])), LinearRegression()).fit(table, [1, 9])
    m = pyo.ConcreteModel()
    m.colour = pyo.Var(["red", "blue"], domain=pyo.Binary)
    m.p = emlopt.Predictor(model, {"colour": m.colour})
    m.wish = pyo.Constraint(expr=m.p.output == 5)
    pyo.TransformationFactory("core.add_slack_variables").apply_to(m)
    assert emlopt.solve(m).objective == pytest.approx(4)


def test_a_class_is_required_anew_after_scaling():
    model = LogisticRegression().fit([[-1], [1]], ["low", "high"])
    m = pyo.ConcreteModel()
    m.x, m.scaling_factor = pyo.Var(bounds=(-1, 1)), pyo.Suffix()
    m.p, m.goal = emlopt.Predictor(model, m.x), pyo.Objective(expr=m.x)
    m.p.require_class("low")
    m.scaling_factor[m.x], m.scaling_factor[m.p.score] = 10, 3
    SCALING.apply_to(m)
    m.p.require_class("high", 0.2)
    assert model.decision_function([[emlopt.solve(m).objective]])[0] == pytest.approx(-0.2, abs=1e-5)


RATE = random_mlp([2, 3, 1], seed=2)


def rows(m):
    return [[m.level[t], m.feed[t]] for t in m.t]


def tank():
    m = pyo.ConcreteModel()
    m.t = ContinuousSet(bounds=(0, 1))
    m.level, m.feed = pyo.Var(m.t, bounds=(-9, 9)), pyo.Var(m.t, bounds=(0, 1))
    m.rate = DerivativeVar(m.level)
    m.level[0].fix(0.5)
    m.goal = pyo.Objective(expr=m.level[1])
    return m


def discretise(m, scheme="dae.finite_difference"):
    pyo.TransformationFactory(scheme).apply_to(m, nfe=2, **({"ncp": 2} if "collocation" in scheme else {}))


@pytest.mark.parametrize("scheme", ["dae.finite_difference", "dae.collocation"])
@pytest.mark.parametrize("way", ["rule", "blocks", "formulated", "cloned", "scaled"])
def test_rows_hold_at_the_points_that_discretisation_adds(scheme, way):
    m, factor = tank(), 4 if way == "scaled" else 1
    if way == "blocks":
        m.at = pyo.Block(
            m.t, rule=lambda b, t: b.add_component("p", emlopt.Predictor(RATE, [[m.level[t], m.feed[t]]], m.rate[t]))
        )
    else:
        m.p = emlopt.Predictor(RATE, rows, m.rate, within="box", data=[[-9, 0.25], [9, 0.75]])
    if way == "formulated":
        emlopt.formulate(m)
    m = m.clone() if way == "cloned" else m
    discretise(m, scheme)
    if way == "scaled":
        m.scaling_factor = pyo.Suffix()
        m.scaling_factor[m.feed] = factor
        SCALING.apply_to(m, rename=False)
    if way == "formulated":
        assert m.p.placeholder.active and m.p.component("encoding") is None
    assert emlopt.solve(m, method="milp").status == "optimal" and len(m.t) > 2
    points = np.array([[m.level[t].value, m.feed[t].value / factor] for t in m.t])
    assert [m.rate[t].value for t in m.t] == pytest.approx(RATE.predict(points), abs=1e-6)
    assert way == "blocks" or np.abs(points[:, 1] - 0.5).max() <= 0.25 + 1e-6


@pytest.mark.parametrize(
    "arguments",
    [
        lambda m: (rows(m), m.rate),
        lambda m: (rows(m)[1:], m.rate[1]),
        lambda m: (rows, None),
        lambda m: (rows, [*m.rate.values()]),
    ],
)
def test_rows_that_cannot_be_extended_are_refused(arguments):
    m = tank()
    m.p = emlopt.Predictor(RATE, *arguments(m))
    discretise(m)
    with pytest.raises(emlopt.EmloptError, match="Discretisation has added points to the ContinuousSet t"):
        emlopt.solve(m)


def test_one_row_at_the_end_needs_no_others():
    m = tank()
    m.p = emlopt.Predictor(RATE, [m.level[1], m.feed[1]])
    discretise(m)
    assert emlopt.solve(m).objective == -9
    assert m.p.output.value == pytest.approx(RATE.predict([[-9, m.feed[1].value]])[0])
