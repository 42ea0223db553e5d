"""Price plans, against known demand and against enumeration on the learned demand."""

import itertools
import json

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import emlopt
from emlopt.models.cli import main
from emlopt.models.pricing import Rules, generate_shop, plan_prices

COLUMNS = ["--price", "price", "--units", "units"]


def straight_sales(days=60):
    """Product k sells `100 - slope * price`, so its best price is `50 / slope`."""
    random, frames = np.random.default_rng(0), []
    for name, slope in (("a", 10), ("b", 12.5), ("c", 8)):
        price = np.append(random.uniform(2, 7.5, days - 3), [2, 7.5, 3]).round(2)
        frames.append(pd.DataFrame({"week": range(days), "item": name, "price": price, "units": 100 - slope * price}))
    return pd.concat(frames)


def planned(rules=None, sales=None, **options):
    options = {"model": "linear", "context": [], **options}
    return plan_prices(straight_sales() if sales is None else sales, "price", "units", "item", rules, **options)


def column(plan, name="price"):
    return [row[name] for row in plan.rows]


@pytest.mark.parametrize("model", ["auto", "linear", "network", "trees"])
def test_the_plan_earns_nearly_the_true_best(model):
    shop = generate_shop(4, random := np.random.default_rng(0))
    plan = plan_prices(shop.sales(300, random), "price", "units", "product", model=model)
    prices, tried = np.array(column(plan)), np.linspace(0.5, 1.5, 1001)[:, None] * shop.typical
    assert plan.result.status == "optimal" and column(plan, "product") == ["0000", "0001", "0002", "0003"]
    assert (prices * shop.demand(prices)).sum() >= 0.97 * (tried * shop.demand(tried)).max(axis=0).sum()
    assert plan.market.errors[plan.market.learned.name] < 0.7 * plan.market.errors["naive"]
    assert column(plan, "units") == pytest.approx(plan.market.units(np.arange(4), prices, prices))


@pytest.mark.parametrize(
    ("rules", "prices"),
    [
        (Rules(), [5, 4, 6.25]),
        (Rules(cost={"a": 2, "b": 1, "c": 4}), [6, 4.5, 7.5]),
        (Rules(supply=150 - 30.5), [6, 5, 7.25]),
        (Rules(product_supply={"a": 40}), [6, 4, 6.25]),
        (Rules(min_price=4.5, max_price={"c": 6}), [5, 4.5, 6]),
        (Rules(max_change=0.5), [4.5, 4, 4.5]),
        (Rules(cost=6, max_price=9, extrapolate=True), [8, 7, 9]),
        (Rules(ladder=[3.5, 4.75, 7]), [4.75, 3.5, 7]),
        (Rules(endings=[0.99]), [4.99, 3.99, 5.99]),
        (Rules(order=[["a", "b"]]), [200 / 45, 200 / 45, 6.25]),
    ],
)
def test_each_rule_gives_the_closed_form(rules, prices):
    assert column(planned(rules)) == pytest.approx(prices, abs=0.03)


@pytest.mark.parametrize("endings", [[0.99], [0.49, 0.95]])
def test_endings_over_a_range_too_wide_to_list(endings):
    sales = straight_sales().assign(price=lambda table: 100 * table.price)
    prices = np.array(column(planned(Rules(endings=endings), sales)))
    assert prices == pytest.approx([500, 400, 625], rel=0.015) and set((prices % 1).round(6)) <= set(endings)


def test_ladder_supply_and_order_together_match_enumeration():
    ladder = [2.5, 3.5, 4.5, 5.5, 6.5, 7.5]
    plan = planned(Rules(ladder=ladder, supply=120, order=[["c", "a"]]), model="network")
    options = np.array([p for p in itertools.product(ladder, repeat=3) if p[2] <= p[0]])
    units = np.array([plan.market.units(np.arange(3), p, p) for p in options])
    assert plan.result.objective == pytest.approx(
        (options * units).sum(axis=1)[units.sum(axis=1) <= 120].max(), rel=1e-4
    )


def test_cross_price_effects_raise_the_prices_of_substitutes():
    prices = np.random.default_rng(0).uniform(2, 9, (80, 2))
    units = 100 - 10 * prices + 3 * prices[:, ::-1]
    sales = {"week": np.arange(80).repeat(2), "item": ["a", "b"] * 80, "price": prices.ravel(), "units": units.ravel()}
    best = np.array(column(planned(Rules(cross=[["a", "b"]]), sales, period="week")))
    assert best @ (100 - 10 * best + 3 * best[::-1]) == pytest.approx(100**2 / 14, rel=3e-4)
    with pytest.raises(emlopt.EmloptError, match="--period"):
        planned(Rules(cross=[["a", "b"]]), pd.DataFrame(sales).drop(columns="week"))


def test_a_supply_that_no_price_can_meet_sells_out_at_the_highest_price():
    plan = planned(Rules(product_supply={"c": 10}))
    assert (plan.rows[2]["price"], plan.rows[2]["units"]) == pytest.approx((7.5, 10))
    assert "sells out" in plan.rows[2]["note"]


def test_a_users_own_constraint():
    plan = planned()
    plan.model.gap = pyo.Constraint(expr=plan.model.price["c"] - plan.model.price["a"] >= 3.5)
    assert column(plan.solve_again()) == pytest.approx([4, 4, 7.5], abs=0.03)


def test_context_is_planned_for_and_columns_that_leak_the_answer_are_left_out():
    sales = straight_sales(100)
    sales["weather"] = np.random.default_rng(1).choice(["Sun", "Rain"], len(sales))
    sales["units"] += 20 * (sales.weather == "Sun")
    sales = sales[sales["item"] == "a"].assign(
        takings=lambda t: (t.price * t.units).round(2), off=lambda t: 1 - t.price / 8
    )
    for weather, best in (("sun", 6), ("rain", 5)):
        plan = planned(sales=sales, context=None, at={"weather": weather})
        assert column(plan) == pytest.approx([best], abs=0.03)
    assert plan.market.history.context.ignored.keys() == {"takings", "off"}


def run(capsys, *arguments):
    code = main(["price", *map(str, arguments)])
    return code, *capsys.readouterr()


def test_the_command_prints_writes_and_draws_the_plan(tmp_path, capsys):
    sales = (
        straight_sales().replace({"item": {"a": "=1+1", "b": "007", "c": r"$\x$"}}).rename(columns={"item": "Item No"})
    )
    sales.loc[sales["Item No"] == "007", "price"] = 2.5
    sales.to_csv(path := tmp_path / "sales.csv", sep=";", decimal=",", index=False)
    (rules := tmp_path / "rules.csv").write_text("item no,Max price,cost\n=1+1,4.5,\n")
    common = [path, *COLUMNS, "--by", "item no", "--model", "linear", "--rules", rules, "--cost", "0"]
    code, out, err = run(capsys, *common, "--out", tmp_path / "plan.csv", "--plot", tmp_path / "plan.png")
    assert (code, err) == (0, "") and "kept, since its price never varied" in out and "naive" in out
    assert (tmp_path / "plan.csv").read_text().splitlines()[1].startswith("'=1+1,4.5,")
    assert (tmp_path / "plan.png").stat().st_size > 10_000
    rows = json.loads(run(capsys, *common, "--json")[1])["plan"]
    assert [(row["Item No"], row["price"]) for row in rows[:2]] == [("=1+1", 4.5), ("007", 2.5)]
    assert all(row["revenue"] == row["price"] * row["units"] for row in rows)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda t: t.assign(price=t.price.where(t.week % 3 > 0, -1)), [], "too many to leave out"),
        (lambda t: t.assign(units=t.units.where(t.week != 4, "ten")), [], "row 126"),
        (lambda t: t, ["--horizon", "0"], "horizon"),
        (lambda t: t, ["--stock", "shelf"], "no column 'shelf'"),
        (lambda t: t.head(5), [], "too few rows"),
        (lambda t: t.drop(columns="units"), [], "no column 'units'"),
        (lambda t: t, ["--ladder", "20,30"], "leave the product 'a' no price"),
        (lambda t: t, ["--order", "a,bb"], "Did you mean 'b'"),
        (lambda t: t, ["--supply", "-1"], "supply is -1"),
        (lambda t: t, ["--at", "week=soon"], "'soon' is not a number"),
        (lambda t: t, ["--at", "week="], "no value for the column 'week'"),
        (lambda t: pd.concat([t, t.tail(1).assign(item="Total")]), [], "row 182, column 'item': 'Total' marks"),
        (lambda t: t, ["--out", "sales.csv"], "would overwrite"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(spoil, options, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spoil(straight_sales()).to_csv("sales.csv", index=False)
    code, out, err = run(
        capsys, "sales.csv", *COLUMNS, "--by", "item", "--model", "linear", "--out", "plan.csv", *options
    )
    assert (code, out, err.count("\n")) == (1, "", 1) and message in err
    assert [path.name for path in tmp_path.iterdir()] == ["sales.csv"]


@pytest.mark.parametrize(
    ("name", "supply"), [("HAB_data_2015to2022", 60), ("HABdata_2019_2022", 2.5e6), ("kaggledata_till2018", 1.5e6)]
)
def test_the_avocado_files_with_a_supply_limit(name, supply, data_dir, capsys):
    columns = ["--price", "price", "--units", "units_sold", "--by", "region", "--supply", supply, "--json"]
    code, out, _ = run(capsys, data_dir / "avocado" / f"{name}.csv", *columns)
    answer = json.loads(out)
    assert code == 0 and answer["status"] == "optimal"
    assert sum(row["units"] for row in answer["plan"]) <= supply * (1 + 1e-6)
    assert answer["validation"][answer["model"]] < answer["validation"]["naive"]


def test_a_product_that_sells_out_below_its_highest_price_is_counted_at_its_own():
    random = np.random.default_rng(0)
    sales = generate_shop(2, random).sales(60, random)
    plan = plan_prices(sales, "price", "units", "product", Rules(product_supply={"0000": 1}), model="linear")
    plan.model.price["0000"].setub(0.8 * plan.rows[0]["price"])
    plan = plan.solve_again()
    assert "sells out" in plan.rows[0]["note"]
    assert plan.result.objective == pytest.approx(sum(row["revenue"] for row in plan.rows), rel=1e-6)
