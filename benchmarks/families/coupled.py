"""A price and one or two kinds of advertising for each product, a shared supply and a shared budget. Generated."""

from functools import partial

import numpy as np
import pyomo.environ as pyo

from benchmarks.families.pricing import FEATURE_RANGES, NOISE, PRICE_RANGE, sales_at_best_prices, true_sales
from benchmarks.harness.instance import Case, Host, Instance, Row, Variant
from benchmarks.training import Floats, train_network

OBSERVATIONS = 3000
# How far each kind of advertising can lift sales.
LIFTS = np.array([0.6, 0.4])
MEAN_SPEND = 0.25


def coupled() -> dict[str, Case]:
    return {
        f"coupled-{products}x{decisions}": Case(partial(_campaign, products, decisions - 1))
        for products, decisions in ((20, 2), (50, 3), (200, 2))
    }


def _campaign(nominal_products: int, channels: int, variant: Variant) -> Instance:
    rng = np.random.default_rng(variant.seed)
    prices, spend = rng.uniform(*PRICE_RANGE, OBSERVATIONS), rng.uniform(0, 1, (OBSERVATIONS, channels))
    seen = rng.uniform(*FEATURE_RANGES, (OBSERVATIONS, 3))
    # Advertising needs some weight before it works, and then saturates.
    lift = 1 + spend**2 / (0.16 + spend**2) @ LIFTS[:channels]
    sales = true_sales(prices, seen) * lift * rng.normal(1, NOISE, OBSERVATIONS)
    inputs, targets = np.column_stack([prices, spend, seen]), np.column_stack([sales, prices * sales])
    network = train_network(inputs, targets, (24, 24), variant.seed)

    features = rng.uniform(*FEATURE_RANGES, (variant.size(nominal_products), 3))
    # What would sell with no advertising at all, so that the supply binds.
    host = partial(_host, features, channels, sales_at_best_prices(features))
    return Instance(f"2x24, {len(features)} x {1 + channels} decisions", network, host)


def _host(features: Floats, channels: int, supply: float) -> Host:
    products = range(len(features))
    m = pyo.ConcreteModel()
    m.price = pyo.Var(products, bounds=PRICE_RANGE)
    m.spend = pyo.Var(products, range(channels), bounds=(0, 1))
    m.sales = pyo.Var(products)
    m.revenue = pyo.Var(products)
    m.supply = pyo.Constraint(expr=sum(m.sales.values()) <= supply)
    m.budget = pyo.Constraint(expr=sum(m.spend.values()) <= MEAN_SPEND * len(m.spend))
    m.objective = pyo.Objective(expr=sum(m.revenue.values()), sense=pyo.maximize)
    decisions = [[m.price[i], *(m.spend[i, channel] for channel in range(channels))] for i in products]
    return Host(m, [Row(decisions[i] + features[i].tolist(), [m.sales[i], m.revenue[i]]) for i in products])
