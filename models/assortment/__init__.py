"""Which items to offer, for the most revenue at a mean satisfaction, with both given or learned."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

import emlopt
from emlopt.models.assortment.bandit import Bandit
from emlopt.models.assortment.calibration import Assurance, Calibration, Matched
from emlopt.models.assortment.knapsack import Knapsack, Offer, Relaxation
from emlopt.models.assortment.learning import History, Networks, Training
from emlopt.models.assortment.methods import Comparison, compare, learn
from emlopt.models.assortment.plan import Assortment, plan_assortment
from emlopt.models.assortment.priced import priced_model
from emlopt.models.assortment.retailer import Retailer, generate_retailer
from emlopt.models.assortment.shelf import Shelf, shelf_of

if TYPE_CHECKING:
    from emlopt.models.assortment.layer import KnapsackLayer as KnapsackLayer

__all__ = [
    "Assortment",
    "Assurance",
    "Bandit",
    "Calibration",
    "Comparison",
    "History",
    "Knapsack",
    "Matched",
    "Networks",
    "Offer",
    "Relaxation",
    "Retailer",
    "Shelf",
    "Training",
    "compare",
    "generate_retailer",
    "learn",
    "plan_assortment",
    "priced_model",
    "shelf_of",
]


def __getattr__(name: str) -> object:
    """`KnapsackLayer` loads torch, so it waits until it is asked for."""
    if name != "KnapsackLayer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not find_spec("torch"):
        raise emlopt.MissingExtraError("KnapsackLayer needs torch. Install emlopt with its `torch` extra.")
    from emlopt.models.assortment.layer import KnapsackLayer

    return KnapsackLayer
