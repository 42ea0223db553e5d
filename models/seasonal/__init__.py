"""Selling a fixed stock over a season while learning the demand from each sale."""

from emlopt.models.seasonal.comparison import Comparison, compare_policies
from emlopt.models.seasonal.demand import Demand, fit_demand, uniform_demand
from emlopt.models.seasonal.season import Season, season_of
from emlopt.models.seasonal.seller import Seller
from emlopt.models.seasonal.solving import SolvedSeason, play_season, solve_season
from emlopt.models.seasonal.storage import load_seller, save_seller

__all__ = [
    "Comparison",
    "Demand",
    "Season",
    "Seller",
    "SolvedSeason",
    "compare_policies",
    "fit_demand",
    "load_seller",
    "play_season",
    "save_seller",
    "season_of",
    "solve_season",
    "uniform_demand",
]
