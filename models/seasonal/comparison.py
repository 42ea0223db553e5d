"""`compare_policies`: the POMDP's policy beside the baselines, on the same simulated seasons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from emlopt.models.earnings import Earnings
from emlopt.models.report import Report
from emlopt.models.seasonal.season import MOVES, Season, season_of
from emlopt.models.seasonal.solving import TIME_LIMIT, SolvedSeason, solve_season
from emlopt.solvers import pomdp
from emlopt.solvers.options import require_count
from emlopt.solvers.pomdp.array_space import ArraySpace

if TYPE_CHECKING:
    from emlopt.plots import Picture

Chooser = Callable[[pomdp.Belief], str]


@dataclass(frozen=True, eq=False)
class Comparison(Report):
    """The `solved` season, and the `earnings`: for each policy, an estimate of its revenue from each episode."""

    solved: SolvedSeason
    earnings: Earnings
    seed: int

    def __str__(self) -> str:
        season, solution = self.solved.season, self.solved.solution
        lines = [
            f"{season.stock} units, {season.rounds} rounds, {season.competitors} competitors: "
            f"{solution.policy.space.model.states:,} states, solved in {solution.seconds:.1f} s",
            f"The best expected revenue is from {solution.lower_bound:.2f} to {solution.upper_bound:.2f}. "
            f"The first price is {self.solved.seller().price:g}.",
            f"With known demand it would be {self.earnings.bound:.2f}, which is the bound below.\n",
        ]
        return "\n".join([*lines, self.earnings.table()])

    def to_dict(self) -> dict[str, Any]:
        solution = self.solved.solution
        return {
            "states": solution.policy.space.model.states,
            "seconds": solution.seconds,
            "value": solution.lower_bound,
            "upper_bound": solution.upper_bound,
            "known_demand": self.earnings.bound,
            "first_price": self.solved.seller().price,
            **self.earnings.to_dict(),
        }

    def plot(self) -> "Picture":
        """One simulated season: the price, the stock and the belief."""
        from emlopt.models.seasonal.plot import plot_season

        return plot_season(self.solved, self.seed)


def compare_policies(
    season: Season | None = None, *, episodes: int = 300, seed: int = 0, time_limit: float = TIME_LIMIT
) -> Comparison:
    """Solve a season, and simulate its policy beside a fixed price, a myopic one and a certainty equivalent.

    Args:
        season: By default 10 units over 20 rounds, with a prior of our own.
        episodes: How many seasons to simulate.
        seed: Fixes the solver's samples and the simulation.
        time_limit: Seconds for solving.
    """
    require_count("episodes", episodes, 2)
    solved = solve_season(season or season_of(), time_limit, seed)
    policy, baselines = solved.solution.policy, _Baselines(solved)
    choosers = {
        "pomdp": policy.action,
        "fixed price": baselines.fixed(),
        "myopic": baselines.myopic,
        "certainty equivalent": baselines.certain,
    }
    samples = {name: policy.simulate(episodes, seed, choose) for name, choose in choosers.items()}
    return Comparison(solved, Earnings("revenue", samples, "fixed price", solved.known_demand), seed)


class _Baselines:
    """All start at the same price, and move it one step a round."""

    def __init__(self, solved: SolvedSeason) -> None:
        space = solved.solution.policy.space
        assert isinstance(space, ArraySpace)
        self.space, self.demand, self.moves = space, solved.season.demand, list(MOVES)

    def _towards(self, target: int, belief: pomdp.Belief) -> str:
        return self.moves[int(np.sign(target - self.space.values_in(belief.block, "price")[0]))]

    def fixed(self) -> Chooser:
        """The price that earns most under the prior."""
        now = self.space.state_values["price"]
        best = max(
            range(len(self.demand.prices)),
            key=lambda target: (
                self.space.value_of(np.sign(target - now) % 3)[0][: len(self.space.start.weights)]
                @ self.space.start.weights
            ),
        )
        return lambda belief: self._towards(best, belief)

    def myopic(self, belief: pomdp.Belief) -> str:
        """The move that earns most in this round, by the belief."""
        return self.moves[int((self.space.rewards(belief) @ belief.weights).argmax())]

    def certain(self, belief: pomdp.Belief) -> str:
        """The best move if the guess whose chances of a sale are nearest to the belief's were the truth."""
        appeal = self.demand.appeal(self.demand.prices)[:, self.space.values_in(belief.block, "demand")]
        chances = appeal / (1 + appeal)
        distance = ((chances - (chances @ belief.weights)[:, None]) ** 2).sum(axis=0)
        return self.moves[
            int(self.space.seeing_values(belief.block)[:-1, np.lexsort((-belief.weights, distance))[0]].argmax())
        ]
