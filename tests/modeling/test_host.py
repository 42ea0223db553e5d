"""Reading the host: deep and shared expressions, domains, names as indices, and Vars of other models."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import emlopt
from emlopt.modeling.expressions import Terms, evaluate
from emlopt.modeling.reader.host import clear_imported_suffixes

LINE = LinearRegression().fit([[0], [1]], [1, 3])
TABLE = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, 3)), columns=["heat", "air flow", "age"])
NAMED = LinearRegression().fit(TABLE, TABLE @ [1, 10, 100])
POINT = {"age": 3.0, "heat": 1.0, "air flow": 2.0}


def test_a_chain_of_ten_thousand_expressions():
    m, steps = pyo.ConcreteModel(), range(10_000)
    m.u = pyo.Var(range(4), bounds=(0, 1))
    m.level = pyo.Expression(steps, rule=lambda m, t: m.u[t % 4] + (0.99 * m.level[t - 1] if t else 0))
    m.p = emlopt.Predictor(LINE, m.level[9_999])
    m.goal = pyo.Objective(expr=m.p.output + m.level[9_999], sense=pyo.maximize)
    assert emlopt.solve(m).objective == pytest.approx(301)
    assert evaluate(m.goal) == pytest.approx(301)


def test_shared_parts_are_read_once():
    m = pyo.ConcreteModel()
    m.x, m.k = pyo.Var(bounds=(0, 2)), pyo.Param(initialize=1.5, mutable=True)
    mean, limit = m.x + 0.0, m.k
    for _ in range(200):
        mean, limit = (mean + m.k) / 2 + (mean - m.k) / 2, limit / 2 + limit / 2
    m.p, m.cap = emlopt.Predictor(LINE, mean, data=[[0], [1]]), pyo.Constraint(expr=mean <= limit)
    m.goal = pyo.Objective(expr=m.p.output + mean * mean, sense=pyo.maximize)
    result = emlopt.solve(m)
    assert (result.objective, result.outside_data) == (pytest.approx(6.25), ("p",))
    m.cubic = pyo.Constraint(expr=mean * mean * mean <= 1)
    with pytest.raises(emlopt.UnsupportedError, match="cubic has the nonlinear term"):
        emlopt.solve(m)


def test_terms_and_values_agree_with_pyomo():
    m = pyo.ConcreteModel()
    m.x, m.y, m.held = pyo.Var(initialize=0.7), pyo.Var(initialize=-1.3), pyo.Var(initialize=2.5)
    m.k, m.zero = pyo.Param(initialize=3, mutable=True), pyo.Param(initialize=0, mutable=True)
    m.held.fix()
    m.e, m.unset = pyo.Expression(expr=m.k * m.x - m.y + 1), pyo.Var()
    for expression in (
        (m.e + 2) * (m.y - m.held) / m.k - m.e,
        -((m.x + m.y + 1) ** 2) + m.x**m.zero + m.y ** (m.k - 2),
        pyo.exp(m.held) * m.x * m.held * m.y + abs(m.held - 9) + m.zero * pyo.sin(m.x),
        (m.x - m.x + 2) * m.y * m.x + m.y / (m.zero * m.x + 4),
        pyo.Expr_if(m.k >= 1, m.e * m.e, pyo.sin(m.x)),
    ):
        terms = Terms(expression)
        at = {key: variable.value for key, variable in terms.variables.items()}
        total = terms.constant + sum(factor * at[key] for key, factor in terms.linear.items())
        total += sum(factor * at[left] * at[right] for (left, right), factor in terms.quadratic.items())
        assert total == pytest.approx(pyo.value(expression)) == evaluate(expression)
    assert evaluate(m.x + m.unset - m.unset + m.zero * m.unset) == 0.7
    with pytest.raises(ValueError, match="unset has no value"):
        evaluate(m.x + m.unset)


@pytest.mark.parametrize("domain", [lambda: pyo.RangeSet(1, 0), lambda: pyo.Set(initialize=[])])
def test_an_empty_domain_is_infeasible(domain):
    m = pyo.ConcreteModel()
    m.allowed = domain()
    m.x = pyo.Var(domain=m.allowed)
    m.p = emlopt.Predictor(LINE, m.x)
    assert emlopt.solve(m).status == "infeasible"


def test_only_imported_suffixes_are_cleared():
    m = pyo.ConcreteModel()
    m.x, m.part = pyo.Var(), pyo.Block()
    m.part.rc, m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT), pyo.Suffix(direction=pyo.Suffix.IMPORT_EXPORT)
    m.priority = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.part.rc[m.x] = m.dual[m.x] = m.priority[m.x] = 1
    clear_imported_suffixes(m)
    assert (len(m.part.rc), len(m.dual), len(m.priority)) == (0, 0, 1)


@pytest.mark.parametrize(
    "inputs",
    [
        lambda m: m.x,
        lambda m: m.unordered,
        lambda m: m.given,
        lambda m: m.named,
        lambda m: m.wide[1, :],
        lambda m: [pd.Series(POINT).drop("heat"), 1.0],
        lambda m: [[m.x], [m.wide[0, :]], pd.Series(POINT)],
    ],
)
def test_indices_that_are_column_names_are_matched(inputs):
    m = pyo.ConcreteModel()
    m.x, m.unordered = (pyo.Var(index, bounds=lambda _, c: (POINT[c],) * 2) for index in (list(POINT), set(POINT)))
    m.wide = pyo.Var([0, 1], list(POINT), bounds=lambda _, row, c: (POINT[c],) * 2)
    m.given, m.named = pyo.Param(list(POINT), initialize=POINT), pyo.Expression(list(POINT), rule=lambda m, c: m.x[c])
    m.p = emlopt.Predictor(NAMED, inputs(m))
    emlopt.solve(m)
    assert [output.value for output in m.p.output.values()] == pytest.approx([321] * len(m.p.output))


def test_indices_that_are_column_names_only_in_part_are_refused():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(["age", "warmth", "air flow"])
    with pytest.raises(emlopt.InputError, match="only in part the column names"):
        emlopt.Predictor(NAMED, m.x)


def test_outputs_are_matched_by_class_and_by_row_label():
    model = LogisticRegression().fit(TABLE, np.where(TABLE.heat > 1.5, "hot", "cold"))
    rows = TABLE[:2].set_axis(["north", "south"])
    m = pyo.ConcreteModel()
    m.one, m.both = pyo.Var(["hot", "cold"]), pyo.Var(["hot", "cold"], ["south", "north"])
    m.p, m.q = emlopt.Predictor(model, rows.iloc[0], m.one), emlopt.Predictor(model, rows, m.both)
    emlopt.solve(m)
    hot = model.predict_proba(rows)[:, 1]
    assert [m.one["hot"].value, m.both["hot", "north"].value, m.both["hot", "south"].value] == pytest.approx(
        hot[[0, 0, 1]]
    )


@pytest.mark.parametrize("within", ["box", "hull", "clusters", None])
def test_a_column_that_the_model_does_not_read_is_limited(within):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(1.5, 100))
    stump = DecisionTreeRegressor(max_depth=1).fit(TABLE, TABLE.heat)
    m.p, m.goal = emlopt.Predictor(stump, m.x, within=within, data=TABLE), pyo.Objective(expr=-m.x[2])
    m.x[0].setub(1.99)
    m.x[1].setub(1.99)
    result = emlopt.solve(m)
    if within is None:
        assert result.outside_data == ("p",)
    else:
        assert (
            TABLE.age[(TABLE.heat > 1.5) & (TABLE["air flow"] > 1.5)].max() - 1e-6
            <= m.x[2].value
            <= TABLE.age.max() + 1e-6
        )


def test_a_constant_that_a_pipeline_drops_selects_no_slice_of_the_hull():
    model = make_pipeline(make_column_transformer(("passthrough", ["heat"])), LinearRegression()).fit(TABLE, TABLE.heat)
    m = pyo.ConcreteModel()
    m.x = pyo.Var()
    m.p = emlopt.Predictor(model, {"heat": m.x, "air flow": 0, "age": "any"}, within=TABLE)
    m.goal = pyo.Objective(expr=m.p.output)
    assert emlopt.solve(m).objective == pytest.approx(TABLE.heat.min())


def borrowing():
    """A block that uses a Var of the model around it, and a Var, a Param and an Expression of another model."""
    other, m = pyo.ConcreteModel(), pyo.ConcreteModel()
    other.z, other.cap = pyo.Var([0], bounds=(0, 2), initialize=0), pyo.Param(initialize=3, mutable=True)
    m.w, m.b = pyo.Var(bounds=(0, 9), initialize=0), pyo.Block()
    m.b.x = pyo.Var(initialize=0)
    other.room = pyo.Expression(expr=other.z[0] - m.b.x)
    m.b.p = emlopt.Predictor(LINE, m.w, m.b.x)
    m.b.fits, m.b.capped = pyo.Constraint(expr=other.room >= 0), pyo.Constraint(expr=m.b.x <= other.cap)
    m.b.goal, m.b.effort = pyo.Objective(expr=m.b.x, sense=pyo.maximize), pyo.Objective(expr=other.z[0])
    m.b.effort.deactivate()
    return other, m


def test_solve_many_loads_the_vars_outside_the_block():
    other, m = borrowing()
    (solved,) = emlopt.solve_many([m.b], workers=2)
    assert (m.b.x.value, m.w.value, other.z[0].value) == pytest.approx((2, 0.5, 2))
    assert [solved.values[name] for name in ("b.x", "w", "z[0]")] == pytest.approx([2, 0.5, 2])


def test_pareto_leaves_the_vars_outside_the_block_until_a_point_is_loaded():
    other, m = borrowing()
    front = emlopt.pareto(m.b, m.b.goal, m.b.effort, points=3)
    assert (m.b.x.value, m.w.value, other.z[0].value) == (0, 0, 0)
    front.points[1].load()
    assert (m.b.x.value, m.w.value, other.z[0].value) == pytest.approx((1.5, 0.25, 1.5), abs=1e-5)
