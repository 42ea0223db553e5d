"""Packing, routing, the booking policies and `emlopt cargo`."""

import itertools
import json
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emlopt
from emlopt.models import cargo
from emlopt.models.cargo import learned_cost, limits
from emlopt.models.cargo.fitted import FittedPolicy
from emlopt.models.cli import main
from emlopt.solvers.combinatorial import packing

SITES = [([5, 4], 4, 0.5, -0.03), ([8, 9], 9, 0.25, 0), ([1, 7], 16, 0.1, 0.03)]
FILE = {
    **{
        "periods": 10,
        "vehicles": 2,
        "capacity": 3,
        "outsourcing_cost": 40,
        "max_accepted": 7,
        "max_pickup": 2,
        "depot": [3, 6],
    },
    "locations": [dict(zip(("xy", "revenue", "probability", "drift"), site, strict=True)) for site in SITES],
}
SMALL = cargo.read_instance(FILE)


@cache
def least_bins(sizes, capacity):
    """By every choice of what shares a bin with the first size."""
    options = [
        1 + least_bins(tuple(size for size, own in zip(sizes[1:], shared, strict=True) if not own), capacity)
        for shared in itertools.product((0, 1), repeat=max(len(sizes) - 1, 0))
        if sizes and sizes[0] + np.dot(sizes[1:], shared) <= capacity
    ]
    return min(options, default=0)


@given(st.lists(st.integers(1, 7), min_size=1, max_size=8), st.integers(7, 12))
def test_packing_is_that_of_enumeration(sizes, capacity):
    bins, best = packing.pack(np.array(sizes), capacity), least_bins(tuple(sizes), capacity)
    assert np.bincount(bins, sizes).max() <= capacity and bins.max() + 1 == best
    assert packing.fewest_bins(np.array([sizes]), 7, capacity).tolist() == [best]
    ordered, place = np.sort(sizes)[::-1], np.zeros(len(sizes), dtype=int)
    assert packing._fit_by_milp(ordered, capacity, best, place) and np.bincount(place, ordered).max() <= capacity


@cache
def true_cost(state):
    """By every order of the pick-ups, and every way to cut it into routes."""
    stops = [(j, size) for j, units in enumerate(state, 1) for size in [2] * (units // 2) + [1] * (units % 2)]
    options = [(0, 0.0)] * (not stops)
    for order, cuts in itertools.product(
        set(itertools.permutations(stops)), itertools.product((0, 1), repeat=max(len(stops) - 1, 0))
    ):
        if stops and np.bincount(np.cumsum([0, *cuts]), [size for _, size in order]).max() <= 3:
            path = [site for (j, _), cut in zip(order, (1, *cuts), strict=True) for site in [0] * cut + [j]]
            options.append((1 + sum(cuts), SMALL.distances[path, [*path[1:], 0]].sum()))
    vehicles, distance = min(options)
    return distance + 40 * max(vehicles - 2, 0)


@cache
def true_value(period, state):
    if period == 10:
        return -true_cost(state)
    later, steps = true_value(period + 1, state), np.eye(3, dtype=int) if sum(state) < 7 else ()
    gains = [
        max(SITES[j][1] + true_value(period + 1, tuple((state + step).tolist())) - later, 0)
        for j, step in enumerate(steps)
    ]
    return later + sum(gain * (site[2] + period * site[3]) for gain, site in zip(gains, SITES, strict=False))


@pytest.fixture(scope="module")
def trainer():
    return cargo.Trainer(SMALL, labels=400)


def test_routes_and_the_exact_programme_are_those_of_enumeration(trainer):
    exact = trainer.policy("exact")
    assert exact.costs == pytest.approx([true_cost(tuple(state)) for state in exact.states.tolist()])
    assert exact.value == pytest.approx(true_value(0, (0, 0, 0)))


@pytest.mark.parametrize("state", [(3, 1, 2), (0, 2, 0), (1, 1, 1), (2, 2, 0)])
def test_the_routing_milp_has_the_true_cost(state):
    fixed = np.array(state)
    assert emlopt.solve(limits.routing_model(SMALL, fixed, fixed)).objective == pytest.approx(
        fixed @ SMALL.revenue - true_cost(state)
    )


@pytest.mark.parametrize("name", [name for name in cargo.POLICIES if name not in ("fcfs", "exact")] + ["fitted"])
def test_each_policy_beats_first_come_and_never_hindsight(trainer, name):
    episodes, exact = (
        SMALL.draw(8 if "mcts" in name or "replanned" in name else 300, np.random.default_rng(1)),
        trainer.policy("exact"),
    )
    policy = FittedPolicy(SMALL, trainer.labels) if name == "fitted" else trainer.policy(name)
    ours, first_come, best = (
        np.array(
            [state @ SMALL.revenue - true_cost(tuple(state.tolist())) for state in cargo.play(own, episodes).states]
        )
        for own in (policy, trainer.policy("fcfs"), exact)
    )
    assert first_come.mean() < ours.mean() and (ours <= exact.hindsight(episodes) + 1e-9).all()
    assert name not in ("fitted", "exact-learned") or ours.mean() > 0.93 * best.mean()


def test_single_answers_are_those_of_a_batch(trainer):
    policy, episode, state = trainer.policy(), SMALL.draw(1, np.random.default_rng(0)), [0, 0, 0]
    for period, (request, accepted) in enumerate(zip(episode[0], cargo.play(policy, episode).accepted[0], strict=True)):
        assert accepted == (request >= 0 and policy.accept(period, state, request + 1))
        state[request] += int(accepted)
    with pytest.raises(emlopt.InputError, match="location from 1 to 3"):
        policy.accept(0, [0, 0, 0], 0)


def test_the_features_are_statistics_of_what_is_visited():
    instance, state = cargo.generate_instance(7), np.array([2, 0, 1, 5, 0, 1, 3])
    sites = 1 + np.flatnonzero(state)
    samples = (
        state[state > 0],
        instance.distances[0, sites],
        np.array([instance.distances[pair] for pair in itertools.combinations(sites, 2)]),
    )
    expected = [
        [own.sum(), own.mean(), own.std(), *np.quantile(own, np.linspace(0, 1, 5), method="lower")] for own in samples
    ]
    assert learned_cost.features(instance, state[None])[0, 2:] == pytest.approx(np.ravel(expected))


def test_first_come_has_the_published_profits(data_dir):
    instance = cargo.read_instance(data_dir / "cargo/vrp_4_H.json")
    episodes = cargo.read_episodes(data_dir / "cargo/episodes_4.csv", instance)
    published = np.genfromtxt(data_dir / "cargo/published_4_H.csv", delimiter=",", names=True)["fcfs"]
    assert cargo.evaluate(cargo.Trainer(instance).policy("fcfs"), episodes).profits == pytest.approx(
        published, abs=0.01
    )


def command(folder, *options, episode="1;2;3;0;3;1;3;2;3;3", **changes):
    (folder / "a.json").write_text(
        json.dumps({key: value for key, value in (FILE | changes).items() if value is not None})
    )
    (folder / "e.csv").write_text("Week 1\n" + ";".join(f"T{period}" for period in range(10)) + f"\n\n{episode}\n")
    return main(["cargo", str(folder / "a.json"), "--episodes", str(folder / "e.csv"), *options])


def test_the_command_gives_routes_that_add_up_to_the_profit(tmp_path, capsys):
    assert (
        command(
            tmp_path,
            "--json",
            "--policy",
            "fcfs",
            "--plot",
            str(tmp_path / "a.png"),
            max_accepted=None,
            max_pickup=None,
        )
        == 0
    )
    (episode,) = json.loads(capsys.readouterr().out)["episodes"]
    paths = [[0, *(site for site, _ in route), 0] for route in episode["routes"]]
    assert episode["accepted"] == [period != 3 for period in range(10)]
    assert sorted(stop for route in episode["routes"] for stop in route) == [[1, 2], [2, 2], [3, 2], [3, 3]]
    assert episode["profit"] == pytest.approx(
        8 + 18 + 80 - 80 - sum(SMALL.distances[path[:-1], path[1:]].sum() for path in paths)
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"periods": 30}, "negative probability -0.01 in period 17"),
        ({"locations": FILE["locations"] * 2}, "sum past 1 in period 0"),
        ({"capacity": None}, "missing the key 'capacity'"),
        ({"capacity": "3"}, "Give a whole number"),
        ({"max_acepted": 3}, "unknown key 'max_acepted'"),
        ({"episode": "1;2;4;0;3;1;3;2;3;3"}, "row 4, column 'T2': '4' is an unknown location"),
        ({"locations": [{**FILE["locations"][1], "probability": 0.01}] * 30}, "too many states"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, capsys, changes, message):
    assert command(tmp_path, "--policy", "exact", **changes) == 1 and message in capsys.readouterr().err


def test_without_pyvrp_the_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyvrp", None)
    assert main(["cargo"]) == 1 and "`cargo` extra" in capsys.readouterr().err
