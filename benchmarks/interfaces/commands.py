"""The subcommands, each in a new process."""

from typing import Any

import onnx

import emlopt
from benchmarks.interfaces import inputs
from benchmarks.interfaces.case import case


@case("emlopt price", 80, "products, 60 days")
def _price(size: int, seed: int) -> Any:
    path, supply = inputs.sales(size, seed)
    return ["price", path, "--price", "price", "--units", "units", "--by", "product", "--supply", supply]


@case("emlopt assort", 20_000, "items")
def _assort(size: int, seed: int) -> Any:
    return ["assort", inputs.items(size, seed)]


@case("emlopt assort --history", 2000, "items, and their history")
def _assort_learned(size: int, seed: int) -> Any:
    items, history = inputs.items_and_history(size, seed)
    return ["assort", items, "--history", history]


@case("emlopt map-jobs", 8, "cores of 4 jobs, 9 s of solving")
def _map_jobs(size: int, seed: int) -> Any:
    return ["map-jobs", inputs.jobs(4 * size, seed), "--grid", f"{size // 4}x4", "--slots", 4, "--time-limit", 9]


@case("emlopt hotel", 25, "rooms, from bookings")
def _hotel(size: int, seed: int) -> Any:
    return ["hotel", inputs.bookings(size, seed), "--rooms", size]


@case("emlopt cargo", 4, "locations")
def _cargo(size: int, seed: int) -> Any:
    return ["cargo", inputs.instance_file(size, seed)]


@case("emlopt seasonal", 12, "rounds, 2 s of backups")
def _seasonal(size: int, seed: int) -> Any:
    return ["seasonal", inputs.customers(200, seed), "--stock", 8, "--rounds", size, "--time-limit", 2]


@case("emlopt pomdp", 200, "states, 1 s of backups")
def _pomdp(size: int, seed: int) -> Any:
    return ["pomdp", inputs.corridor(size, seed), "--time-limit", 1]


@case("emlopt inspect", 30, "neurons in each of 3 layers")
def _inspect(size: int, seed: int) -> Any:
    onnx.save(emlopt.to_onnx(inputs.network([8, size, size, size, 1], seed), 8), "net.onnx")
    return ["inspect", "net.onnx", "--bounds", -1, 1]
