"""Solving a season, and the policy's revenue beside the baselines'."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from emlopt.models.seasonal.season import MOVES, Season
from emlopt.models.seasonal.seller import Seller
from emlopt.solvers import pomdp
from emlopt.solvers.arrays import Floats
from emlopt.solvers.pomdp.array_space import ArraySpace

Chooser = Callable[[pomdp.Belief], str]


@dataclass(frozen=True, eq=False)
class Solved:
    season: Season
    solution: pomdp.Solution

    def seller(self) -> Seller:
        return Seller(self.season, self.solution.policy)

    @property
    def known_demand(self) -> float:
        """The expected revenue of a firm that is told the parameters. No policy passes it."""
        space = self.solution.policy.space
        return float(space.seeing_values(space.start.block)[-1] @ space.start.weights)

    def compare(self, episodes: int = 300, seed: int = 0) -> dict[str, Floats]:
        """By policy, an estimate of its expected revenue from each simulated season."""
        policy, baselines = self.solution.policy, _Baselines(self)
        choosers = {
            "pomdp": policy.action,
            "fixed price": baselines.fixed(),
            "myopic": baselines.myopic,
            "certainty equivalent": baselines.certain,
        }
        return {name: policy.simulate(episodes, seed, choose) for name, choose in choosers.items()}


def solve_season(
    season: Season, time_limit: float = 10.0, seed: int = 0, report: Callable[[float, float], None] | None = None
) -> Solved:
    return Solved(season, pomdp.solve(season.pomdp(), time_limit, representation="arrays", seed=seed, report=report))


class _Baselines:
    """All start at the same price, and move it one step a round."""

    def __init__(self, solved: Solved) -> None:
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


def play_season(solved: Solved, seed: int = 0) -> tuple[Seller, Floats, int]:
    """One simulated season: the seller at its end, its belief before each round and after the last, and the
    true guess.
    """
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
