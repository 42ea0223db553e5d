"""A season of selling as a POMDP. In each round the prices move, and then one customer comes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import emlopt
from emlopt.models.seasonal.demand import COARSE_GRID, GRID, Demand, uniform_demand
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.pomdp import Action, Pomdp, Table
from emlopt.solvers.pomdp.flatten import MOST_STATES

MOVES = {"unchanged": 0, "up": 1, "down": -1}
# A competitor raises its price when its stock per round left is below the first, and cuts it when above the second.
THRESHOLDS = ((0.3, 0.55), (0.3, 0.8), (0.45, 0.55), (0.45, 0.8))
RIVAL_PRICES, MOST_ROUNDS = 3, 1000


@dataclass(frozen=True, eq=False)
class Season:
    """Every firm starts with `stock`, at its middle price. Competitors share the demand's parameters."""

    stock: int
    rounds: int
    competitors: int
    demand: Demand

    def __post_init__(self) -> None:
        sizes = self.stock, self.rounds, self.competitors
        if not all(isinstance(size, int) for size in sizes) or min(self.stock, self.rounds, self.competitors + 1) < 1:
            raise emlopt.InputError(
                f"The stock, rounds and competitors are {sizes}. Give whole numbers, the first two from 1."
            )
        if self.rounds > MOST_ROUNDS:
            raise emlopt.InputError(
                f"The season has {self.rounds} rounds, over the limit of {MOST_ROUNDS:,}. Give fewer."
            )
        rival = (self.stock + 1) * RIVAL_PRICES * len(THRESHOLDS)
        states = (
            (self.stock + 1)
            * (self.rounds + 1)
            * len(self.demand.prices)
            * len(self.demand.a)
            * rival ** min(self.competitors, 9)
        )
        if (
            max(
                states,
                states
                * (self.stock + 1) ** (self.competitors + 1)
                / (self.rounds + 1)
                / len(THRESHOLDS) ** min(self.competitors, 9),
            )
            > MOST_STATES
        ):
            raise emlopt.InputError(
                f"The season is over the limit of {MOST_STATES:,} states or entries. Give less stock, "
                "or fewer rounds or competitors."
            )

    @cached_property
    def rival_prices(self) -> Floats:
        return (
            np.quantile(self.demand.prices, np.linspace(0.15, 0.85, RIVAL_PRICES), method="nearest")
            if len(self.demand.prices) > 4
            else np.linspace(0.9, 1.1, RIVAL_PRICES) * self.demand.prices.mean()
        )

    def pomdp(self) -> Pomdp:
        """Its variables are `time` left, `stock`, `price`, `demand`, and each competitor k's `stock k`, `price
        k` and `rule k`.
        """
        demand, rivals, units = self.demand, range(1, self.competitors + 1), range(self.stock + 1)
        variables: dict[str, list[object]] = {
            "time": [*range(self.rounds + 1)],
            "stock": [*units],
            "price": demand.prices.tolist(),
        }
        for k in rivals:
            variables |= {f"stock {k}": [*units], f"price {k}": self.rival_prices.tolist()}
        observed = list(variables)
        variables |= {"demand": [*range(len(demand.a))], **{f"rule {k}": [*THRESHOLDS] for k in rivals}}
        sizes = {own: len(values) for name, values in variables.items() for own in (name, f"{name}'")}

        def axes(*names: str) -> list[Ints]:
            return list(np.ix_(*(np.arange(sizes[name]) for name in names)))

        def becomes(name: str, parents: list[str], positions: Ints) -> Table:
            return Table([*parents, f"{name}'"], np.eye(sizes[name])[positions.clip(0, sizes[name] - 1)])

        def moved(name: str, by: int) -> Table:
            return becomes(name, [name], np.arange(sizes[name]) + by)

        tables = {name: moved(name, -(name == "time")) for name in variables}
        for k in rivals:
            time, stock, price, rule = axes(*(parents := ["time", f"stock {k}", f"price {k}", f"rule {k}"]))
            pace, (scarce, ample) = stock / np.maximum(time, 1), np.moveaxis(np.array(THRESHOLDS)[rule], -1, 0)
            tables[f"price {k}"] = becomes(f"price {k}", parents, price + (pace < scarce) - (pace > ample))
        firms = ["", *(f" {k}" for k in rivals)]
        for position, firm in enumerate(firms):
            tables[f"stock{firm}"] = self._sale(firms, position)
        actions = {
            name: Action(own := tables | {"price": moved("price", by)}, [self._revenue(own, firms)])
            for name, by in MOVES.items()
        }
        first = {name: sizes[name] // 2 if name.startswith("price") else -1 for name in observed}
        start = [Table([name], np.eye(sizes[name])[position]) for name, position in first.items()]
        return Pomdp(variables, {}, actions, [*start, Table(["demand"], demand.prior)], 1.0, observed)

    def _appeals(self, firms: list[str], names: list[str]) -> list[Floats]:
        """Each firm's, along these axes. One with no stock has none."""
        in_stock = np.arange(self.stock + 1) > 0
        return [
            Table(
                [f"price{firm}'", "demand"], self.demand.appeal(self.rival_prices if firm else self.demand.prices)
            ).along(names)
            * Table([f"stock{firm}"], in_stock).along(names)
            for firm in firms
        ]

    def _sale(self, firms: list[str], position: int) -> Table:
        """The chances of a firm's next stock, given which of the firms before it sold."""
        names = [
            "demand",
            *(own for firm in firms for own in (f"stock{firm}", f"price{firm}'")),
            *(f"stock{firm}'" for firm in firms[: position + 1]),
        ]
        appeals, same, fewer = self._appeals(firms, names), np.eye(self.stock + 1), np.eye(self.stock + 1, k=-1)
        kept = [Table([f"stock{firm}", f"stock{firm}'"], same).along(names) for firm in firms[: position + 1]]
        chance = math.prod(kept[:-1]) * appeals[position] / (1 + sum(appeals[position:]))
        sold = Table([f"stock{firms[position]}", names[-1]], fewer).along(names)
        chances = chance * sold + (1 - chance) * kept[-1]
        return Table([name for name, size in zip(names, chances.shape, strict=True) if size > 1], chances.squeeze())

    def _revenue(self, tables: dict[str, Table], firms: list[str]) -> Table:
        """The expected takings of a round, at the prices after their moves."""
        names = ["demand", *(own for firm in firms for own in (f"stock{firm}", f"price{firm}'"))]
        appeals = self._appeals(firms, names)
        takings = Table(names, Table(["price'"], self.demand.prices).along(names) * appeals[0] / (1 + sum(appeals)))
        parts = [takings, Table(["time"], np.arange(self.rounds + 1) > 0), *(tables[f"price{firm}"] for firm in firms)]
        every = list(dict.fromkeys(name for part in parts for name in part.names))
        kept = [name for name in every if not name.endswith("'")]
        operands = [item for part in parts for item in (part.values, [every.index(name) for name in part.names])]
        return Table(kept, np.einsum(*operands, [every.index(name) for name in kept], optimize=True))


def default_grid(competitors: int) -> tuple[int, int]:
    """Competitors multiply the states, so they get fewer guesses at the demand."""
    return COARSE_GRID if competitors else GRID


def season_of(stock: int = 10, rounds: int = 20, competitors: int = 0, demand: Demand | None = None) -> Season:
    """A season, by default with a uniform prior of our own."""
    return Season(stock, rounds, competitors, demand or uniform_demand(default_grid(competitors)))
