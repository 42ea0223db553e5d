"""Which items to offer, for the most revenue at a mean satisfaction, with both given or learned."""

from typing import TYPE_CHECKING

from emlopt.models.assortment.bandit import Bandit
from emlopt.models.assortment.calibration import Assurance, Calibration, Matched
from emlopt.models.assortment.knapsack import Knapsack, Offer, Relaxation
from emlopt.models.assortment.learning import History, Networks, Training
from emlopt.models.assortment.methods import Comparison, Score, compare_methods, learn
from emlopt.models.assortment.plan import AssortmentPlan, plan_assortment, plan_for_retailer
from emlopt.models.assortment.priced import priced_model
from emlopt.models.assortment.retailer import Retailer, generate_retailer
from emlopt.models.assortment.shelf import Shelf, shelf_of
from emlopt.solvers.options import require_extra

if TYPE_CHECKING:
    from emlopt.models.assortment.layer import KnapsackLayer as KnapsackLayer

__all__ = [
    "AssortmentPlan",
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
    "Score",
    "Shelf",
    "Training",
    "compare_methods",
    "generate_retailer",
    "learn",
    "plan_assortment",
    "plan_for_retailer",
    "priced_model",
    "shelf_of",
]


def __getattr__(name: str) -> object:
    """`KnapsackLayer` loads torch, so it waits until it is asked for."""
    if name != "KnapsackLayer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("KnapsackLayer", "torch", "torch")
    from emlopt.models.assortment.layer import KnapsackLayer

    return KnapsackLayer
