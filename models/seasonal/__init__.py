"""Selling a fixed stock over a season while learning the demand from each sale."""

from emlopt.models.seasonal.demand import Demand, fit_demand, uniform_demand
from emlopt.models.seasonal.season import Season, season_of
from emlopt.models.seasonal.seller import Seller
from emlopt.models.seasonal.storage import load_seller, save_seller
from emlopt.models.seasonal.study import Solved, play_season, solve_season

__all__ = [
    "Demand",
    "Season",
    "Seller",
    "Solved",
    "fit_demand",
    "load_seller",
    "play_season",
    "save_seller",
    "season_of",
    "solve_season",
    "uniform_demand",
]
