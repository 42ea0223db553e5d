"""Pickles hold the declaration under public names, and those of earlier releases keep opening."""

import gzip
import io
import pickle
import pickletools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pyomo.environ as pyo
import pytest
from hosts import box_model, random_mlp, solve_plainly

import emlopt
from emlopt import pickling

FOLDER = Path(__file__).parent / "files" / "pickles"
MODELS = sorted({path.name.removesuffix(".pickle.gz") for path in FOLDER.glob("*.gz")} - {"outcomes"})
# XGBoost warns of any model that another of its versions pickled, as scikit-learn does.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def released(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))


def copied(thing):
    """Through a pickle, which must name nothing of emlopt's but public names."""
    # This protocol spells out each name in one instruction.
    named = [text for code, text, _ in pickletools.genops(pickle.dumps(thing, 3)) if code.name == "GLOBAL"]
    assert {text for text in named if text.startswith("emlopt")} <= {f"emlopt {name}" for name in emlopt.__all__}
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_keeps_its_values_and_solves_again(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    m, result, values = released(name)
    twin = copied(m)
    for own in (m, twin):
        assert {variable.name: variable.value for variable in own.component_data_objects(pyo.Var)} == values
        assert own.p.output[(0, 0) if own.p.declaration.many else 0].value is not None
        assert tuple(own.p.rows_outside_data()) == result.outside_data
    for variable in twin.component_data_objects(pyo.Var):
        variable.value = None
    again = emlopt.solve(twin, gap=1e-7)
    assert again.status == result.status == "optimal"
    assert again.objective == pytest.approx(result.objective, abs=1e-5)


def test_a_released_model_follows_later_changes():
    m, _, _ = released("many_rows")
    net = m.p.declaration.model["object"]
    m.season, m.scaling_factor = -0.7, pyo.Suffix()
    m.x.fix(0.2)
    m.scaling_factor[m.x] = 10
    pyo.TransformationFactory("core.scale_model").apply_to(m)
    assert emlopt.solve(m).objective == pytest.approx(net.predict([[0.2, -0.7], [0.3, -0.5]]).sum())
    m, result, _ = released("formulated")
    assert solve_plainly(copied(m)) == pytest.approx(result.objective, abs=1e-6)
    m, _, _ = released("categories")
    assert [len(row.choices) for row in m.p.declaration.rows] == [2, 1]


def check_outcomes(outcomes):
    abstract, line, x = outcomes["abstract"]
    corners = np.array([[a, b] for a in (-1, 1) for b in (-1, 1)])
    best = line.predict(corners[corners.sum(axis=1) <= 0.5]).max()
    for result in (outcomes["result"], outcomes["solved"].result):
        assert result.status is emlopt.Status.optimal and "optimal" in str(result)
        assert result.history[-1].objective == pytest.approx(result.objective) == best
    m, front = outcomes["front"]
    front.points[-1].load()
    assert (m.x[0].value, m.p.output.value) == pytest.approx((-1, front.points[-1].first))
    assert outcomes["refinement"].best.objective == pytest.approx(np.sin(outcomes["refinement"].best.inputs[0]))
    assert outcomes["inspection"].inputs[0].shape[-1] == 2 and "Inputs" in str(outcomes["inspection"])
    ensemble = outcomes["ensemble"]
    quartile = np.quantile([member.predict([[0.5, 0.5]]) for member in ensemble.members], 0.25)
    assert emlopt.solve(box_model(ensemble, 2, 0.5, 0.5)).objective == pytest.approx(quartile)
    instance = abstract.create_instance()
    instance.goal = pyo.Objective(expr=instance.y)
    lowest = line.predict([np.where(line.coef_ > 0, x.min(axis=0), x.max(axis=0))])[0]
    assert emlopt.solve(instance).objective == pytest.approx(lowest)


def test_released_outcomes_open_and_pickle_under_public_names():
    check_outcomes(copied(released("outcomes")))
    check_outcomes(released("outcomes"))


def test_released_files_open_when_every_module_has_moved(tmp_path):
    """A copy of the package holds all its modules one folder down, so that no old path is left but the hook's."""
    source, package = Path(emlopt.__file__).parent, tmp_path / "emlopt"
    solvers = Path(emlopt.solvers.__file__).parent
    for path in [*source.rglob("*.py"), *solvers.rglob("*.py")]:
        place = path.relative_to(source) if path.is_relative_to(source) else "solvers" / path.relative_to(solvers)
        stays = str(place) in ("__init__.py", "old_pickles.py")
        target = package / place if stays else package / "moved" / place
        target.parent.mkdir(parents=True, exist_ok=True)
        text = path.read_text()
        if place.name != "old_pickles.py":
            text = text.replace("emlopt.", "emlopt.moved.").replace("moved.old_pickles", "old_pickles")
            text = re.sub(r"from emlopt import (?=tolerances|tuning)", "from emlopt.moved import ", text)
        target.write_text(text)
    script = f"""
import gzip, pickle, sys
# An editable installation would find the old paths in the checkout.
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in finder.__module__]
import emlopt
assert emlopt.__file__.startswith({str(tmp_path)!r})
for name in ("categories", "formulated", "onnx_path", "tree"):
    m, result, values = pickle.load(gzip.open({str(FOLDER)!r} + f"/{{name}}.pickle.gz"))
    assert result.history[-1].objective > -9 and m.x[0].value == values["x[0]"]
    assert abs(emlopt.solve(m, method="milp").objective - result.objective) < 1e-3, name
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_the_file_of_a_pickled_model_is_read_if_it_is_there_and_not_needed_if_it_is_gone(tmp_path):
    proto, path = released("onnx_proto")[0].p.declaration.model["object"], tmp_path / "line.onnx"
    onnx.save(proto, path)
    models = [box_model(model, 2) for model in (path, emlopt.Ensemble([path, proto]))]
    saved = pickle.dumps(copied(models))
    weights = proto.graph.initializer[0]
    weights.CopyFrom(onnx.numpy_helper.from_array(2 * onnx.numpy_helper.to_array(weights), "w"))
    onnx.save(proto, path)
    assert [emlopt.solve(m).objective for m in pickle.loads(saved)] == pytest.approx([6, 4.5])
    path.unlink()
    assert [emlopt.solve(m).objective for m in pickle.loads(saved)] == pytest.approx([3, 3])


def test_a_scaled_model_survives_a_pickle():
    m = box_model(net := random_mlp([1, 3, 1]), 1, 0.5, 0.5)
    m.scaling_factor = pyo.Suffix()
    m.scaling_factor[m.x], m.scaling_factor[m.net.output] = 4, 0.1
    pyo.TransformationFactory("core.scale_model").apply_to(m)
    for _ in range(2):
        m = copied(m)
        assert emlopt.solve(m).objective == pytest.approx(net.predict([[0.5]])[0])


def test_a_pickle_of_a_newer_format_is_refused(monkeypatch):
    m = box_model(random_mlp([1, 3, 1]), 1)
    for thing in (m, emlopt.solve(m)):
        with monkeypatch.context() as patch:
            for module in (pickling, sys.modules["emlopt.modeling.predictor.component"]):
                patch.setattr(module, "FORMAT_VERSION", pickling.FORMAT_VERSION + 1)
            file = io.BytesIO(pickle.dumps(thing))
        with pytest.raises(emlopt.InputError, match=r"pickled by a newer emlopt.*Upgrade"):
            pickle.load(file)
