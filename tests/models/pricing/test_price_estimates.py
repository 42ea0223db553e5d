"""The estimates behind a price plan, against dense linear algebra, integration, a plain regression and the truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.stats import gamma

from benchmarks import shops
from emlopt.models.pricing import plan_prices
from emlopt.models.pricing.estimation.curves import curve_basis, usual_shape
from emlopt.models.pricing.estimation.noise import Noise
from emlopt.models.pricing.estimation.observations import Observations
from emlopt.models.pricing.estimation.panel import PERIODS, Panel, Term
from emlopt.models.pricing.estimation.regression import fit_linear


def prices_of(plan):
    return np.array([row["price"] for row in plan.rows])


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(2, 6))
def test_the_posterior_of_a_panel_is_that_of_the_dense_equations(seed, products, periods):
    random = np.random.default_rng(seed)
    product = np.sort(np.append(np.arange(products), random.integers(products, size=20)))
    period, count = random.integers(periods, size=len(product)), len(product)
    own, shared, time = random.normal(size=(count, 2)), random.normal(size=(count, 3)), random.normal(size=(periods, 2))
    terms = {"own": Term("own", own, 1), "shared": Term("shared", shared, 1), "time": Term("time", time, 1)}
    terms[PERIODS] = Term("periods", np.empty((0, 1)), 1)
    variances = dict(zip(terms, random.uniform(0.1, 2, 4), strict=True))
    response, weight = random.normal(size=count), random.uniform(0.5, 3, count)
    found = Panel(product, period, products, periods, terms).posterior(
        response, weight, variances, ("own",), 4000, random
    )

    by_product = (np.eye(products)[product][:, :, None] * own[:, None]).reshape(count, -1)
    blocks = [by_product, shared, time[period], np.eye(periods)[period]]
    design, prior = np.hstack(blocks), np.repeat(list(variances.values()), [block.shape[1] for block in blocks])
    covariance = np.linalg.inv(design.T * weight @ design + np.diag(1 / prior))
    assert found.fitted == pytest.approx(design @ covariance @ design.T @ (weight * response), abs=1e-8)
    assert sum(found.spent.values()) == pytest.approx((1 - covariance.diagonal() / prior).sum())
    assert found.draws["own"].var(axis=-1).ravel() == pytest.approx(covariance.diagonal()[: 2 * products], rel=0.2)


@pytest.mark.parametrize("sold", [0.31, 1.01, 1.77])
def test_the_demand_behind_a_sold_out_row_is_the_mean_of_the_tail(sold):
    one, nothing = np.ones(1), np.empty((1, 0))
    rows = Observations(np.zeros(1, int), np.zeros(1, int), one, nothing, nothing, sold * one, one > 0, one, 1, None)
    wanted, unknown = Noise(0.05 * one, 2).uncensored(rows, 1.2 * one)
    mean, square = (gamma(20, scale=0.06).expect(lambda x, k=k: x**k, lb=sold, conditional=True) for k in (1, 2))
    assert (wanted[0], unknown[0]) == pytest.approx((mean, square - mean**2), rel=1e-5)


@pytest.mark.parametrize(
    ("bend", "truth"), [(-1, lambda x: 1 - x), (0, lambda x: np.exp(-x)), (1, lambda x: 1 / (1 + x))]
)
def test_the_usual_shape_completes_the_textbook_curves(bend, truth):
    prices = np.linspace(-0.3, 0.3, 21)
    shape = usual_shape(np.array([-1.0]), np.array([bend]), prices[None])[0]
    assert np.exp(curve_basis(prices) @ [-1, bend, *shape]) == pytest.approx(truth(prices), rel=4e-3)


@pytest.mark.parametrize(("shared", "lowest", "highest"), [(0.0, 0, 4), (0.5, 20, 20)])
def test_period_effects_count_only_if_the_prices_have_them(shared, lowest, highest):
    product, period = np.indices((6, 150)).reshape(2, -1)
    terms = {"level": Term("own", np.ones((900, 1)), 2, None), PERIODS: Term("periods", np.empty((0, 1)), 0.05)}
    found = 0
    for random in map(np.random.default_rng, range(20)):
        prices = 0.15 * (random.normal(size=900) + shared * random.normal(size=150)[period])
        found += fit_linear(Panel(product, period, 6, 150, terms), prices, random).signal[PERIODS] > 0
    assert lowest <= found <= highest


@pytest.mark.parametrize("name", shops.DESIGNS)
def test_plans_for_generated_shops_are_nearly_the_best_and_know_their_gain(name):
    shares, misses = [], 0
    for seed in range(10):
        shop = shops.generate(shops.DESIGNS[name], seed)
        plan = plan_prices(shop.table(), "price", "units", "product", shop.rules)
        gain = shop.revenue(prices_of(plan)) / shop.revenue(shop.prices[-1]) - 1
        shares.append(shop.revenue(prices_of(plan)) / shop.best_revenue())
        misses += not plan.gain.share_low <= gain <= plan.gain.share_high
        assert gain >= 0
    assert np.mean(shares) > 0.96 and misses <= 2


@pytest.mark.parametrize("model", ["auto", "linear", "network", "trees"])
def test_demand_never_rises_with_its_price_even_where_the_sales_did(model):
    shop = shops.generate(replace(shops.DESIGNS["cross effects"], weeks=60), 0)
    units = np.column_stack([shop.units[:, :2], 100 * np.sin(9 * shop.prices[:, 2]) + 120, 30 * shop.prices[:, 3]])
    plan = plan_prices(replace(shop, units=units).table(), "price", "units", "product", shop.rules, model=model)
    for product, typical in enumerate(shop.curves.typical):
        demand = plan.market.units(np.full(400, product), typical * np.linspace(0.2, 3, 400), prices_of(plan))
        assert np.diff(demand).max() <= 1e-9 * demand.max()
    assert "no clear response" in plan.rows[3]["note"] and plan.rows[3]["price"] == shop.prices[-1, 3]


def test_a_context_that_prices_followed_in_a_curved_way_is_taken_out():
    random = np.random.default_rng(0)
    warmth = random.uniform(-2, 2, 600)
    busy = 0.3 * np.cos(2 * warmth)
    price = 10 * np.exp(0.5 * busy + random.normal(0, 0.08, 600))
    sales = {"warmth": warmth, "price": price, "units": random.poisson(500 * np.exp(busy) * (price / 10) ** -1.5)}
    assert np.polyfit(np.log(price), np.log(sales["units"]), 1)[0] > -0.6
    assert plan_prices(sales, "price", "units").rows[0]["elasticity"] == pytest.approx(-1.5, abs=0.15)


def own_shop(price, level, elasticity=-2):
    """Arrays of (weeks, products), with a constant elasticity around a price of 5."""
    random, (weeks, count) = np.random.default_rng(9), price.shape
    units = random.poisson(2000 * np.exp(level + random.normal(0, 0.05, price.shape)) * (price / 5) ** elasticity)
    dates = pd.date_range("2022-01-03", periods=weeks, freq="7D").repeat(count)
    table = {"date": dates, "product": list("ABCDEF"[:count]) * weeks, "price": price.ravel(), "units": units.ravel()}
    return plan_prices(table, "price", "units", "product")


def test_a_products_own_yearly_peak_with_its_discount_is_not_the_effect_of_price():
    peak = (np.arange(156)[:, None] - 7 * np.arange(6)) % 52 < 3
    plan = own_shop(5 * np.exp(np.random.default_rng(0).normal(0, 0.04, peak.shape) - 0.2 * peak), 0.9 * peak)
    assert np.mean([row["elasticity"] for row in plan.rows]) == pytest.approx(-2, abs=0.2)
    assert [row["current_units"] * (row["current_price"] / 5) ** 2 for row in plan.rows[:2]] == pytest.approx(
        [2000 * np.exp(0.9), 2000], rel=0.15
    )


def test_prices_that_followed_last_weeks_sales_are_not_the_cause_of_this_weeks():
    random = np.random.default_rng(0)
    level = lfilter([1], [1, -0.8], random.normal(0, 0.2, (121, 6)), axis=0)
    plan = own_shop(5 * np.exp(0.3 * level[:-1] + random.normal(0, 0.08, (120, 6))), level[1:])
    assert np.mean([row["elasticity"] for row in plan.rows]) == pytest.approx(-2, abs=0.25)


def test_substitutes_are_found_without_being_named():
    change = np.random.default_rng(0).normal(0, 0.1, (104, 5))
    plan = own_shop(5 * np.exp(change), 0.7 * change[:, [2, 1, 0, 3, 4]] * [1, 0, 1, 0, 0])
    assert plan.to_dict()["rivals"] == [["A", "C"]] and own_shop(5 * np.exp(change), 0).to_dict()["rivals"] == []


def test_validation_looks_forward_where_random_folds_would_flatter():
    random = np.random.default_rng(0)
    price, level = random.uniform(4, 6, 200), np.exp(np.cumsum(random.normal(0, 0.08, 200)))
    plan = plan_prices({"week": range(200), "price": price, "units": 100 * level * (10 - price)}, "price", "units")
    assert plan.to_dict()["validation_periods_ahead"] == 4
    in_hindsight = np.sqrt(np.mean((level[150:] - level[146:-4]) ** 2)) / level.mean()
    assert plan.market.errors["log-linear"] == pytest.approx(in_hindsight, rel=0.4)


REAL = {
    "avocado": ("avocado/HABdata_2019_2022.csv", "price", "units_sold", ["region", "type"], "date", "%m/%d/%y %H:%M"),
    "retail": ("retail/retail_price.csv", "unit_price", "qty", ["product_id"], "month_year", "%d-%m-%Y"),
}


def real_sales(name, data_dir):
    path, price, units, by, date, spelling = REAL[name]
    sales = pd.read_csv(data_dir / path)
    sales = sales[sales[by[0]] != "Total_US"].rename(columns={price: "price", units: "units"})
    sales[by[0]] = sales[by].agg("/".join, axis=1)
    sales[date] = pd.to_datetime(sales[date], format=spelling)
    return sales.drop(columns=by[1:]).rename(columns={by[0]: "product", date: "date"})


def rows_of(sales, **options):
    return pd.DataFrame(plan_prices(sales, "price", "units", "product", **options).rows).set_index("product")


@pytest.mark.parametrize("name", REAL)
def test_plans_for_real_sales_are_plausible_and_stable(name, data_dir):
    sales = real_sales(name, data_dir)
    rows = rows_of(sales)
    assert ((rows.price - rows.current_price) * (rows.units - rows.current_units) <= 1e-9).all()
    assert (rows.units > sales.groupby("product").units.max()[rows.index]).sum() <= 2
    for other in (rows_of(sales, seed=1), rows_of(sales[sales["product"] != rows.index[0]])):
        assert (other.price / rows.price - 1).abs().median() < 0.03


def weighted_least_squares(sales, slopes, controls):
    """The slopes and their standard errors, with each product weighted by its own noise."""
    products = pd.get_dummies(sales["product"])
    own = [products.mul(control, axis=0) for control in controls]
    design, weight = np.hstack([slopes, products, pd.get_dummies(sales.date), *own]).astype(float), np.ones(len(sales))
    for _ in range(2):
        inverse = np.linalg.pinv(design * weight[:, None]) * weight
        residual = np.log(sales.units) - design @ (inverse @ np.log(sales.units))
        squares = (residual**2).groupby(sales["product"])
        weight = (
            (squares.transform("sum") + (residual**2).mean()) / (squares.transform("size") + 1)
        ).to_numpy() ** -0.5
    return (inverse @ np.log(sales.units))[: slopes.shape[1]], np.sqrt(inverse**2 @ residual**2)[: slopes.shape[1]]


def test_each_avocado_elasticity_agrees_with_a_regression_on_like_controls(data_dir):
    sales = real_sales("avocado", data_dir)
    rows, years = rows_of(sales), (sales.date - sales.date.mean()).dt.days / 365.2425
    controls = [years**power for power in range(1, 6)]
    controls += [wave(2 * np.pi * turns * years) for turns in (1, 2) for wave in (np.sin, np.cos)]
    slopes = pd.get_dummies(sales["product"])[rows.index].mul(np.log(sales.price), axis=0)
    estimate, error = weighted_least_squares(sales, slopes, controls)
    distance = np.maximum(rows.elasticity_low - estimate, estimate - rows.elasticity_high)
    assert (distance <= 1.645 * error).all() and abs((rows.elasticity - estimate).mean()) < 0.15


def test_the_retail_elasticities_agree_with_a_regression_that_pools_the_products(data_dir):
    sales = real_sales("retail", data_dir)
    rows, ([estimate], _) = rows_of(sales, context=[]), weighted_least_squares(sales, np.log(sales[["price"]]), [])
    assert ((rows.elasticity_low <= estimate) & (estimate <= rows.elasticity_high)).mean() >= 0.9
