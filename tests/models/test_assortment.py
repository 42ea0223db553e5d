"""The knapsack, its layer, learning from a history, and `emlopt assort`."""

import itertools
import json
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, linprog, milp

import emlopt
from emlopt.models.assortment import (
    Bandit,
    Calibration,
    History,
    Knapsack,
    KnapsackLayer,
    Networks,
    Training,
    generate_retailer,
    learn,
    methods,
    plan_assortment,
    priced_model,
    shelf_of,
)
from emlopt.models.cli import main
from emlopt.solvers.combinatorial.knapsack import relax_knapsacks

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.sampled_from(["highs", "gurobi", "scip"]), st.booleans())
def test_the_offer_is_that_of_enumeration(seed, solver, limited):
    random = np.random.default_rng(seed)
    revenue, satisfaction = random.integers(-2, 9, 9), random.integers(80, 100, 9) / 100
    space, category = random.integers(1, 5, 9), random.choice(["a", "b"], 9)
    every = np.array(list(itertools.product((0, 1), repeat=9)))
    allowed = every @ (satisfaction - 0.9) >= -1e-9
    if limited:
        allowed &= (every @ space <= 11) & (every @ (category == "a") <= 3) & (every @ (category == "b") <= 3)
    knapsack = Knapsack(revenue, satisfaction, 0.9, shelf_of(9, 11, space, category, 3) if limited else None)
    offer, best = knapsack.solve(solver), (every @ revenue)[allowed].max()
    assert offer.status == "optimal" and offer.revenue == best == pytest.approx(
        emlopt.solve(knapsack.model(), solver).objective
    )
    for own in (offer, knapsack.rounded()):
        assert (every[allowed] == own.chosen).all(axis=1).any()
    relaxation = knapsack.relax()
    assert relaxation.bound == pytest.approx(emlopt.solve(knapsack.model(relaxed=True), solver).objective, abs=1e-6)
    if not limited:
        assert (np.abs(relaxation.shares - 0.5) < 0.5 - 1e-9).sum() <= 1
        assert knapsack.rounded().revenue >= relaxation.bound - np.abs(revenue).max()


@pytest.mark.parametrize("categories", [3, 40])
def test_the_core_loses_nothing_of_a_larger_problem(categories):
    random = np.random.default_rng(categories)
    revenue, satisfaction, space = random.lognormal(size=600), random.beta(8, 2, 600), random.uniform(1, 3, 600)
    shelf = shelf_of(600, 300, space, random.integers(categories, size=600).astype(str), 180 // categories)
    rows = LinearConstraint(np.vstack([0.9 - satisfaction, shelf.use.toarray()]), ub=[0, *shelf.limits])
    best = -milp(-revenue, constraints=rows, integrality=1, bounds=(0, 1)).fun
    offer = Knapsack(revenue, satisfaction, 0.9, shelf).solve()
    assert offer.status == "optimal" and offer.bound >= best - 1e-6 and offer.revenue >= best * (1 - 1e-4)


@given(SEEDS, st.integers(1, 4), st.booleans())
def test_the_forward_pass_is_the_solution_of_highs(seed, rows, tied):
    random = np.random.default_rng(seed)
    values, weights, limits = (
        random.normal(1, 1, (4, 15)),
        random.normal(0.5, 1, (4, rows, 15)),
        random.random((4, rows)),
    )
    values, weights, limits = (part.round() if tied else part for part in (values, weights, limits))
    shares = KnapsackLayer()(torch.tensor(values, requires_grad=True), torch.tensor(weights), torch.tensor(limits))
    for own, value, weight, limit in zip(shares.detach().numpy(), values, weights, limits, strict=True):
        solved = linprog(-value, weight, limit, bounds=(0, 1))
        assert own @ value == pytest.approx(-solved.fun, abs=1e-7) and (weight @ own <= limit + 1e-7).all()
        assert tied or own == pytest.approx(solved.x, abs=1e-7)


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("smoothing", [0.0, 0.3])
def test_the_gradient_is_that_of_finite_differences(rows, smoothing):
    random = np.random.default_rng(rows)
    arrays = (
        random.normal(1, 1, (3, 8)),
        random.normal(0.5, 1, (3, rows, 8)),
        random.random((3, rows)) * [[1], [1], [30]],
    )
    inputs = [torch.tensor(array, requires_grad=True) for array in arrays]
    assert torch.autograd.gradcheck(KnapsackLayer(smoothing, exact=False), inputs, eps=1e-5, atol=1e-4)
    exact, smooth = (
        torch.autograd.grad(KnapsackLayer(smoothing, own)(*inputs)[:, 0].sum(), inputs) for own in (True, False)
    )
    assert all(map(torch.allclose, exact, smooth))


def test_the_layer_refuses_by_name():
    with pytest.raises(emlopt.InputError, match="shapes"):
        KnapsackLayer()(torch.ones(2, 3), torch.ones(2, 4))
    with pytest.raises(emlopt.InputError, match="NaN"):
        KnapsackLayer()(torch.full((2, 3), np.nan), torch.ones(2, 3))
    with pytest.raises(emlopt.InputError, match="no solution"):
        relax_knapsacks(np.ones((1, 3)), np.ones((1, 1, 3)), -np.ones((1, 1)))


@pytest.fixture(scope="module")
def learned():
    retailer = generate_retailer(3, 2000, 10_000)
    return retailer, learn(retailer.history, retailer.features, 0.9, ["separate", "joint"], Training((4,), starts=1))


def test_joint_training_loses_less_and_both_keep_the_true_threshold(learned):
    retailer, items = learned
    scores = {name: methods.score(retailer, own.offer(0.9).chosen, 0.9) for name, own in items.items()}
    assert scores["joint"].regret < scores["separate"].regret < 0.2
    assert min(score.satisfaction for score in scores.values()) >= 0.9


def test_the_bandit_tries_items_that_the_model_leaves_out_and_gains(learned):
    retailer, items = learned
    bandit, random, offers = Bandit(items["separate"]), np.random.default_rng(0), []
    for _ in range(12):
        offers.append(bandit.offer(0.9))
        bandit.observe(offers[-1], *retailer.observe(offers[-1], random))
    static = items["separate"].offer(0.9).chosen
    assert (np.any(offers, axis=0) & ~static).sum() > 50
    assert retailer.regret(offers[-1], 0.9) < 0.8 * retailer.regret(static, 0.9)
    assert min(retailer.satisfaction[offer].mean() for offer in offers) >= 0.9


class Column:
    def __init__(self, number):
        self.number = number

    def predict(self, features):
        return features[:, self.number]


def test_calibration_undoes_the_favour_for_overestimated_items():
    met = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        truth = random.uniform(0.6, 1, 1200)
        features = np.column_stack([random.lognormal(size=1200), truth + random.normal(0, 0.08, 1200)])
        held_out = History(features[600:], features[600:, 0], truth[600:])
        items = Calibration(Networks(Column(0), Column(1)), held_out, features[:600]).matched(features[:600])
        offers = Knapsack(items.revenue, items.satisfaction, 0.9).rounded(), items.offer(0.9)
        met.append([truth[:600][offer.chosen].mean() for offer in offers])
    naive, calibrated = np.transpose(met)
    assert naive.max() < 0.9 and (calibrated >= 0.9).mean() >= 0.95 and calibrated.mean() < 0.92


def test_no_offer_is_assured_by_a_few_lucky_ratings():
    for seed in range(20):
        random = np.random.default_rng(seed)
        features = np.column_stack([random.lognormal(size=600), random.uniform(0.7, 1, 600)])
        held_out = History(features[300:], features[300:, 0], 1.0 * (random.random(300) < 0.85))
        with pytest.raises(emlopt.InputError, match="No offer meets"):
            Calibration(Networks(Column(0), Column(1)), held_out, features[:300]).matched(features[:300]).offer(0.9)


def test_prices_and_offer_match_a_grid_with_the_jointly_trained_networks(learned):
    retailer, items = learned
    networks, features = items["joint"].calibration.networks, retailer.features[:3]
    levels = np.linspace(-2, 2, 81)
    tables = np.array([networks.predict(np.column_stack([levels, np.tile(row[1:], (81, 1))])) for row in features])
    threshold = float(np.median(tables[:, 1]))
    options = [np.column_stack([[0, 0], [revenue, satisfaction - threshold]]) for revenue, satisfaction in tables]
    revenue, slack = options[0][:, :, None, None] + options[1][:, None, :, None] + options[2][:, None, None, :]
    m = priced_model(networks, features, 0, (np.full(3, -2.0), np.full(3, 2.0)), threshold)
    result = emlopt.solve(m, time_limit=30)
    assert result.status == "optimal" and result.objective == pytest.approx(revenue[slack >= 0].max(), rel=0.02)
    assert result.bound >= revenue[slack >= 0].max() - 1e-6 and pyo.value(m.satisfied.body) >= -1e-6


def shop(count, seed):
    random = np.random.default_rng(seed)
    price, brand = random.uniform(1, 9, count).round(2), random.choice(["good", "poor"], count)
    satisfaction = np.where(brand == "good", 0.99, 0.75) - 0.004 * price + random.normal(0, 0.003, count)
    columns = {"price": price, "brand": brand, "revenue": price * (10 - price), "satisfaction": satisfaction.round(4)}
    return pd.DataFrame({"item": [f"{seed}-{i}" for i in range(count)], **columns})


def test_learning_from_tables_and_deciding_prices():
    items, past = shop(24, 0), shop(400, 1)
    best, options = plan_assortment(items).offer.revenue, {"training": Training((6,), starts=1)}
    plan = plan_assortment(items[["item", "price", "brand"]], 0.9, past, **options)
    assert items.satisfaction[plan.offer.chosen].mean() >= 0.9 and items.revenue[plan.offer.chosen].sum() >= 0.9 * best
    assert plan.knapsack.solve().revenue == pytest.approx(plan.offer.revenue)
    unknown = plan_assortment(items.replace({"poor": "never seen"}), 0.9, past, **options)
    assert unknown.offered == plan.offered
    priced = plan_assortment(items, 0.9, past, price="Price", max_change=0.3, time_limit=30, **options)
    prices = priced.prices[priced.offer.chosen]
    assert (prices * (10 - prices)).sum() > best and np.abs(priced.prices / items.price - 1).max() <= 0.3 + 1e-6


def test_the_command_on_a_table_as_people_save_it(tmp_path, capsys):
    path, out = tmp_path / "items.csv", tmp_path / "out.csv"
    path.write_text("Spring range\n\n Item ;REVENUE;Satisfaction\r\n007;5,5;99%\r\n=1+1;9;82%\r\n08;8;80%\r\n")
    assert main(["assort", str(path), "--json", "--out", str(out), "--plot", str(tmp_path / "front.png")]) == 0
    assert json.loads(capsys.readouterr().out)["offer"] == ["007", "=1+1"] and "'=1+1,1," in out.read_text()
    assert main(["assort", str(path), "--capacity", "1"]) == 0 and "1 of 3 items: 007" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "threshold", "message"),
    [
        ("a,1,0.95\na,2,0.8", "0.9", "row 3, column 'item': 'a' is a duplicate of the id in row 2"),
        ("a,1,0.95\nb,,0.8", "0.9", "row 3, column 'revenue': the empty cell"),
        ("a,1,0.95\n,1,0.8", "0.9", "missing value"),
        ("a,1,95\nb,1,80", "0.9", "another scale"),
        ("a,1,0.95\nb,1,0.8", "90", "another scale"),
        ("a,1,0.85\nb,1,0.8", "0.9", "No item meets the threshold 0.9"),
        ("", "0.9", "no items"),
    ],
)
def test_bad_items_get_a_message(tmp_path, capsys, rows, threshold, message):
    (path := tmp_path / "items.csv").write_text(f"item,revenue,satisfaction\n{rows}\n")
    assert main(["assort", str(path), "--min-satisfaction", threshold]) == 1 and message in capsys.readouterr().err


def test_joint_training_without_torch_names_the_extra(monkeypatch, capsys):
    monkeypatch.setattr("emlopt.solvers.options.find_spec", lambda name: name != "torch" and find_spec(name))
    assert main(["assort", "--compare"]) == 1 and "`torch` extra" in capsys.readouterr().err


def test_the_comparison_from_the_command(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("emlopt.models.assortment.generate_retailer", lambda seed: generate_retailer(seed, 500, 3000))
    assert main(["assort", "--compare", "--seed", "2", "--json", "--plot", str(tmp_path / "front.png")]) == 0
    found = json.loads(capsys.readouterr().out)["methods"]
    assert set(found) == {"separate", "self-training", "joint"}
    assert all(0 < own["regret"] < 0.3 and own["satisfaction"] >= 0.9 for own in found.values())
