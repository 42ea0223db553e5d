import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks import build
from benchmarks.__main__ import main
from benchmarks.calibrate import calibrate
from benchmarks.families.chain import _pendulum
from benchmarks.families.many_inputs import Boxed, _convolutional, _diabetes
from benchmarks.families.pricing import PRICE_RANGE, _pricing
from benchmarks.families.single_row import _xgboost, boosted_trees, generated
from benchmarks.harness import runner
from benchmarks.harness.audit import disagreements, reevaluate
from benchmarks.harness.instance import VARIANTS, Variant
from benchmarks.harness.record import Record
from benchmarks.harness.report import markdown
from benchmarks.harness.results import Results
from benchmarks.harness.worker import measure
from benchmarks.tools import Budget, Claim, load_tool

PEERS = {"omlt-highs": "omlt", "gurobi-ml": "gurobi_ml", "pyscipopt-ml": "pyscipopt_ml"}
SMALL = {
    "trees": lambda: generated(partial(boosted_trees, 3, 3), 3, VARIANTS["tuning"], budget=True),
    "xgboost": lambda: generated(_xgboost, 3, Variant("small", 1, 0.03), budget=True),
    "convolutions": lambda: _convolutional(3, 0.005, Variant("small", 1, 0.25)),
    "chain": lambda: _pendulum(8, 3, VARIANTS["tuning"]),
}


def solved(tool, instance):
    host = instance.make_host()
    claim = load_tool(tool)(instance.trained, host, Budget(threads=1))
    assert claim.proven
    return host, claim


def test_emlopt_and_omlt_agree_where_the_supply_binds():
    pytest.importorskip("omlt")
    instance = _pricing(2, VARIANTS["tuning"], predicts_revenue=True)
    objectives = []
    for tool in ("emlopt", "omlt-highs"):
        host, claim = solved(tool, instance)
        objective, violation = reevaluate(instance.trained, host, instance.make_host())
        assert objective == pytest.approx(claim.objective, rel=1e-5)
        assert violation < 1e-5
        assert host.model.supply.uslack() == pytest.approx(0, abs=1e-3)
        objectives.append(objective)
    assert objectives[0] == pytest.approx(objectives[1], rel=2e-4)


@pytest.mark.parametrize(
    # PySCIPOpt-ML 1.4 cannot read the models of XGBoost 3.
    ("kind", "peer"),
    [(kind, peer) for kind in SMALL for peer in PEERS if (kind, peer) != ("xgboost", "pyscipopt-ml")],
)
def test_each_peer_is_given_the_problem_that_emlopt_solves(kind, peer):
    pytest.importorskip(PEERS[peer])
    instance = SMALL[kind]()
    host, claim = solved("emlopt", instance)
    objective, _ = reevaluate(instance.trained, host, instance.make_host())
    assert objective == pytest.approx(claim.objective, abs=1e-5)
    assert solved(peer, instance)[1].objective == pytest.approx(objective, rel=2e-4, abs=1e-5)


def test_the_command_reports_the_optimum_of_a_grid_and_survives_an_interruption(tmp_path, monkeypatch, capsys):
    pytest.importorskip("omlt")
    pytest.importorskip("pyscipopt")
    monkeypatch.setattr(runner, "STORE", tmp_path)
    started, run_worker = [], runner._run_worker

    def interrupted_once(arguments, *rest):
        started.append(arguments[2])
        if len(started) == 2:
            raise KeyboardInterrupt
        return run_worker(arguments, *rest)

    monkeypatch.setattr(runner, "_run_worker", interrupted_once)
    command = ["price-x-sales-1", "--set", "tuning", "--tools", "emlopt", "omlt-scip", "--resume"]
    command += ["--json", str(tmp_path / "results.json")]
    with pytest.raises(KeyboardInterrupt):
        main(command)
    assert main(command) == 0
    assert started == ["emlopt", "omlt-scip", "omlt-scip"]
    report = capsys.readouterr().out
    assert "price-x-sales, against OMLT" in report
    assert main(["--from-json", command[-1], "--plot", str(tmp_path / "times.svg")]) == 0
    assert capsys.readouterr().out == report
    assert "price-x-sales-1" in (tmp_path / "times.svg").read_text()
    with pytest.raises(SystemExit):
        main([*command, "--threads", "1"])
    assert "another threads" in capsys.readouterr().err

    instance = build("price-x-sales-1", "tuning")
    host, prices = instance.make_host(), np.linspace(*PRICE_RANGE, 100_001)
    sales = instance.trained.predict(np.column_stack(np.broadcast_arrays(prices, *host.rows[0].inputs[1:])))
    best = (prices * sales)[sales <= host.model.supply.ub].max()
    records = json.loads((tmp_path / "results.json").read_text())["records"]
    assert [record["objective"] for record in records] == pytest.approx([best, best], rel=2e-4)
    stored = runner.run("price-x-sales-1", "tuning", "omlt-scip", Budget(), reuse=True)
    assert stored == replace(Record(**records[1]), stored=True)


def test_a_solution_is_judged_by_the_prediction_and_not_by_its_own_outputs():
    instance = build("price-x-sales-1", "tuning")
    host = instance.make_host()
    host.model.price[0].value, host.model.sales[0].value = 0.5, 0.0
    sales = instance.trained.predict([[0.5, *host.rows[0].inputs[1:]]])[0]
    objective, violation = reevaluate(instance.trained, host, instance.make_host())
    assert objective == pytest.approx(0.5 * sales)
    assert violation > 0.1


@pytest.mark.parametrize("sign", [1, -1])
def test_an_objective_past_another_tools_bound_is_flagged(sign):
    ours = Record("catalogue-10", "emlopt", 1, maximise=sign > 0, claimed=5, objective=5, bound=5)
    worse = replace(ours, tool="omlt-highs", claimed=5 - sign, objective=5 - sign, bound=5 + sign)
    assert not list(disagreements([ours, worse]))
    better = replace(worse, claimed=5 + sign, objective=5 + sign)
    assert "WRONG: catalogue-10: omlt-highs found" in markdown([ours, better])
    assert "claims" in next(disagreements([replace(ours, claimed=5.1)])).text


def test_a_time_out_counts_as_the_limit_and_an_unproven_instance_as_one():
    records = [
        Record("catalogue-10", "emlopt", 0.6, proven=True),
        Record("catalogue-10", "omlt-highs", 70),
        Record("catalogue-50", "emlopt", 60),
        Record("catalogue-50", "omlt-highs", 3, proven=True),
    ]
    table = markdown(records)
    assert all(text in table for text in ("| > 60", "≥ 100.0x", "| 1.0x", "| 10.0x"))


def test_the_report_names_what_misses_a_target():
    table = markdown(
        [
            Record("chain-5", "emlopt", 2, proven=True),
            Record("chain-5", "omlt-highs", 8, proven=True),
            Record("chain-5", "emlopt-gurobi", 1.5, proven=True),
            Record("chain-5", "gurobi-ml", 1, proven=True),
            Record("chain-8", "emlopt", 61, overrun=1),
            Record("chain-8", "gurobi-ml", 0, too_large=True),
        ]
    )
    assert all(text in table for text in ("5x: chain-5 (4.0x)", "+0.50 s", "1.00 s past 60 s", "too large"))
    assert "against gurobi-ml | 1 | 0.5x | 2x | no" in " ".join(table.split())


@pytest.mark.parametrize(("tool", "exit_code"), [("omlt-highs", 0), ("emlopt", 1), ("emlopt-gurobi", 1)])
def test_an_untrue_solution_is_marked_and_fails_the_run_only_if_it_is_emlopts(tool, exit_code, tmp_path, capsys):
    results = Results({})
    results.add(Record("trees-3", tool, 2, proven=True, claimed=5, objective=4, bound=5))
    results.write(tmp_path / "results.json")
    assert main(["--from-json", str(tmp_path / "results.json")]) == exit_code
    assert "2.00 †" in capsys.readouterr().out


def test_a_model_past_the_licence_is_too_large_and_no_error():
    pytest.importorskip("gurobi_ml")
    record = measure("catalogue-50", "tuning", "gurobi-ml", Budget(1, 1))
    if record.ran:
        pytest.skip("This Gurobi licence has no size limit.")
    assert record.too_large
    assert not list(disagreements([record]))


def test_an_instance_without_its_data_is_skipped_with_the_reason(monkeypatch, capsys):
    monkeypatch.delenv("EMLOPT_DATA", raising=False)
    assert main(["catalogue-8"]) == 0
    assert "Skipped catalogue-8: EMLOPT_DATA" in capsys.readouterr().out


def test_calibration_stops_at_the_first_radius_that_the_peer_does_not_prove():
    def peer(trained, host, budget):
        return Claim(host.model.x[0].ub < 0.3, None, None)

    assert calibrate(Boxed(_diabetes, 0.2, 0, 0), VARIANTS["tuning"], peer) == pytest.approx(0.2 * 1.25**2, abs=1e-3)
