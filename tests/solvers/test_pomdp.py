"""Decision diagrams, both file formats, both representations, and `emlopt pomdp`."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emlopt
from emlopt.models.cli import main
from emlopt.models.pomdp import TIGER
from emlopt.solvers import pomdp
from emlopt.solvers.pomdp import Action, Pomdp, Table
from emlopt.solvers.pomdp.diagrams import Diagrams
from emlopt.solvers.pomdp.perseus import represent

SIZES = {"w": 2, "x": 3, "y": 2, "z": 4}
SPUDD = """(variables (side l r)) // Where the tiger is.
(observations (noise l r))
init [* (side (l (0.5)) (r (0.5)))]
dd either [# side' [+ (sidel) (sider)]] enddd
action listen side (SAMEside)
  observe noise (side' (r (noise' (l (0.15)) (r (0.85)))) (l [+ (0.15) [* (0.7) (noisel)]])) endobserve
  cost (11) endaction
action left side (either) observe noise (0.5) endobserve cost (side (l (110)) (r (0))) endaction
action right side (either) observe noise (0.5) endobserve cost (side (l (0)) (r (110))) endaction
reward (10) discount 0.95
"""


@given(st.integers(0, 10**6))
def test_diagram_operations_are_those_of_arrays(seed):
    random, diagrams, names = np.random.default_rng(seed), Diagrams(SIZES), list(SIZES)
    scopes = [random.permutation(names)[: random.integers(5)].tolist() for _ in range(3)]
    tables = [Table(scope, random.integers(-1, 3, [SIZES[name] for name in scope])) for scope in scopes]
    (a, b, c), (f, g, h) = (
        (own.along(names) + np.zeros([*SIZES.values()]) for own in tables),
        map(diagrams.from_table, tables),
    )
    pairs = {
        diagrams.add(f, g): a + b,
        diagrams.multiply(diagrams.add(f, h), g): (a + c) * b,
        diagrams.divide(f, g): np.divide(a, b, out=0 * a, where=b != 0),
        diagrams.sum_out(f, "x"): a.sum(axis=1, keepdims=True) + 0 * a,
        diagrams.branch("x", [f, g, h]): np.stack([a[:, 0], b[:, 1], c[:, 2]], axis=1),
    }
    for root, expected in pairs.items():
        assert (diagrams.to_table(root).along(names) == expected).all() and diagrams.from_table(
            Table(names, expected)
        ) == root


@pytest.mark.parametrize("representation", ["arrays", "diagrams"])
@pytest.mark.parametrize(("read", "text"), [(pomdp.read_cassandra, TIGER), (pomdp.read_spudd, SPUDD)])
def test_the_tiger_has_its_known_value(read, text, representation):
    solution = pomdp.solve(read(text), 30, representation=representation)
    assert 19.369 < solution.lower_bound <= 19.3721 and 19.3711 <= solution.upper_bound < 19.375


def test_both_simulators_agree_with_the_bound_and_the_belief_follows_bayes():
    policy = pomdp.solve(pomdp.read_spudd(SPUDD)).policy
    assert policy.simulate(60).mean() == pytest.approx(19.37, abs=4)
    rewards = [policy._by_rewards(policy.action, np.random.default_rng(seed)) for seed in range(150)]
    assert np.mean(rewards) == pytest.approx(19.37, abs=7)
    belief = policy.update(policy.update(policy.start, "listen", {"noise": "l"}), "listen", {"noise": "l"})
    assert (
        policy.marginals(belief)["side"]["l"] == pytest.approx(0.85**2 / (0.85**2 + 0.15**2))
        and policy.action(belief) == "right"
    )


def random_model(seed):
    random, sizes = np.random.default_rng(seed), {"x": 2, "y": 3, "z": 2, "o": 2}

    def table(*names):
        values = random.random([sizes[name[0]] for name in names]) ** 3
        return Table(names, values / values.sum(axis=-1, keepdims=True))

    parents = {"x": ["x", "z"], "y": ["x'", "y"], "z": ["z"], "o": ["y'", "z"]}
    actions = {
        own: Action({name: table(*names, f"{name}'") for name, names in parents.items()}, [table("x", "y"), table("z")])
        for own in "ab"
    }
    return Pomdp({name: range(sizes[name]) for name in "xyz"}, {"o": range(2)}, actions, [table("y")], 0.6)


@pytest.mark.parametrize("seed", range(3))
def test_the_representations_agree(seed):
    model = random_model(seed)
    arrays, diagrams = (pomdp.solve(model, 5, 1e-3, representation=own) for own in ("arrays", "diagrams"))
    assert max(arrays.lower_bound, diagrams.lower_bound) <= min(arrays.upper_bound, diagrams.upper_bound) + 1e-9
    assert arrays.lower_bound == pytest.approx(diagrams.lower_bound, rel=2e-3)
    approximate = pomdp.solve(model, 0.3, representation="diagrams", cluster_states=1)
    policies = [own.policy for own in (arrays, diagrams, approximate)]
    marginals = [[*own.marginals(own.update(own.start, "a", {"o": 1}))["y"].values()] for own in policies]
    assert marginals[1:] == [pytest.approx(marginals[0])] * 2 and approximate.lower_bound is None
    assert approximate.policy.simulate(200).mean() == pytest.approx(arrays.lower_bound, rel=0.1)


def test_an_impossible_observation_is_an_error():
    for representation in ("arrays", "diagrams"):
        policy = pomdp.Policy(
            represent(pomdp.read_cassandra(TIGER.replace("0.85", "1").replace("0.15", "0")), representation)
        )
        sure = policy.update(policy.start, "listen", {"observation": "left"})
        with pytest.raises(emlopt.InputError, match="impossible"):
            policy.update(sure, "listen", {"observation": "right"})


def test_with_no_discount_a_policy_that_never_ends_and_a_huge_penalty_do_no_harm():
    text = """discount: 1 states: on end actions: work quit idle observations: 1 start: on
    T: * identity T: work : on 0.9 0.1 T: quit : on 0 1 O: * uniform
    R: work : on : * : * 1 R: quit : on : * : * -1e9 R: idle : on : * : * -1"""
    solution = pomdp.solve(pomdp.read_cassandra(text))
    assert [solution.lower_bound, solution.upper_bound] == pytest.approx([10, 10])
    assert solution.policy.simulate(2, choose=lambda _: "idle") == pytest.approx([-3000, -3000])


def test_every_form_of_cassandras_statements():
    text = """discount: 0.5 values: cost states: 3 actions: go observations: 2 start exclude: 0 2
    T: go : * uniform T: 0 : 1 0.5 0 0.5 O: go : * : 0 1 O: go : 2 0.25 0.75
    R: go : 1 : 2 4 8 R: go : 0 1 1 2 2 3 3 R: * : 2 : * : 1 4"""
    model = pomdp.read_cassandra(text)
    assert model.start[0].values.tolist() == [0, 1, 0]
    assert model.actions["go"].rewards[0].values == pytest.approx([-2, -3.5, -1])


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (
            TIGER,
            "0.15 0.85",
            "0.15 0.8",
            "line 9: the row of O for the action 'listen' and the state 'right' sums to 0.95",
        ),
        (TIGER, "T: listen", "T: hark", "line 7: 'hark' is unknown among the actions"),
        (TIGER, "T: * uniform", "T * uniform", "line 6"),
        (
            TIGER,
            "states: left right",
            "states: 99999999999999999999",
            "line 3: there are no states, or more than the limit",
        ),
        (TIGER, "states: left right", "states: 9000", "line 6: T has over the limit"),
        (TIGER, "0.95", "1", "rewards that do not end"),
        (SPUDD, "(0.85)", "(0.8)", "line 6: the distribution of 'noise' in the action 'listen' sums to 0.95"),
        (SPUDD, "SAMEside", "SAMEsite", "line 5: the name 'SAMEsite' is unknown"),
        (SPUDD, "(11)", "[+ " * 5000, "line 7: the nesting is deeper"),
        (SPUDD, "(r (0.5))", "(r (0.6))", "line 3: init sums to 1.1"),
        (SPUDD, "enddd", "", "line 5: 'action' stands where 'enddd' should"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_its_line_and_cause(text, old, new, message, tmp_path, capsys):
    (path := tmp_path / "model.txt").write_text(text.replace(old, new))
    assert main(["pomdp", str(path)]) == 1 and message in capsys.readouterr().err


@settings(max_examples=300)
@given(
    st.booleans(),
    st.lists(
        st.tuples(st.integers(0, 999), st.integers(0, 999), st.sampled_from(["", "-1", "1e99", "0", "*", "é", None])),
        min_size=1,
        max_size=3,
    ),
)
def test_a_mutated_file_is_a_model_or_a_clear_error(spudd, changes):
    words = re.findall(r"[()\[\]:\n]|[^\s()\[\]:]+", SPUDD if spudd else TIGER)
    for where, source, word in changes:
        words[where % len(words)] = words[source % len(words)] if word is None else word
    with suppress(emlopt.EmloptError):
        solution = pomdp.solve((pomdp.read_spudd if spudd else pomdp.read_cassandra)(" ".join(words)), 0.002)
        assert solution.lower_bound <= solution.upper_bound + 1e-6 * abs(solution.upper_bound) + 1e-6


def test_the_command_on_its_default(capsys, tmp_path):
    assert main(["pomdp", "--json", "--plot", str(tmp_path / "bounds.png")]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert round(answer["value"], 2) == round(answer["upper_bound"], 2) == 19.37


@pytest.mark.parametrize(
    ("name", "best_known", "least_bound"), [("Hallway", 0.9862, 1.2098), ("TagAvoid", -6.2871, -1.6239)]
)
def test_published_files_have_bounds_that_fit_the_known_ones(data_dir, name, best_known, least_bound):
    solution = pomdp.solve(pomdp.read_pomdp(data_dir / f"pomdp/{name}.pomdp"), 1)
    assert solution.lower_bound <= least_bound and best_known <= solution.upper_bound


def test_every_published_spudd_file_is_read(data_dir):
    states = {path.stem: pomdp.read_pomdp(path).states for path in (data_dir / "pomdp").glob("*.spudd")}
    assert (states["cycle25"], states["cppo3"], states["coffee3po"], states["RockSample_7_8"]) == (
        2**25,
        180,
        432,
        56 * 256,
    )


def test_a_variable_may_be_named_as_an_observation_with_one_more_letter():
    renamed = pomdp.read_spudd(SPUDD.replace("side", "noise1"))
    assert pomdp.solve(renamed, 2).lower_bound == pytest.approx(19.37, abs=0.02)


@pytest.mark.parametrize("representation", ["arrays", "diagrams"])
def test_a_simulation_counts_what_comes_after_its_longest_episode(representation, monkeypatch):
    monkeypatch.setattr("emlopt.solvers.pomdp.policy.LONGEST_EPISODE", 20)
    stay = pomdp.Action({"x": Table(["x", "x'"], np.eye(2))}, [Table([], -2)])
    model = pomdp.Pomdp({"x": [0, 1]}, {}, {"stay": stay}, [], 0.99)
    policy = pomdp.solve(model, 0.1, representation=representation).policy
    for run in (policy._by_rewards, policy._by_losses):
        assert run(policy.action, np.random.default_rng(0)) == pytest.approx(-200, rel=1e-3)
