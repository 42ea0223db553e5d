"""The learned demand of all products, in their own prices and units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import emlopt
from emlopt.models.pricing.history import History
from emlopt.models.pricing.learners import choose_and_fit
from emlopt.models.pricing.response import Observations
from emlopt.solvers.arrays import Floats, Ints


class Market:
    """Demand, learned from a history.

    Attributes:
        learned: The chosen model. Its `name` is "linear", "log-linear", "network" or "trees".
        errors: The held-out error of each candidate and of the "naive" mean, as a share of a product's mean units.
        rivals: For each product, the products whose prices affect it.
    """

    def __init__(
        self, history: History, rivals: Sequence[Sequence[int]], period: Sequence[Any] | None, kind: str, seed: int
    ) -> None:
        self.history, self.rivals = history, [list(own) for own in rivals]
        mean_price, self.mean_units = history.mean(history.price), history.mean(history.units)
        self._mean_price = np.where(mean_price > 0, mean_price, 1.0)
        self._spread = 2 * float(np.std(history.price / self._mean_price[history.product] - 1)) or 1.0
        self._first_pair = np.cumsum([0, *map(len, self.rivals)])
        price = self._scaled(history.product, history.price)
        units = history.units / np.where(self.mean_units > 0, self.mean_units, 1.0)[history.product]
        rows = Observations(history.product, price, self._past_rivals(price, period), history.context.past, units)
        selling = np.flatnonzero(self.mean_units[history.product] > 0)
        if len(selling) < 8:
            raise emlopt.InputError(f"{history.table.name} has almost no sales. Check the column of units.")
        self.learned, self.errors = choose_and_fit(rows[selling], len(history.products), kind, seed)

    def _scaled(self, product: Any, price: Any) -> Any:
        return (price / self._mean_price[product] - 1) / self._spread

    def _past_rivals(self, price: Floats, period: Sequence[Any] | None) -> csr_array:
        """A rival with no row in a period counts as at its mean price."""
        product, shape = self.history.product, (len(price), int(self._first_pair[-1]))
        if not shape[1]:
            return csr_array(shape)
        if period is None:
            raise emlopt.InputError(
                f"{self.history.table.name} has no column of dates, which cross-price effects need to match rivals' "
                "rows. Name the column of periods with --period."
            )
        when = np.unique(np.asarray(period), return_inverse=True)[1]
        counts = csr_array((np.ones(len(price)), (when, product)))
        by_period = csr_array((price / counts[when, product], (when, product)))
        own = [
            (row, k)
            for row, p in enumerate(product.tolist())
            for k in range(self._first_pair[p], self._first_pair[p + 1])
        ]
        rows, pairs = np.array(own).T
        rival = np.array([other for others in self.rivals for other in others])
        return csr_array((by_period[when[rows], rival[pairs]], (rows, pairs)), shape)

    def inputs(self, product: int, own_price: Any, prices: Mapping[int, Any] | Sequence[Any] | Floats) -> list[Any]:
        """What the learned model takes for one product in the planned context. Prices may be Pyomo expressions."""
        response = self.learned.response
        effects = response.cross[self._first_pair[product] : self._first_pair[product + 1]].tolist()
        pairs = zip(effects, self.rivals[product], strict=True)
        rivals_part = sum(self._scaled(rival, prices[rival]) * effect for effect, rival in pairs)
        return response.features(
            product, self._scaled(product, own_price), rivals_part, self.history.context.planned[product]
        )

    def units(self, products: Ints, own_prices: Floats, prices: Floats) -> Floats:
        """The predicted demand for these products at these prices, with their rivals at `prices`."""
        rows = [self.inputs(product, own, prices) for product, own in zip(products.tolist(), own_prices, strict=True)]
        return np.asarray(self.learned.model.predict(np.array(rows)) * self.mean_units[products])
