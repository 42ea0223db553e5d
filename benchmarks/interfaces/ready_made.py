"""The functions of `emlopt.models`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.interfaces import inputs
from benchmarks.interfaces.case import case
from emlopt.models import assortment, cargo, hotel, pomdp, pricing, scc, seasonal, tables


@case("tables.read_table", 30_000, "rows of sales")
def _read(size: int, seed: int) -> Any:
    path = inputs.sales(size // 60, seed)[0]

    def read() -> object:
        table = tables.read_table(path)
        return table.dates("date"), table.text("product"), table.numbers("price"), table.numbers("units")

    return read


@case("tables.write_csv", 30_000, "rows")
def _write(size: int, seed: int) -> Any:
    numbers = np.random.default_rng(seed).random(size).tolist()
    return partial(tables.write_csv, "out.csv", [{"item": str(i), "value": own} for i, own in enumerate(numbers)])


@case("pricing.generate_shop", 10_000, "products")
def _shop(size: int, seed: int) -> Any:
    return partial(pricing.generate_shop, size, np.random.default_rng(seed))


@case("pricing.plan_prices", 80, "products, 60 days")
def _plan_prices(size: int, seed: int) -> Any:
    path, supply = inputs.sales(size, seed)
    return partial(pricing.plan_prices, path, "price", "units", "product", pricing.Rules(supply=supply))


@case("pricing.learn_demand, pricing.revenue_model", 300, "days")
def _demand(size: int, seed: int) -> Any:
    price = (random := np.random.default_rng(seed)).uniform(1, 4, size)
    sales = pricing.Sales(price, random.poisson(100 / price).astype(float))
    return lambda: pricing.revenue_model(pricing.learn_demand(sales, random))


@case("pricing.price_oranges", 1, "seed")
def _oranges(size: int, seed: int) -> Any:
    return lambda: [pricing.price_oranges(seed + own) for own in range(size)]


@case("assortment.generate_retailer", 30_000, "items, and five times as many past ones")
def _retailer(size: int, seed: int) -> Any:
    return partial(assortment.generate_retailer, seed, size, 5 * size)


@case("assortment.plan_assortment, assortment.shelf_of", 20_000, "items, with a capacity")
def _plan_assortment(size: int, seed: int) -> Any:
    return partial(assortment.plan_assortment, inputs.items(size, seed), capacity=size / 3)


@case("assortment.plan_for_retailer, assortment.learn", 2000, "items, and their history")
def _learn(size: int, seed: int) -> Any:
    return partial(assortment.plan_for_retailer, assortment.generate_retailer(seed, size, 5 * size))


@case("assortment.compare_methods", 2000, "items, and their history")
def _methods(size: int, seed: int) -> Any:
    return partial(assortment.compare_methods, assortment.generate_retailer(seed, size, 5 * size))


@case("assortment.priced_model", 300, "items")
def _priced(size: int, seed: int) -> Any:
    networks = assortment.Networks(*(inputs.network([18, 16, 1], seed + own) for own in (0, 1)))
    features = assortment.generate_retailer(seed, size, 100).features
    return partial(assortment.priced_model, networks, features, 0, (features[:, 0] - 1, features[:, 0] + 1), 0.9)


@case("scc.generate_workload, scc.scores", 30_000, "jobs")
def _workload(size: int, seed: int) -> Any:
    return lambda: scc.scores(scc.generate_workload(size, seed).cpi)


@case("scc.read_workload", 5000, "jobs")
def _read_workload(size: int, seed: int) -> Any:
    return partial(scc.read_workload, inputs.jobs(size, seed))


@case("scc.design_runs, scc.simulate", 8, "cores, 1,500 runs")
def _runs(size: int, seed: int) -> Any:
    return partial(scc.design_runs, inputs.chip(size), seed=seed)


@case("scc.read_runs", 8, "cores, 1,500 runs")
def _read_runs(size: int, seed: int) -> Any:
    for core in range(size):
        np.savetxt(f"ts{core}.txt", np.random.default_rng(seed).uniform(-1, 1, (1503, 5)))
    return partial(scc.read_runs, ".", inputs.chip(size))


@case("scc.train_models", 8, "cores, 1,500 runs")
def _train(size: int, seed: int) -> Any:
    return partial(scc.train_models, scc.design_runs(inputs.chip(size), seed=seed))


def _core_models(cores: int, seed: int) -> scc.CoreModels:
    return scc.train_models(scc.design_runs(inputs.chip(cores), 300, seed=seed))


@case("scc.load_models, scc.mapping_model", 8, "cores of 4 jobs")
def _mapping_model(size: int, seed: int) -> Any:
    _core_models(size, seed).save(folder := Path(f"nets{size}"))
    chip = inputs.chip(size)
    return lambda: scc.mapping_model(scc.generate_workload(chip.jobs, seed), scc.load_models(folder, chip), chip)


@case("scc.map_jobs, scc.cores_of", 8, "cores of 4 jobs, 9 s of solving")
def _map(size: int, seed: int) -> Any:
    workload = scc.generate_workload(4 * size, seed)
    return partial(scc.map_jobs, workload, _core_models(size, seed), chip=inputs.chip(size), time_limit=9)


@case("hotel.draw_seasons", 100, "seasons")
def _seasons(size: int, seed: int) -> Any:
    return partial(hotel.draw_seasons, hotel.Market(), size, np.random.default_rng(seed))


@case("hotel.generate_bookings", 100, "rooms")
def _generate_bookings(size: int, seed: int) -> Any:
    return partial(hotel.generate_bookings, inputs.inn(size).posted(100), seed)


@case("hotel.read_bookings, hotel.fit_market", 100, "rooms")
def _fit_market(size: int, seed: int) -> Any:
    path = inputs.bookings(size, seed)
    return lambda: hotel.fit_market(hotel.read_bookings(path, size), size)


@case("hotel.compare_policies, hotel.training_seasons, hotel.best_constant, hotel.tune", 25, "rooms")
def _hotel(size: int, seed: int) -> Any:
    return partial(hotel.compare_policies, inputs.inn(size), seed=seed)


@case("cargo.generate_instance, cargo.read_instance", 20, "locations")
def _instance(size: int, seed: int) -> Any:
    return lambda: cargo.read_instance(inputs.instance_file(size, seed))


@case("cargo.read_episodes", 2000, "episodes")
def _episodes(size: int, seed: int) -> Any:
    drawn = (instance := cargo.generate_instance(seed=seed)).draw(size, np.random.default_rng(seed)) + 1
    path = inputs.saved("episodes.csv", {f"t{period}": own for period, own in enumerate(drawn.T)})
    return partial(cargo.read_episodes, path, instance)


@case("cargo.evaluate, cargo.play, cargo.route_all", 200, "episodes")
def _evaluate(size: int, seed: int) -> Any:
    policy = cargo.Trainer(cargo.generate_instance(seed=seed)).policy("fcfs")
    return partial(cargo.evaluate, policy, policy.instance.draw(size, np.random.default_rng(seed)))


@case("cargo.compare_policies", 4, "locations")
def _cargo(size: int, seed: int) -> Any:
    return partial(cargo.compare_policies, cargo.generate_instance(size, seed), seed=seed)


@case("seasonal.fit_demand, seasonal.uniform_demand, seasonal.season_of", 10_000, "customers")
def _prior(size: int, seed: int) -> Any:
    path = inputs.customers(size, seed)
    return lambda: (seasonal.season_of(demand=seasonal.fit_demand(path)), seasonal.uniform_demand())


@case("seasonal.compare_policies, seasonal.solve_season", 12, "rounds, 2 s of backups")
def _seasonal(size: int, seed: int) -> Any:
    return partial(seasonal.compare_policies, seasonal.season_of(8, size), seed=seed, time_limit=2)


@case("seasonal.play_season, seasonal.save_seller, seasonal.load_seller", 12, "rounds")
def _seller(size: int, seed: int) -> Any:
    solved = seasonal.solve_season(seasonal.season_of(8, size), 1, seed)

    def store() -> None:
        seasonal.save_seller(seasonal.play_season(solved, seed)[0], "seller.npz")
        seasonal.load_seller("seller.npz")

    return store


@case("pomdp.solve_pomdp", 200, "states, 1 s of backups, 20 episodes")
def _pomdp(size: int, seed: int) -> Any:
    return partial(pomdp.solve_pomdp, inputs.corridor(size, seed), episodes=20, time_limit=1)
