"""`compare_policies`: all six policies on the same fresh seasons."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import Parallel, delayed

from emlopt.models.earnings import Earnings
from emlopt.models.hotel.policies import Hotel, Policy
from emlopt.models.hotel.seasons import draw_seasons
from emlopt.models.hotel.tuning import TUNERS, best_constant, training_seasons, tune
from emlopt.models.report import Report
from emlopt.solvers.arrays import chunks
from emlopt.solvers.options import require_choice, require_count, require_seed

if TYPE_CHECKING:
    from emlopt.plots import Picture

REQUESTS_AT_ONCE = 600_000


@dataclass(frozen=True, eq=False)
class Comparison(Report):
    """The hotel, its `policies` by name, and their `earnings` in each fresh season."""

    hotel: Hotel
    policies: dict[str, Policy]
    earnings: Earnings

    def __str__(self) -> str:
        market, seasons = self.hotel.market, len(self.earnings.samples["grid"])
        tuned = {
            name: ", ".join(f"{key} {value:.3g}" for key, value in policy.parameters.items())
            for name, policy in self.policies.items()
        }
        lines = [
            f"{self.hotel.rooms} rooms, in a market {'fitted to the bookings' if market.caveats else 'of our own'}: "
            f"{market.requests.sum():,.0f} requests for {len(market.requests)} days, "
            f"{market.cancelled:.0%} cancelled, mu {market.mu:.4g}, eta {market.eta:.4g}",
            *(f"- {caveat}" for caveat in market.caveats),
            f"\nOn {seasons} fresh simulated seasons, where no policy can expect more than {self.hotel.bound:,.0f}:\n",
        ]
        return "\n".join([*lines, self.earnings.table(tuned)])

    def to_dict(self) -> dict[str, Any]:
        market, data = self.hotel.market, self.earnings.to_dict()
        for name, own in data["policies"].items():
            own["parameters"] = self.policies[name].parameters
        summary = {"days": len(market.requests), "requests": float(market.requests.sum())}
        summary |= {"cancelled": market.cancelled, "mu": market.mu, "eta": market.eta}
        about = {"rooms": self.hotel.rooms, "market": summary, "caveats": market.caveats}
        return about | {"upper_bound": self.hotel.bound} | data

    def plot(self) -> "Picture":
        """The revenue of a season, and its gain over the best constant price with the same guests."""
        from emlopt.models.hotel.plot import plot_comparison

        return plot_comparison(self)


def compare_policies(
    hotel: Hotel | None = None, *, seasons: int = 200, optimiser: str = "cma-es", budget: int = 400, seed: int = 0
) -> Comparison:
    """Tune `grid`, `factored` and `learned` on training seasons, and play all six policies on fresh ones.

    Args:
        hotel: By default 30 rooms in a market of our own.
        seasons: How many fresh seasons.
        optimiser: One of `emlopt.solvers.blackbox.OPTIMISERS`, or "refine".
        budget: Simulations of the training seasons, for each tuned policy.
        seed: Fixes the seasons and the tuning.
    """
    require_count("seasons", seasons, 2)
    require_choice("optimiser", optimiser, TUNERS)
    require_seed(seed)
    hotel = hotel or Hotel()
    training, random = training_seasons(hotel, seed), np.random.default_rng([seed, 1])
    policies = {"median": hotel.median(), "equilibrium": hotel.equilibrium(), "dynamic": hotel.dynamic()}
    policies["grid"] = best_constant(hotel, training)
    families = hotel.factored(policies["grid"].parameters["price"]), hotel.learned()
    # Pyomo cannot be used from two threads.
    threads = Parallel(1 if optimiser == "refine" else 2, prefer="threads")
    policies["factored"], policies["learned"] = threads(
        delayed(tune)(own, training, optimiser, budget, seed) for own in families
    )
    revenue = []
    for part in chunks(seasons, int(REQUESTS_AT_ONCE / hotel.market.requests.sum())):
        fresh = draw_seasons(hotel.market, len(range(seasons)[part]), random)
        revenue.append([policy.revenue(fresh) for policy in policies.values()])
    samples = dict(zip(policies, np.hstack(revenue), strict=True))
    return Comparison(hotel, policies, Earnings("revenue", samples, "grid", hotel.bound))
