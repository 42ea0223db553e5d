"""One price for each product, one 2x32 network for all, and a shared supply. Generated, but for the avocados."""

from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from benchmarks.families.avocado import avocado
from benchmarks.harness.instance import Case, Host, Instance, Row, Variant
from benchmarks.training import Floats, train_network

PRICE_RANGE = (0.5, 3.0)
# Market size, the price at which half of the market buys, and sensitivity to price.
FEATURE_RANGES = ([1.0, 1.0, 1.5], [3.0, 2.0, 3.5])
OBSERVATIONS = 2000
NOISE = 0.05
# The supply as a share of what would sell with no limit, so that the limit binds.
SUPPLY_SHARE = 0.7


def catalogue() -> dict[str, Case]:
    """The network predicts sales and revenue, so the objective is linear."""
    make = partial(_pricing, predicts_revenue=True)
    return {
        "catalogue-8": Case(avocado),
        **{f"catalogue-{products}": Case(partial(make, products)) for products in (10, 50, 500)},
        "catalogue-5000": Case(partial(make, 5000), baseline=None),
    }


def price_x_sales() -> dict[str, Case]:
    """The network predicts sales alone. Pyomo cannot give HiGHS the product, so OMLT runs on SCIP."""
    makers = {
        "1": partial(_pricing, 1, predicts_revenue=False),
        "200": partial(_pricing, 200, predicts_revenue=False),
        "cross-2": partial(_cross_pricing, 1, 2),
        "cross-30": partial(_cross_pricing, 10, 3),
    }
    return {f"price-x-sales-{name}": Case(make, "omlt-scip") for name, make in makers.items()}


def _pricing(nominal_products: int, variant: Variant, *, predicts_revenue: bool) -> Instance:
    rng = np.random.default_rng(variant.seed)
    prices = rng.uniform(*PRICE_RANGE, OBSERVATIONS)
    seen = rng.uniform(*FEATURE_RANGES, (OBSERVATIONS, 3))
    sales = true_sales(prices, seen) * rng.normal(1, NOISE, OBSERVATIONS)
    targets = np.column_stack([sales, prices * sales]) if predicts_revenue else sales
    network = train_network(np.column_stack([prices, seen]), targets, (32, 32), variant.seed)

    features = rng.uniform(*FEATURE_RANGES, (variant.size(nominal_products), 3))
    supply = SUPPLY_SHARE * sales_at_best_prices(features)
    host = partial(_host, features, supply, predicts_revenue)
    return Instance(f"2x32, {len(features)} x 1 price", network, host)


def _cross_pricing(nominal_groups: int, size: int, variant: Variant) -> Instance:
    """Groups of substitutes: one row takes all the prices of a group and gives all its sales."""
    rng = np.random.default_rng(variant.seed)
    prices = rng.uniform(*PRICE_RANGE, (OBSERVATIONS, size))
    seen = rng.uniform(*FEATURE_RANGES, (OBSERVATIONS, 3))
    sales = _true_shared_sales(prices, seen) * rng.normal(1, NOISE, prices.shape)
    network = train_network(np.column_stack([prices, seen]), sales, (32, 32), variant.seed)

    features = rng.uniform(*FEATURE_RANGES, (variant.size(nominal_groups), 3))
    # A group sells more than one product alone would, so this binds all the more.
    host = partial(_cross_host, features, size, SUPPLY_SHARE * sales_at_best_prices(features))
    return Instance(f"2x32, {len(features)} x {size} prices", network, host)


def _true_shared_sales(prices: Floats, features: Floats) -> Floats:
    """A logit choice among the group and buying nothing. Later products are worth more."""
    market, halving_price, sensitivity = features.T[:, :, None]
    appeal = np.exp(sensitivity * (halving_price + np.linspace(-0.2, 0.2, prices.shape[1]) - prices))
    sales: Floats = market * appeal / (1 + appeal.sum(axis=1, keepdims=True))
    return sales


def true_sales(prices: Floats, features: Floats) -> Floats:
    market, halving_price, sensitivity = features.T
    sales: Floats = market / (1 + np.exp(sensitivity * (prices - halving_price)))
    return sales


def sales_at_best_prices(features: Floats) -> float:
    prices = np.linspace(*PRICE_RANGE, 101)[:, None]
    best = prices[(prices * true_sales(prices, features)).argmax(axis=0), 0]
    return float(true_sales(best, features).sum())


def _market(products: int, supply: float, predicts_revenue: bool) -> Any:
    m = pyo.ConcreteModel()
    m.price = pyo.Var(range(products), bounds=PRICE_RANGE)
    m.sales = pyo.Var(range(products))
    m.supply = pyo.Constraint(expr=sum(m.sales.values()) <= supply)
    if predicts_revenue:
        m.revenue = pyo.Var(range(products))
    revenues = m.revenue.values() if predicts_revenue else (m.price[i] * m.sales[i] for i in m.price)
    m.objective = pyo.Objective(expr=sum(revenues), sense=pyo.maximize)
    return m


def _host(features: Floats, supply: float, predicts_revenue: bool) -> Host:
    m = _market(len(features), supply, predicts_revenue)
    outputs = [m.sales, m.revenue] if predicts_revenue else [m.sales]
    return Host(m, [Row([m.price[i], *features[i].tolist()], [output[i] for output in outputs]) for i in m.price])


def _cross_host(features: Floats, size: int, supply: float) -> Host:
    m = _market(len(features) * size, supply, predicts_revenue=False)
    groups = zip(np.arange(len(m.price)).reshape(-1, size).tolist(), features.tolist(), strict=True)
    return Host(m, [Row([m.price[i] for i in group] + known, [m.sales[i] for i in group]) for group, known in groups])
