"""Solving a season, and playing one by its policy."""

from dataclasses import dataclass

import numpy as np

from emlopt.models.seasonal.season import Season
from emlopt.models.seasonal.seller import Seller
from emlopt.solvers import pomdp
from emlopt.solvers.arrays import Floats

TIME_LIMIT = 8.0


@dataclass(frozen=True, eq=False)
class SolvedSeason:
    """A season, and the policy and bounds that solving it gave."""

    season: Season
    solution: pomdp.Solution

    def seller(self) -> Seller:
        """The policy at the start of the season."""
        return Seller(self.season, self.solution.policy)

    @property
    def known_demand(self) -> float:
        """The expected revenue of a firm that is told the parameters. No policy passes it."""
        space = self.solution.policy.space
        return float(space.seeing_values(space.start.block)[-1] @ space.start.weights)


def solve_season(season: Season, time_limit: float = TIME_LIMIT, seed: int = 0) -> SolvedSeason:
    """Improve a policy for so many seconds, or until it is proven best."""
    return SolvedSeason(season, pomdp.solve(season.pomdp(), time_limit, representation="arrays", seed=seed))


def play_season(solved: SolvedSeason, seed: int = 0) -> tuple[Seller, Floats, int]:
    """One simulated season: the seller at its end, its belief at the start and after each round, and the true guess."""
    seller, model, random = solved.seller(), solved.solution.policy.space.model, np.random.default_rng(seed)
    state, beliefs, rivals = model.draw_start(random), [seller.belief], range(1, solved.season.competitors + 1)
    while seller.price is not None:
        before, (state, _, _) = state, model.step(state, seller.policy.action(seller.state), random)
        rival = next((k for k in rivals if state[f"stock {k}"] < before[f"stock {k}"]), None)
        seller.record(
            state["stock"] < before["stock"],
            [float(solved.season.rival_prices[state[f"price {k}"]]) for k in rivals],
            rival,
        )
        beliefs.append(seller.belief)
    return seller, np.array(beliefs), state["demand"]
