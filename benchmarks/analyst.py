"""What an analyst would write in place of `emlopt price`: a least-squares regression for each product."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.shops import WEEKS_A_YEAR, Shop
from benchmarks.training import Floats

CONTROLS = ("months", "none", "season", "season and the other products' sales")
# A constant elasticity always sends a price to its limit. That is a quantile of the past prices, or a largest change.
QUANTILES, CHANGES = (0.0, 0.05, 0.1, 0.25), (0.05, 0.1, 0.2)


def plans(shop: Shop, form: str) -> Iterator[Floats]:
    """The prices under each setting: first the usual one, with a trend and months, and any price that was tried.

    The `form` is "log-log", or "semi-log" for exponential demand.
    """
    slopes = [_slopes(shop, form, controls) for controls in CONTROLS]
    limits = [np.quantile(shop.prices, [quantile, 1 - quantile], axis=0) for quantile in QUANTILES]
    limits += [np.outer([1 - change, 1 + change], shop.prices[-1]).clip(*limits[0]) for change in CHANGES]
    for slope, (low, high) in product(slopes, limits):
        yield np.where(slope < -1, low, high) if form == "log-log" else (-1 / np.minimum(slope, -1e-9)).clip(low, high)


def _slopes(shop: Shop, form: str, controls: str) -> Floats:
    week, sales, slopes = np.arange(len(shop.prices)), np.log(np.maximum(shop.units, 0.5)), []
    stock = np.ceil(shop.design.stock * shop.curves.volume)
    for number, price in enumerate(shop.prices.T):
        columns = [np.log(price) if form == "log-log" else price, np.ones(len(week)), shop.promoted[:, number]]
        if controls.startswith("season"):
            columns += [week, *(wave(2 * np.pi * week / WEEKS_A_YEAR) for wave in (np.sin, np.cos))]
        if controls == "months":
            columns += [week, *(week * 12 // WEEKS_A_YEAR % 12 == month for month in range(1, 12))]
        if controls.endswith("sales"):
            columns.append(sales.sum(axis=1) - sales[:, number])
        in_stock = shop.units[:, number] < stock[number]
        slopes.append(np.linalg.lstsq(np.column_stack(columns)[in_stock], sales[in_stock, number])[0][0])
    return np.array(slopes)
