"""The `emlopt` command, and the oranges study under it."""

import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.figure import Figure

from emlopt.models import pricing
from emlopt.models.cli import main
from emlopt.models.pricing import price_oranges
from emlopt.models.pricing.plot import plot_oranges

GRID = np.linspace(0.5, 4, 200_001)
TRUE_REVENUE = GRID * 500 * (1 - np.tanh(1.1 * (GRID - 2.1)))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            code = main(arguments)
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def run_in_new_process(*arguments, before="", after="pass", stdout=subprocess.PIPE):
    script = f"import sys\n{before}\nfrom emlopt.models.cli import main\ntry: sys.exit(main())\nfinally: {after}"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONUNBUFFERED": ""},
        timeout=120,
    )


def assert_refused(outcome, words):
    code, out, err = outcome
    assert code != 0
    assert out == ""
    assert err.startswith("emlopt: ")
    assert err.count("\n") == 1
    assert words in err


@pytest.mark.parametrize("solver", ["highs", "gurobi", "scip"])
def test_the_price_is_the_optimum_of_the_network_on_a_grid(solver):
    study = price_oranges(solver=solver)
    network, seen = study.demand.network, study.demand.training.price
    grid = np.linspace(seen.min(), seen.max(), 200_001)
    assert [weights.shape for weights in network.coefs_] == [(1, 10), (10, 10), (10, 10), (10, 1)]
    assert study.result.status == "optimal"
    assert study.best.revenue == pytest.approx((grid * network.predict(grid[:, None])).max(), rel=1e-4)
    assert study.best.units == pytest.approx(network.predict([[study.best.price]])[0], rel=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_every_seed_fits_well_and_comes_near_the_true_optimum(seed):
    study = price_oranges(seed)
    assert study.demand.r2 > 0.93
    assert np.interp(study.best.price, GRID, TRUE_REVENUE) > 0.97 * TRUE_REVENUE.max()


def test_held_out_days_do_not_change_the_network():
    price = np.linspace(1, 3, 50)
    first = pricing.learn_demand(pricing.Sales(price, 100 / price), np.random.default_rng(0))
    spoiled = np.where(np.isin(price, first.held_out.price), 5 * price, 100 / price)
    second = pricing.learn_demand(pricing.Sales(price, spoiled), np.random.default_rng(0))
    assert np.array_equal(first.units(price), second.units(price))
    assert second.r2 < 0 < 0.9 < first.r2


def test_json_holds_the_three_prices(run):
    code, out, err = run("price", "--json", "--seed", "3", "--plot", "plot.png")
    data, demand = json.loads(out), price_oranges(3).demand
    (best,) = data["plan"]
    days = [day for part in (demand.training, demand.held_out) for day in np.c_[part.price, part.units]]
    assert (code, err, data["status"], data["data"]) == (0, "", "optimal", "generated")
    assert best["revenue"] == pytest.approx(data["objective"])
    assert best["true_revenue"] == pytest.approx(np.interp(best["price"], GRID, TRUE_REVENUE))
    assert [data["best_tried"]["price"], data["best_tried"]["units"]] == list(max(days, key=np.prod))
    assert data["true_optimum"]["price"] == pytest.approx(GRID[TRUE_REVENUE.argmax()], abs=1e-4)


def test_text_shows_the_three_prices_and_says_that_the_data_is_generated(run):
    code, out, _ = run("price")
    study, words = price_oranges(), " ".join(out.split())
    assert code == 0
    assert "generated" in words
    assert f"best price {study.best.price:.2f}" in words
    assert f"best tried price {study.best_tried.price:.2f}" in words
    assert "true optimum 1.66" in words


def test_the_seed_fixes_the_result():
    assert price_oranges(1).best == price_oranges(1).best != price_oranges(2).best


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.png", b"\x89PNG"), ("b c.SVG", b"<?xml"), ("d.pdf", b"%PDF"), ("e.jpg", b"\xff\xd8")],
)
def test_the_plot_replaces_a_file_and_leaves_no_other(run, name, start):
    Path(name).write_text("old")
    assert run("price", "--plot", name)[0] == 0
    assert Path(name).read_bytes().startswith(start)
    assert list(Path().iterdir()) == [Path(name)]


def test_the_plot_marks_the_three_prices():
    study = price_oranges()
    markers, _ = plot_oranges(study).axes[1].get_legend_handles_labels()
    assert [marker.get_offsets()[0].tolist() for marker in markers] == [
        [point.price, point.revenue] for point in (study.best, study.best_tried, study.true_optimum)
    ]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("plot.txt", "no known format"),
        ("", "no known format"),
        ("missing/plot.png", "there is no folder"),
        ("folder.png", "not a writable file"),
        pytest.param("x" * 300 + ".png", "too long", id="long name"),
    ],
)
def test_a_bad_plot_file_is_refused_before_the_work(run, monkeypatch, path, words):
    monkeypatch.setattr(pricing, "price_oranges", Mock(side_effect=AssertionError("the work started")))
    Path("folder.png").mkdir()
    assert_refused(run("price", "--plot", path), words)
    assert list(Path().iterdir()) == [Path("folder.png")]


def test_a_plot_that_fails_midway_leaves_the_old_file(run, monkeypatch):
    def fill_the_disk(figure, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Figure, "savefig", fill_the_disk)
    Path("plot.png").write_text("old")
    assert_refused(run("price", "--plot", "plot.png"), "'plot.png': no space left")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("prise", "price"),
        ("price --colour", "--colour"),
        ("price --seed x", "--seed"),
        ("price --seed -1", "seed is -1"),
        ("price --solver cplex", "'highs'"),
        ("price --time-limit -1", "number of seconds"),
        ("price --time-limit nan", "number of seconds"),
    ],
)
def test_a_bad_argument_is_one_line(run, arguments, words):
    assert_refused(run(*arguments.split()), words)


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "gurobipy", None)
    assert_refused(run("price", "--solver", "gurobi"), "`gurobi` extra")


def test_ctrl_c_is_one_line(run, monkeypatch):
    monkeypatch.setattr(pricing, "price_oranges", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    assert run("price") == (130, "", "emlopt: interrupted\n")


def test_a_reader_that_leaves_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = run_in_new_process("price", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_price_loads_no_optional_package_and_prints_only_json():
    optional = {"torch", "onnxscript", "skl2onnx", "gurobipy", "pyscipopt", "lightgbm", "xgboost", "pandas"}
    refuse_them = (
        "class Refuse:\n"
        "    def find_spec(name, *_):\n"
        f"        if name in {optional}: raise ModuleNotFoundError(name, name=name)\n"
        "sys.meta_path.insert(0, Refuse)"
    )
    done = run_in_new_process("price", "--json", before=refuse_them)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["status"] == "optimal"


def test_help_loads_no_heavy_package():
    done = run_in_new_process("--help", after="print(*sys.modules, file=sys.stderr)")
    assert (done.returncode, "price" in done.stdout) == (0, True)
    assert not {"numpy", "pyomo", "matplotlib", "networkx"} & set(done.stderr.split())


def test_version_and_help_without_arguments(run):
    assert run("--version") == (0, f"emlopt {version('emlopt')}\n", "")
    assert run() == run("--help")
