"""Generated inputs of any size, which functions and commands share."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor

from emlopt.models import assortment, cargo, hotel, pricing, scc
from emlopt.models.tables import write_csv


def saved(name: str, columns: dict[str, Any]) -> str:
    lines = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    write_csv(name, [dict(zip(columns, line, strict=True)) for line in lines])
    return name


def network(sizes: list[int], seed: int) -> Any:
    """With its first, random weights."""
    model = MLPRegressor(hidden_layer_sizes=sizes[1:-1], random_state=seed)
    return model.partial_fit(np.zeros((1, sizes[0])), np.zeros(1))


def sales(products: int, seed: int) -> tuple[str, float]:
    """The file, and a supply that binds."""
    shop = pricing.generate_shop(products, random := np.random.default_rng(seed))
    return saved("sales.csv", shop.sales(60, random)), 0.9 * float(shop.volume.sum())


def items(count: int, seed: int) -> str:
    shop = assortment.generate_retailer(seed, count, 100)
    return saved("items.csv", {"item": range(count), "revenue": shop.revenue, "satisfaction": shop.satisfaction})


def items_and_history(count: int, seed: int) -> tuple[str, str]:
    shop = assortment.generate_retailer(seed, count, 5 * count)
    new, past = ({f"f{i}": own for i, own in enumerate(table.T)} for table in (shop.features, shop.history.features))
    outcomes = {"revenue": shop.history.revenue, "satisfaction": shop.history.satisfaction}
    return saved("items.csv", {"item": range(count), **new}), saved("past.csv", past | outcomes)


def jobs(count: int, seed: int) -> str:
    workload = scc.generate_workload(count, seed)
    return saved("jobs.csv", {"job": workload.jobs, "cpi": workload.cpi})


def chip(cores: int) -> scc.Chip:
    return scc.Chip(cores // 4, 4, 4)


def inn(rooms: int) -> hotel.Hotel:
    """With demand in proportion."""
    return hotel.Hotel(rooms, hotel.Market(hotel.Market().requests * rooms / 40))


def bookings(rooms: int, seed: int) -> str:
    prices = np.random.default_rng(seed).uniform(70, 130, 120)
    return saved("bookings.csv", hotel.generate_bookings(inn(rooms).posted(prices), seed))


def instance_file(locations: int, seed: int) -> str:
    own = cargo.generate_instance(locations, seed)
    sites = zip(own.points[1:].tolist(), own.revenue.tolist(), own.chances.mean(axis=0).tolist(), strict=True)
    places = [{"xy": xy, "revenue": revenue, "probability": chance, "drift": 0} for xy, revenue, chance in sites]
    fleet = {"periods": own.periods, "vehicles": own.vehicles, "capacity": own.capacity, "outsourcing_cost": 100}
    Path("instance.json").write_text(json.dumps(fleet | {"depot": [5, 5], "locations": places}))
    return "instance.json"


def customers(count: int, seed: int) -> str:
    prices = (random := np.random.default_rng(seed)).uniform(6, 20, count).round()
    return saved("customers.csv", {"price": prices, "sold": (random.logistic(12, 4, count) > prices).astype(int)})


def corridor(states: int, seed: int) -> str:
    """A file in Cassandra's format: walk around a ring with noisy landmarks, to one rewarding place."""
    lines = [f"discount: 0.95\nstates: {states}\nactions: left right\nobservations: 4\nR: * : 0 : * : * 1"]
    for state, mark in enumerate(np.random.default_rng(seed).integers(4, size=states).tolist()):
        for action, step in (("left", -1), ("right", 1)):
            lines += [f"T: {action} : {state} : {(state + step) % states} 0.9", f"T: {action} : {state} : {state} 0.1"]
        lines.append(f"O: * : {state}\n" + " ".join("0.85" if own == mark else "0.05" for own in range(4)))
    Path("ring.pomdp").write_text("\n".join(lines))
    return "ring.pomdp"


def machines(count: int) -> str:
    """SPUDD: machines that fail independently, and one alarm."""
    names = [f"m{number}" for number in range(count)]
    wear = " ".join(f"{m} ({m} (up ({m}' (up (0.9)) (down (0.1)))) (down ({m}' (up (0)) (down (1)))))" for m in names)
    alarm = "observe alarm (m0' (up (alarm' (on (0.2)) (off (0.8)))) (down (0.5))) endobserve"
    variables, reward = (
        " ".join(form.format(m) for m in names) for form in ("({} up down)", "({} (up (1)) (down (0)))")
    )
    actions = "\n".join(f"action wait{k} {wear} {alarm} endaction" for k in range(20))
    return f"(variables {variables})\n(observations (alarm on off))\n{actions}\nreward [+ {reward}]\ndiscount 0.9"
