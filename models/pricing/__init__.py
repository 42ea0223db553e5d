"""Prices from sales data: learn the demand, then maximise the revenue over it."""

from emlopt.models.pricing.demand import Demand, Sales, learn_demand
from emlopt.models.pricing.oranges import OrangeStudy, PricePoint, price_oranges
from emlopt.models.pricing.revenue import revenue_model

__all__ = ["Demand", "OrangeStudy", "PricePoint", "Sales", "learn_demand", "price_oranges", "revenue_model"]
