"""Generated sales with a known demand, to judge a plan against the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emlopt.solvers.arrays import Floats

SHAPES = ("straight", "exponential", "logistic", "power")


@dataclass(frozen=True, eq=False)
class GeneratedShop:
    """Products take the `SHAPES` in turn. Prices are tried from half to one and a half times their `typical` one."""

    typical: Floats
    volume: Floats
    steepness: Floats

    def demand(self, prices: Floats) -> Floats:
        """The true mean units without a promotion, with the products on the last axis."""
        x, k = prices / self.typical, self.steepness
        shapes = [
            np.maximum(1 + 1.2 * k * (1 - x), 0),
            np.exp(1.2 * k * (1 - x)),
            2 / (1 + np.exp(3.5 * k * (x - 1))),
            (x / 2 + 0.5) ** (-2.4 * k),
        ]
        return np.asarray(self.volume * np.choose(np.arange(len(k)) % len(SHAPES), shapes))

    def sales(self, days: int, random: np.random.Generator, noise: float = 0.2) -> dict[str, Any]:
        """A table by column. Promotions lift sales and come with lower prices, and the last day has none."""
        count = len(self.typical)
        promoted = (random.random((days, count)) < 0.2) & (np.arange(days) < days - 1)[:, None]
        prices = (self.typical * (0.5 + random.random((days, count)) * np.where(promoted, 0.6, 1.0))).round(2)
        units = self.demand(prices) * np.where(promoted, 1.4, 1.0) * random.gamma(noise**-2, noise**2, prices.shape)
        return {
            "date": np.repeat(np.datetime64("2024-01-01") + np.arange(days), count).astype(str).tolist(),
            "product": [f"{number:04d}" for number in range(count)] * days,
            "promotion": np.where(promoted, "yes", "no").ravel().tolist(),
            "price": prices.ravel().tolist(),
            "units": random.poisson(units).ravel().tolist(),
        }


def generate_shop(products: int, random: np.random.Generator) -> GeneratedShop:
    """So many products, each with a random typical price, volume and steepness of demand."""
    return GeneratedShop(*np.exp(random.uniform(np.log([2, 30, 0.7]), np.log([40, 300, 1.4]), (products, 3))).T)
