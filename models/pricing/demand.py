"""Learn how many units sell at each price."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.neural_network import MLPRegressor

import emlopt
from emlopt.solvers.arrays import Floats, Ints

HIDDEN_LAYERS = (10, 10, 10)
HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Sales:
    """Observations of a price and the units sold at it."""

    price: Floats
    units: Floats

    def __len__(self) -> int:
        return len(self.price)

    def __getitem__(self, rows: Ints) -> "Sales":
        return Sales(self.price[rows], self.units[rows])

    @property
    def revenue(self) -> Floats:
        return self.price * self.units


@dataclass(frozen=True, eq=False)
class Demand:
    """A network from price to units sold, the sales that it was trained on, and those held out from it."""

    network: MLPRegressor
    training: Sales
    held_out: Sales

    def units(self, price: ArrayLike) -> Floats:
        return np.asarray(self.network.predict(np.reshape(price, (-1, 1))))

    @property
    def r2(self) -> float:
        """The share of the variance of the held-out sales that the network explains."""
        return float(r2_score(self.held_out.units, self.units(self.held_out.price)))

    @property
    def rmse(self) -> float:
        """The root mean square error on the held-out sales, in units."""
        return float(root_mean_squared_error(self.held_out.units, self.units(self.held_out.price)))


def learn_demand(sales: Sales, random: np.random.Generator) -> Demand:
    """Train a 3x10 ReLU network on a random four fifths of the sales, and hold out the rest."""
    held_out, training = np.split(random.permutation(len(sales)), [round(HELD_OUT_SHARE * len(sales))])
    seed = int(random.integers(2**32))
    network = emlopt.fit_network(sales.price[training], sales.units[training], HIDDEN_LAYERS, seed=seed)
    return Demand(network, sales[training], sales[held_out])
