"""Sales as shops save them give the plan of the clean table, and what a manager asks of a plan holds."""

import json

import numpy as np
import pandas as pd
import pytest

import emlopt
from emlopt.models.cli import main
from emlopt.models.pricing import Rules, plan_prices
from emlopt.models.tables import Dialect


def weekly(weeks=100, seed=0, name="tea"):
    """Demand is `300 - 25 * price`, so the best price is 6."""
    random = np.random.default_rng(seed)
    price = np.append(random.uniform(4, 9, weeks - 1), 8.5).round(2)
    dates = pd.date_range("2023-01-02", periods=weeks, freq="7D")
    return pd.DataFrame({"date": dates, "item": name, "price": price, "units": random.poisson(300 - 25 * price)})


def planned(sales, rules=None, **options):
    return plan_prices(sales, "price", "units", "item", rules, **options)


@pytest.fixture(scope="module")
def clean():
    return planned(weekly())


def test_the_plan_says_its_date_and_has_round_prices_and_totals_that_add_up(clean):
    [row], answer = clean.rows, clean.to_dict()
    assert row["price"] == round(row["price"], 2) == pytest.approx(6, abs=0.3) and row["plan_date"] == "2024-12-02"
    assert answer["gain"]["estimate"] == pytest.approx(row["revenue"] - row["current_revenue"])
    assert answer["gain"]["low"] < 6 * 150 - 8.5 * 87.5 < answer["gain"]["high"]
    assert row["elasticity_low"] < row["elasticity"] < row["elasticity_high"] < 0


SPELLINGS = {
    "newest first": lambda t: t[::-1],
    "digits for dates": lambda t: t[::-1].assign(date=t.date.dt.strftime("%Y%m%d")),
    "ISO weeks": lambda t: t.assign(date=t.date.dt.strftime("%G-W%V")),
    "a year and a week": lambda t: t.assign(**t.date.dt.isocalendar()[["year", "week"]])[::-1].drop(columns="date"),
    "a constant date": lambda t: t[::-1].assign(launch="2020-05-01")[["launch", *t.columns]],
    "row numbers": lambda t: t.assign(line=range(1001, 1101)),
    "orders": lambda t: t.assign(n=np.random.default_rng(1).binomial(t.units, 0.9)),
    "a running total": lambda t: t.assign(so_far=t.units.cumsum()),
    "a row for each sale": lambda t: t.loc[t.index.repeat(t.units)].assign(units=1),
    "a row twice": lambda t: pd.concat([t, t[5:6]]),
    "two exports that overlap": lambda t: pd.concat([t[:70], t[40:]]),
    "a total on top": lambda t: pd.concat([pd.DataFrame({"item": ["Yhteensä"], "units": t.units.sum()}), t]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_another_spelling_gives_the_same_plan(name, clean, tmp_path):
    SPELLINGS[name](weekly()).to_csv(path := tmp_path / "sales.csv", index=False)
    assert planned(path).rows == [pytest.approx(clean.rows[0])]


@pytest.mark.parametrize(
    ("price", "units", "cause"),
    [(650, 140, "a stray price"), (6.5, -3, "a return"), (None, 0, "no price"), (6.5, 99999, "stray units")],
)
def test_a_row_of_no_use_is_left_out_and_named(price, units, cause, tmp_path):
    sales = weekly()
    sales.loc[10, ["price", "units"]] = price, units
    sales.to_csv(path := tmp_path / "sales.csv", index=False)
    plan = planned(path)
    assert plan.to_dict()["rows_left_out"] == {cause: [12]} and f"{cause}: 12" in str(plan)
    assert plan.rows == [pytest.approx(planned(sales.drop(10)).rows[0])]


@pytest.mark.parametrize("told", ["stock", "left", "stockout", "ceiling"])
def test_sales_that_the_stock_cut_short_do_not_pass_for_low_demand(told):
    sales = weekly(300)
    stock = 140 if told == "ceiling" else np.random.default_rng(1).integers(110, 170, 300)
    sold = np.minimum(sales.units, stock)
    shelf = {"stock": stock, "left": stock - sold, "stockout": np.where(sold == stock, "yes", "no"), "ceiling": 0}[told]
    options = {} if told == "ceiling" else {"stockout" if told == "stockout" else "stock": "shelf"}
    plan = planned(sales.assign(units=sold, shelf=shelf), **options)
    assert plan.to_dict()["sold_out_rows"] == (sold == stock).sum()
    assert plan.market.units(np.zeros(1, int), np.array([5.0]), np.array([5.0])) == pytest.approx(175, rel=0.06)


def test_a_low_price_that_came_only_with_a_promotion_is_not_planned_without_one():
    random = np.random.default_rng(0)
    promoted = np.arange(120) % 4 == 0
    price = (np.where(promoted, 6, 10) * random.uniform(0.9, 1.1, 120)).round(2)
    units = random.poisson(2e4 * price**-2 * (1 + promoted))
    sales = weekly(120).assign(price=price, units=units, promo=np.where(promoted, "yes", "no"))
    [row] = planned(sales).rows
    assert 9 <= row["price"] < 9.2 and "promo = no" in row["note"] and row["test_price"] < row["price"]
    assert planned(sales, at={"promo": "yes"}).rows[0]["price"] < 6.6


def test_one_stray_row_does_not_widen_the_range():
    sales = weekly().assign(price=lambda t: (8 + t.price / 4).round(2).where(t.index != 7, 5))
    [row] = planned(sales.assign(units=np.random.default_rng(0).poisson(300 - 25 * sales.price))).rows
    assert 9 <= row["price"] < 9.2 and "well-tried" in row["note"]


def test_a_price_stays_while_a_gain_is_unlikely():
    sales = weekly(12).assign(price=[6, 6.1, 5.9] * 4, units=[150, 110, 170, 120, 160, 130] * 2)
    plan = planned(sales)
    assert plan.rows[0]["price"] == 5.9 and plan.rows[0]["note"].startswith("kept") and plan.rows[0]["test_price"]
    assert (plan.gain.estimate, plan.gain.chance) == (0, None)


def test_a_horizon_shares_the_supply_and_keeps_it_for_the_busy_days():
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=210)
    price = random.uniform(4, 10, 210).round(2)
    units = random.poisson(np.where(days.day_of_week >= 5, 2, 1) * (300 - 25 * price))
    plan = planned(weekly(210).assign(date=days, price=price, units=units), Rules(supply=900), horizon=7)
    rows = pd.DataFrame(plan.rows)
    assert rows.plan_date.tolist() == pd.date_range("2024-07-29", periods=7).strftime("%Y-%m-%d").tolist()
    assert 890 < rows.units.sum() <= 900 * (1 + 1e-6) and rows.price.tolist() == pytest.approx([8] * 7, abs=0.25)
    assert rows.units[5:].mean() == pytest.approx(2 * rows.units[:5].mean(), rel=0.1)


def test_zeros_before_a_launch_are_no_lack_of_demand():
    sales = weekly().assign(units=lambda t: t.units * (t.index >= 60))
    [row] = planned(sales).rows
    assert row["units"] == pytest.approx(300 - 25 * row["price"], rel=0.08)


def test_a_product_that_is_no_longer_sold_takes_none_of_the_supply():
    old, new = planned(pd.concat([weekly(50, 1, "old"), weekly()]), Rules(supply=120)).rows
    assert (old["units"], old["price"]) == (0, 8.5) and "no longer sold" in old["note"]
    assert new["units"] == pytest.approx(120, abs=0.5)


def test_the_gain_under_a_supply_that_runs_out_is_the_difference_of_the_totals():
    answer = planned(pd.concat([weekly(), weekly(100, 1, "jam")]), Rules({"tea": 1, "jam": 4}, 90)).to_dict()
    assert answer["gain"]["estimate"] == pytest.approx(
        answer["totals"]["margin"] - answer["totals"]["current_margin"], 1e-4
    )


def test_stores_with_numbers_for_names_each_have_their_own_level():
    stores = [
        weekly(seed=k).assign(store=k, units=lambda t, size=size: size * t.units) for k, size in enumerate((1, 5, 2))
    ]
    [row] = planned(pd.concat(stores), at={"store": 1}).rows
    assert row["units"] == pytest.approx(5 * (300 - 25 * row["price"]), rel=0.08)


def test_prices_in_fifties_stay_in_fifties():
    assert planned(weekly().assign(price=lambda t: 50 * (20 * t.price).round())).rows[0]["price"] % 50 == 0


def test_a_cost_typed_in_cents_and_a_mapping_to_no_column_are_refused():
    with pytest.raises(emlopt.InputError, match="far from the product's other values"):
        planned(weekly().assign(cost=[2.99] * 99 + [299]), cost_column="cost")
    with pytest.raises(emlopt.InputError, match="no column 'Typo'"):
        planned(weekly(), dialect=Dialect(columns={"cost": "Typo"}))


def test_the_command_filters_rows_and_maps_columns(clean, tmp_path, capsys):
    sales = pd.concat([weekly().assign(shop="north"), weekly(seed=1).assign(shop="south")])
    sales.rename(columns={"price": "Preis"}).to_csv(path := tmp_path / "sales.csv", index=False)
    options = "--price price --units units --by item --where shop=north --column price=Preis --json"
    assert main(["price", str(path), *options.split()]) == 0
    assert json.loads(capsys.readouterr().out)["plan"] == [pytest.approx(clean.rows[0])]
