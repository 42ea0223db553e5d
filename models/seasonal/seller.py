"""A solved season, used round by round."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import emlopt
from emlopt.models.seasonal.season import MOVES, Season
from emlopt.solvers import pomdp
from emlopt.solvers.arrays import Floats


@dataclass(frozen=True)
class Round:
    """`buyer` is 0 if the customer bought from us, k if from competitor k, and None if from nobody."""

    price: float
    buyer: int | None
    competitor_prices: tuple[float, ...]


class Seller:
    """Ask `price`, tell `record` what happened, and ask again."""

    def __init__(self, season: Season, policy: pomdp.Policy) -> None:
        self.season, self.policy, self.state, self.history = season, policy, policy.start, list[Round]()

    def known(self, variable: str) -> int:
        """The position of an observed variable's value."""
        return int(self.policy.space.marginal(self.state, variable).argmax())

    @property
    def stock(self) -> int:
        """The units left."""
        return self.known("stock")

    @property
    def rounds_left(self) -> int:
        """With the coming one."""
        return self.known("time")

    @property
    def belief(self) -> Floats:
        """The chance of each guess in `season.demand`."""
        return self.policy.space.marginal(self.state, "demand")

    @property
    def price(self) -> float | None:
        """That of the coming round, or None once the stock or the season is over."""
        prices, position = self.season.demand.prices, self.known("price") + MOVES[self.policy.action(self.state)]
        return float(prices[min(max(position, 0), len(prices) - 1)]) if self.stock and self.rounds_left else None

    def record(
        self, sold: bool, competitor_prices: Sequence[float] = (), competitor_sold: int | None = None
    ) -> float | None:
        """End a round, and return the next price. `competitor_sold` is the competitor, from 1, that made the sale."""
        rivals = range(1, self.season.competitors + 1)
        if (price := self.price) is None:
            raise emlopt.InputError("The season is over, or sold out. Start a new Seller.")
        if (
            sold not in (0, 1)
            or len(competitor_prices) != len(rivals)
            or competitor_sold not in (None, *(() if sold else rivals))
        ):
            raise emlopt.InputError(
                f"A round has one customer. Give at most one sale, and the prices of {len(rivals)} competitors."
            )
        seen: dict[str, object] = {"time": self.rounds_left - 1, "stock": self.stock - int(sold), "price": price}
        for k, asked in zip(rivals, competitor_prices, strict=True):
            known = self.season.rival_prices
            if not abs((nearest := float(known[np.abs(known - asked).argmin()])) - asked) <= 0.01 * nearest:
                raise emlopt.InputError(
                    f"Competitor {k} asks {asked}, which the model lacks. Give one of {known.round(2).tolist()}."
                )
            seen |= {f"stock {k}": self.known(f"stock {k}") - (competitor_sold == k), f"price {k}": nearest}
        self.state = self.policy.update(self.state, self.policy.action(self.state), seen)
        self.history.append(Round(price, 0 if sold else competitor_sold, tuple(map(float, competitor_prices))))
        return self.price
