import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import build, runner
from benchmarks.__main__ import main
from benchmarks.audit import disagreements, reevaluate
from benchmarks.families.pricing import PRICE_RANGE, _pricing
from benchmarks.instance import VARIANTS
from benchmarks.record import Record
from benchmarks.report import markdown
from benchmarks.tools import Budget, load_tool


def solved(tool, instance):
    host = instance.make_host()
    claim = load_tool(tool)(instance.trained, host, Budget())
    assert claim.proven
    return host, claim


def test_emlopt_and_omlt_agree_where_the_supply_binds():
    pytest.importorskip("omlt")
    instance = _pricing(2, VARIANTS["report"], predicts_revenue=True)
    objectives = []
    for tool in ("emlopt", "omlt-highs"):
        host, claim = solved(tool, instance)
        objective, violation = reevaluate(instance.trained, host, instance.make_host())
        assert objective == pytest.approx(claim.objective, rel=1e-5)
        assert violation < 1e-5
        assert host.model.supply.uslack() == pytest.approx(0, abs=1e-3)
        objectives.append(objective)
    assert objectives[0] == pytest.approx(objectives[1], rel=2e-4)


def test_the_command_reports_the_optimum_of_a_grid_and_reuses_the_peer(tmp_path, monkeypatch, capsys):
    pytest.importorskip("omlt")
    pytest.importorskip("pyscipopt")
    monkeypatch.setattr(runner, "STORE", tmp_path)
    assert main(["price-x-sales-1", "--json", str(tmp_path / "results.json")]) == 0
    assert "Geometric mean" in capsys.readouterr().out

    instance = build("price-x-sales-1")
    host, prices = instance.make_host(), np.linspace(*PRICE_RANGE, 100_001)
    sales = instance.trained.predict(np.column_stack(np.broadcast_arrays(prices, *host.rows[0].inputs[1:])))
    best = (prices * sales)[sales <= host.model.supply.ub].max()
    records = json.loads((tmp_path / "results.json").read_text())["records"]
    assert [record["objective"] for record in records] == pytest.approx([best, best], rel=2e-4)
    stored = runner.run("price-x-sales-1", "report", "omlt-scip", Budget(), reuse=True)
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
    assert "WRONG: catalogue-10: omlt-highs found" in markdown([ours, better], limit=60)
    assert "claims" in next(disagreements([replace(ours, claimed=5.1)]))


def test_a_time_out_counts_as_the_limit_and_an_unproven_instance_as_one():
    records = [
        Record("catalogue-10", "emlopt", 0.6, proven=True),
        Record("catalogue-10", "omlt-highs", 70),
        Record("catalogue-50", "emlopt", 60),
        Record("catalogue-50", "omlt-highs", 3, proven=True),
    ]
    table = markdown(records, limit=60)
    assert all(text in table for text in ("60 (time-out)", "≥ 100.0x", "| 1.0x", "| 10.0x"))
