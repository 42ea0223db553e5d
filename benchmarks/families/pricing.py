"""One price for each product, one 2x32 network for all of them, and a shared supply, on generated data."""

from functools import partial

import numpy as np
import pyomo.environ as pyo

from benchmarks.instance import Case, Host, Instance, Row, Variant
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
    return {
        f"catalogue-{products}": Case(
            partial(_pricing, products, predicts_revenue=True), ("omlt-highs",) if products <= 50 else ()
        )
        for products in (10, 50, 500, 5000)
    }


def price_x_sales() -> dict[str, Case]:
    """The network predicts sales alone. Pyomo cannot give HiGHS the product, so OMLT runs on SCIP."""
    return {
        f"price-x-sales-{products}": Case(partial(_pricing, products, predicts_revenue=False), ("omlt-scip",))
        for products in (1, 10, 50, 200)
    }


def _pricing(nominal_products: int, variant: Variant, *, predicts_revenue: bool) -> Instance:
    rng = np.random.default_rng(variant.seed)
    prices = rng.uniform(*PRICE_RANGE, OBSERVATIONS)
    seen = rng.uniform(*FEATURE_RANGES, (OBSERVATIONS, 3))
    sales = _true_sales(prices, seen) * rng.normal(1, NOISE, OBSERVATIONS)
    targets = np.column_stack([sales, prices * sales]) if predicts_revenue else sales
    network = train_network(np.column_stack([prices, seen]), targets, (32, 32), variant.seed)

    features = rng.uniform(*FEATURE_RANGES, (variant.size(nominal_products), 3))
    supply = SUPPLY_SHARE * _sales_at_best_prices(features)
    host = partial(_host, features, supply, predicts_revenue)
    return Instance(f"2x32, {len(features)} x 1 price", network, host)


def _true_sales(prices: Floats, features: Floats) -> Floats:
    market, halving_price, sensitivity = features.T
    sales: Floats = market / (1 + np.exp(sensitivity * (prices - halving_price)))
    return sales


def _sales_at_best_prices(features: Floats) -> float:
    prices = np.linspace(*PRICE_RANGE, 101)[:, None]
    best = prices[(prices * _true_sales(prices, features)).argmax(axis=0), 0]
    return float(_true_sales(best, features).sum())


def _host(features: Floats, supply: float, predicts_revenue: bool) -> Host:
    products = range(len(features))
    m = pyo.ConcreteModel()
    m.price = pyo.Var(products, bounds=PRICE_RANGE)
    m.sales = pyo.Var(products)
    m.supply = pyo.Constraint(expr=sum(m.sales.values()) <= supply)
    if predicts_revenue:
        m.revenue = pyo.Var(products)
        revenue, outputs = sum(m.revenue.values()), [m.sales, m.revenue]
    else:
        revenue, outputs = sum(m.price[i] * m.sales[i] for i in products), [m.sales]
    m.objective = pyo.Objective(expr=revenue, sense=pyo.maximize)
    rows = [Row([m.price[i], *features[i].tolist()], [output[i] for output in outputs]) for i in products]
    return Host(m, rows)
