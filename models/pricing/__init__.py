"""Prices from sales data: learn the demand, then maximise the revenue over it."""

from emlopt.models.pricing.demand import Demand, Sales, learn_demand
from emlopt.models.pricing.generated import GeneratedShop, generate_shop
from emlopt.models.pricing.oranges import OrangeStudy, PricePoint, price_oranges
from emlopt.models.pricing.plan import PricePlan, plan_prices
from emlopt.models.pricing.planning.gain import Gain
from emlopt.models.pricing.planning.rules import Rules
from emlopt.models.pricing.revenue import revenue_model

__all__ = [
    "Demand",
    "Gain",
    "GeneratedShop",
    "OrangeStudy",
    "PricePlan",
    "PricePoint",
    "Rules",
    "Sales",
    "generate_shop",
    "learn_demand",
    "plan_prices",
    "price_oranges",
    "revenue_model",
]
