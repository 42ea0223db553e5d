"""Pricing a hotel's rooms: a simulator, six policies, and their tuning."""

from emlopt.models.hotel.bookings import Bookings, generate_bookings, read_bookings
from emlopt.models.hotel.comparison import Comparison, compare_policies
from emlopt.models.hotel.fitting import fit_market
from emlopt.models.hotel.market import Market
from emlopt.models.hotel.policies import Family, Hotel, Policy
from emlopt.models.hotel.seasons import Seasons, draw_seasons
from emlopt.models.hotel.tuning import best_constant, training_seasons, tune

__all__ = [
    "Bookings",
    "Comparison",
    "Family",
    "Hotel",
    "Market",
    "Policy",
    "Seasons",
    "best_constant",
    "compare_policies",
    "draw_seasons",
    "fit_market",
    "generate_bookings",
    "read_bookings",
    "training_seasons",
    "tune",
]
