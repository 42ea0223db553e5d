"""The thermal simulator, the mapping model, and `emlopt map-jobs`."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pyomo.environ as pyo
import pytest
from hosts import random_mlp

import emlopt
from benchmarks.mapping.exact import best_by_enumeration
from emlopt.models import scc
from emlopt.models.cli import main

SMALL = scc.Chip(2, 2, 2)


@pytest.fixture(scope="module")
def models():
    return scc.train_models(scc.design_runs(SMALL, 400))


def test_the_steady_state_is_that_of_the_closed_form():
    chip, thermal = scc.Chip(3, 4, 2), scc.Thermal(limit=1e9, duration=6)
    cpi = np.random.default_rng(0).uniform(0.5, 9, 12)
    joined = thermal.lateral * (np.abs(chip.places[:, None] - chip.places).sum(axis=2) == 1)
    conductance = np.diag(joined.sum(axis=1) + thermal.to_room(chip)) - joined
    steady = thermal.room + np.linalg.solve(conductance, thermal.idle + thermal.busy / (1 + cpi / thermal.overhead))
    run = scc.simulate(chip, np.column_stack([cpi, cpi]), thermal)
    assert run.last_temperature == pytest.approx(steady, abs=1e-6) and (run.efficiency == 1).all()


def test_energy_is_conserved_while_the_controller_holds_the_limit():
    chip, thermal = scc.Chip(3, 2, 4), scc.Thermal()
    loads = np.random.default_rng(0).uniform(0.5, 2.5, (70, 6, 4))
    run = scc.simulate(chip, loads)
    stored = thermal.capacity * (run.last_temperature - thermal.room)
    assert (run.drawn - run.shed).sum(axis=1) == pytest.approx(stored.sum(axis=1))
    assert run.efficiency.min() < 0.8 and run.temperature.max() < thermal.limit + 0.5
    assert (scc.simulate(chip, loads[69]).efficiency == run.efficiency[69]).all()


def test_a_core_has_up_to_eight_neighbours():
    loads = np.arange(1.0, 25).reshape(12, 2)
    assert scc.Chip(3, 4, 2).features(loads)[0] == pytest.approx([1.5, 1, (3.5 + 9.5 + 11.5) / 3, (150 - 26) / 8])


@pytest.mark.parametrize("solver", ["highs", "gurobi"])
@pytest.mark.parametrize("objective", ["count", "worst"])
def test_the_optimum_is_that_of_enumeration(models, objective, solver):
    workload = scc.generate_workload(8, 2)
    result = emlopt.solve(scc.mapping_model(workload, models, SMALL, objective), solver, 60)
    best = best_by_enumeration(workload.cpi, models, SMALL)[objective]
    assert result.status == "optimal" and result.objective == pytest.approx(best, rel=1e-4)


def test_the_least_cpi_is_exact_where_a_lower_one_would_pay():
    models, workload = scc.CoreModels([random_mlp([4, 4, 1], seed) for seed in range(4)]), scc.generate_workload(8, 0)
    result = emlopt.solve(scc.mapping_model(workload, models, SMALL, "worst"), method="milp")
    assert result.objective == pytest.approx(best_by_enumeration(workload.cpi, models, SMALL)["worst"], rel=1e-4)


def test_pins_cores_that_are_off_and_added_constraints_hold_through_refinement(models):
    def apart(m):
        m.apart = pyo.Constraint(range(4), rule=lambda m, k: m.assign[1, k] + m.assign[2, k] <= 1)

    workload = replace(scc.generate_workload(5, 1), pinned={"0": 2}, off={1})
    plan = scc.map_jobs(workload, models, "worst", chip=SMALL, constrain=apart, refinements=2)
    for mapping in (*plan.rounds, *plan.baselines.values()):
        assert mapping.cores[0] == 2 and 1 not in mapping.cores and np.bincount(mapping.cores).max() <= 2
    assert all(mapping.cores[1] != mapping.cores[2] for mapping in plan.rounds)


@pytest.mark.parametrize("kind", ["network", "tree"])
def test_the_command_saves_models_that_give_the_same_answer_when_loaded(kind, tmp_path, capsys):
    (path := tmp_path / "jobs.csv").write_text("Batch\nJob;CPI\n01;0,7\n02;1,5\n03;40\n04;0,9\n05;2,5\n06;1\n07;3\n")
    command, nets = (
        ["map-jobs", str(path), "--grid", "2x2", "--slots", "2", "--objective", "worst"],
        str(tmp_path / "nets"),
    )
    assert main([*command, "--json", "--model", kind, "--save-nets", nets, "--refine", "0"]) == 0
    first = json.loads(capsys.readouterr().out)
    assert first["outside_training"] == ["03"] and len(first["cores"]) == 7 and first["validation_error"] < 0.03
    assert main([*command, "--nets", nets, "--plot", str(tmp_path / "chip.png")]) == 0
    assert f"{first['objective']:.4f}" in capsys.readouterr().out


def test_models_of_the_simulator_are_refined_by_default_even_when_saved_and_others_are_not(tmp_path):
    thermal, workload = scc.Thermal(limit=66.0, sink=(0.05, 0.04)), scc.generate_workload(8, 3)
    trained = scc.train_models(scc.design_runs(SMALL, 60, thermal))
    trained.save(tmp_path)
    loaded = scc.load_models(tmp_path, SMALL)
    assert loaded.thermal_for(SMALL) == thermal and loaded.thermal_for(scc.Chip(4, 1, 2)) is None
    plan = scc.map_jobs(workload, loaded, "worst", chip=SMALL)
    assert plan.best.simulated == pytest.approx(
        scc.simulate(SMALL, SMALL.loads(workload.cpi, plan.best.cores), thermal).efficiency
    )
    onnx.save(emlopt.to_onnx(trained.models[0], 4), tmp_path / "core_00.onnx")
    foreign = scc.map_jobs(workload, scc.load_models(tmp_path, SMALL), "worst", chip=SMALL)
    assert len(foreign.rounds) == 1 < len(plan.rounds) and "not trained on this simulator" in str(foreign)


@pytest.mark.parametrize("kind", ["network", "tree"])
def test_a_saved_model_predicts_the_same_in_onnxruntime(kind):
    lines = scc.design_runs(SMALL, 100).by_core[0]
    model = scc.train_models(scc.Runs([lines]), kind).models[0]
    session = onnxruntime.InferenceSession(emlopt.to_onnx(model, 4).SerializeToString())
    (predicted,) = session.run(None, {session.get_inputs()[0].name: lines[:, :4].copy()})
    assert predicted.ravel() == pytest.approx(model.predict(lines[:, :4]), abs=1e-6)


def test_bad_input_gets_a_message(models, tmp_path, capsys):
    def refusal(rows, *options):
        (path := tmp_path / "jobs.csv").write_text("job,cpi\n" + "".join(f"j{i},{cpi}\n" for i, cpi in enumerate(rows)))
        assert main(["map-jobs", str(path), "--grid", "2x2", "--slots", "2", "--nets", str(tmp_path), *options]) == 1
        return capsys.readouterr().err

    assert "more jobs than slots" in refusal([1] * 9) and "more jobs than slots" in refusal([1] * 7, "--off", "0")
    assert "row 3, column 'cpi': '0' is not positive" in refusal([1, 0])
    assert "core_00.onnx' is missing" in refusal([1, 2])
    models.save(tmp_path)
    onnx.save(emlopt.to_onnx(random_mlp([3, 2, 1], 0), 3), tmp_path / "core_02.onnx")
    assert "core_02.onnx" in (message := refusal([1, 2])) and "3 inputs" in message


def test_the_published_nets_give_what_is_reported_and_beat_the_papers_mapping(data_dir):
    workload, chip = scc.read_workload(data_dir / "scc/workloads/workload_00.csv"), scc.Chip()
    models = scc.load_models(data_dir / "scc/nets", chip)
    best = scc.map_jobs(workload, models, "worst", time_limit=12).best
    sessions = [onnxruntime.InferenceSession(path) for path in models.models]
    features = chip.features(chip.loads(workload.cpi, best.cores))
    true = [
        own.run(None, {own.get_inputs()[0].name: line[None]})[0].item()
        for own, line in zip(sessions, features, strict=True)
    ]
    assert best.predicted == pytest.approx(true, abs=1e-5) and 0.77 < min(true) <= best.result.bound


def test_training_on_the_authors_runs(data_dir):
    assert scc.train_models(scc.read_runs(data_dir / "scc/training", scc.Chip(1, 2))).error < 0.01
