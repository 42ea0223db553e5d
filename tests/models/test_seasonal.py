"""Pricing a season: against the whole tree of beliefs, round by round, and from the command."""

import json

import numpy as np
import pytest

import emlopt
from emlopt.models import seasonal
from emlopt.models.cli import main
from emlopt.models.seasonal.season import THRESHOLDS

DEMAND = seasonal.Demand([4, 8, 12], [1, 3, 2], [-0.4, -0.2, -0.35], [0.3, 0.3, 0.4])


def tree_value(season, time, stock, price, belief, rival=None):
    """`belief` is by guess, and with a rival, whose stock and price that is, also by its rule. It need not sum to 1."""
    if not (time and stock):
        return 0.0
    branches = [(None, belief)]
    if rival:
        moves = np.array([int(rival[0] / time < up) - int(rival[0] / time > down) for up, down in THRESHOLDS])
        asked = (rival[1] + moves).clip(0, 2)
        branches = [(own, belief * (asked == own)) for own in set(asked.tolist())]
    values = []
    for own in {min(max(price + move, 0), 2) for move in (-1, 0, 1)}:
        values.append(0.0)
        for theirs, weights in branches:
            ours = np.exp(DEMAND.a + DEMAND.b * DEMAND.prices[own])[:, None]
            other = (
                np.exp(DEMAND.a + DEMAND.b * season.rival_prices[theirs])[:, None] * (rival[0] > 0) if rival else 0.0
            )
            for sold, lost, appeal in ((1, 0, ours), (0, 1, other), (0, 0, 1.0)):
                if (after := weights * appeal / (1 + ours + other)).any():
                    later = tree_value(season, time - 1, stock - sold, own, after, rival and (rival[0] - lost, theirs))
                    values[-1] += sold * DEMAND.prices[own] * after.sum() + later
    return max(values)


@pytest.mark.parametrize(("stock", "rounds", "competitors"), [(2, 5, 0), (3, 4, 0), (2, 4, 1), (1, 3, 1)])
def test_the_value_is_that_of_the_whole_belief_tree(stock, rounds, competitors):
    season = seasonal.season_of(stock, rounds, competitors, DEMAND)
    comparison = seasonal.compare_policies(season, episodes=200, time_limit=30)
    solved, belief = comparison.solved, DEMAND.prior[:, None] * (np.full(4, 0.25) if competitors else 1)
    best = tree_value(season, rounds, stock, 1, belief, (stock, 1) if competitors else None)
    assert (
        solved.solution.lower_bound == pytest.approx(best, rel=1e-4)
        and best <= solved.solution.upper_bound + 1e-9 <= solved.known_demand + 2e-9
    )
    revenue = {name: own.mean() for name, own in comparison.earnings.samples.items()}
    assert revenue["pomdp"] == pytest.approx(best, rel=0.01) and max(revenue.values()) < 1.01 * best


def test_a_seller_learns_by_bayes_and_goes_on_from_its_file(tmp_path):
    seller, belief = seasonal.solve_season(seasonal.season_of(3, 8, 0, DEMAND), 1).seller(), DEMAND.prior
    for sold in (False, True, False):
        chance = 1 / (1 + np.exp(-DEMAND.a - DEMAND.b * seller.price))
        belief = belief * (chance if sold else 1 - chance)
        seller.record(sold)
    assert seller.belief == pytest.approx(belief / belief.sum()) and (seller.stock, seller.rounds_left) == (2, 5)
    seasonal.save_seller(seller, path := tmp_path / "policy.npz")
    loaded = seasonal.load_seller(path)
    assert loaded.policy.value(loaded.policy.start) == pytest.approx(seller.policy.value(seller.policy.start))
    assert [loaded.record(True), loaded.record(True)] == [seller.record(True), seller.record(True)]
    with pytest.raises(emlopt.InputError, match="sold out"):
        loaded.record(False)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(emlopt.InputError, match="cannot be read"):
        seasonal.load_seller(path)


def test_a_file_of_format_1_still_opens(request):
    seller = seasonal.load_seller(request.path.parents[1] / "files" / "seasonal_1.npz")
    assert (seller.stock, seller.rounds_left, len(seller.history)) == (1, 3, 1)
    assert seller.policy.value(seller.policy.start) == pytest.approx(
        tree_value(seller.season, 4, 2, 1, DEMAND.prior[:, None] * np.full(4, 0.25), (2, 1)), rel=1e-4
    )


def test_a_competitors_impossible_price_is_an_error():
    seller = seasonal.solve_season(season := seasonal.season_of(3, 3, 1, DEMAND), 0.1).seller()
    with pytest.raises(emlopt.InputError, match="impossible"):
        seller.record(False, [season.rival_prices[2]])


def test_the_prior_and_the_command_from_a_sales_file(tmp_path, capsys):
    random, path = np.random.default_rng(0), tmp_path / "sales.csv"
    prices = random.uniform(50, 150, 60).round(1)
    sold = random.binomial(50, 1 / (1 + np.exp(0.03 * prices - 2.5)))
    path.write_text(
        "Price;Sold;Customers\n"
        + "".join(f"{price};{own};50\n".replace(".", ",") for price, own in zip(prices, sold, strict=True))
    )
    demand = seasonal.fit_demand(path)
    assert [demand.prior @ demand.a, demand.prior @ demand.b] == pytest.approx([2.5, -0.03], rel=0.15)
    options = [
        "--stock",
        "3",
        "--rounds",
        "6",
        "--time-limit",
        "0.5",
        "--episodes",
        "20",
        "--plot",
        str(tmp_path / "a.png"),
    ]
    assert main(["seasonal", str(path), "--json", *options]) == 0
    assert json.loads(capsys.readouterr().out)["policies"]["pomdp"]["share_of_bound"] > 0.99
    assert main(["seasonal", "--stock", "100000"]) == 1 and "limit" in capsys.readouterr().err
