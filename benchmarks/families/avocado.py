"""One price for each of eight regions, from the Hass Avocado Board's weekly sales in `EMLOPT_DATA`."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pyomo.environ as pyo

from benchmarks.harness.instance import Host, Instance, MissingDataError, Row, Variant
from benchmarks.training import Floats, predict, train_network

PRICE_RANGE = (0.7, 1.9)
USUAL_PRICE = 1.2


def avocado(variant: Variant) -> Instance:
    """The most revenue in the last peak season, with neither more sales nor a higher mean price than at one price."""
    path = Path(os.environ.get("EMLOPT_DATA", "")) / "avocado" / "HAB_data_2015to2022.csv"
    if "EMLOPT_DATA" not in os.environ or not path.is_file():
        raise MissingDataError("EMLOPT_DATA names no folder with avocado/HAB_data_2015to2022.csv")
    import pandas as pd

    weeks = pd.read_csv(path).query("region != 'Total_US'")
    regions = pd.get_dummies(weeks.region).to_numpy(float)
    inputs = np.column_stack([weeks.price, (weeks.year - 2022) / 7, weeks.peak, regions])
    targets = np.column_stack([weeks.units_sold, weeks.price * weeks.units_sold])
    width, count = variant.size(32), regions.shape[1]
    network = train_network(inputs, targets, (width, width), variant.seed)

    usual = np.column_stack([np.tile([USUAL_PRICE, 0, 1], (count, 1)), np.eye(count)])
    host = partial(_host, usual[:, 1:], float(predict(network, usual)[:, 0].sum()))
    return Instance(f"2x{width}, {count} x 1 price, avocado", network, host)


def _host(features: Floats, supply: float) -> Host:
    regions = range(len(features))
    m = pyo.ConcreteModel()
    m.price = pyo.Var(regions, bounds=PRICE_RANGE)
    m.sales, m.revenue = pyo.Var(regions), pyo.Var(regions)
    m.supply = pyo.Constraint(expr=sum(m.sales.values()) <= supply)
    m.mean_price = pyo.Constraint(expr=sum(m.price.values()) <= USUAL_PRICE * len(regions))
    m.objective = pyo.Objective(expr=sum(m.revenue.values()), sense=pyo.maximize)
    return Host(m, [Row([m.price[i], *features[i].tolist()], [m.sales[i], m.revenue[i]]) for i in regions])
