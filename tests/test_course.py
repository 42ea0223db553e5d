"""The lessons and their solutions run, and what their text claims is true of what they compute."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import jupytext
import numpy as np
import pytest
from pytest import approx

COURSE = Path(__file__).parent.parent / "examples" / "course"
LESSONS = sorted(path.stem for path in COURSE.glob("*.py"))


def oranges(lesson, solution):
    sales = lesson.net.predict(lesson.grid[:, None])
    assert lesson.r2 > 0.95 and lesson.result.objective == approx((lesson.grid * sales).max(), rel=1e-4)
    assert solution.margin == approx(((lesson.grid - 0.6) * sales).max(), rel=2e-4)
    assert solution.price_for_margin > lesson.best_price
    assert lesson.net.predict([[solution.price_for_supply], [solution.highest_price]]) == approx([500, 0], abs=0.2)


def one_relu(lesson, solution):
    for x in (0.2, 0.5, 1.9):
        assert lesson.allowed_range(lesson.big_m(), x) == approx((max(2 * x - 1, 0),) * 2, abs=1e-6)
    assert lesson.allowed_range(lesson.relaxed, 0.5) == approx((0, 0.75))
    assert solution.too_small == {0.75: approx((0.5, 0.5)), 1.5: (None, None)} and solution.relaxed == approx((0, 50))
    assert solution.binaries == 0 and solution.sizes == approx({x: abs(2 * x - 1) for x in solution.sizes})


def bounds(lesson, solution):
    guessed, intervals, by_lp = lesson.relaxations.values()
    assert guessed > intervals > by_lp > lesson.automatic.objective
    assert [own.objective for own in lesson.results.values()] == approx([lesson.automatic.objective] * 3, rel=3e-4)
    assert lesson.results["LP"].nodes < lesson.results["M = 1000"].nodes
    assert 0 < sum(solution.by_lp) < sum(solution.by_intervals) and solution.constrained < solution.by_lp[-1]
    assert solution.wrong.status == "optimal" and solution.wrong.objective != approx(lesson.automatic.objective, 1e-3)


def trees_and_tables(lesson, solution):
    assert lesson.at_optimum == approx(lesson.one.sold.output.value) and lesson.just_past < lesson.at_optimum
    assert lesson.result.status == "optimal" and solution.scores["trees", "trees"] == approx(lesson.result.objective)
    assert solution.with_rules < lesson.result.objective and solution.on_ladder < lesson.one.profit()
    assert solution.plan_with_rules.promotion.tolist().count("tasting") <= 1
    for own, other in (("trees", "network"), ("network", "trees")):
        assert solution.scores[own, own] > solution.scores[own, other]


def trust(lesson, solution):
    assert max(lesson.gaps["within the hull"], lesson.gaps["worst of 4"]) < lesson.gaps["one network"] / 2
    assert lesson.found.best.objective > 0.99 * lesson.true_best and solution.wins < 0.1
    for promises in (solution.by_region, solution.by_mood):
        assert (np.diff(promises) < 0.05).all()


def classifiers(lesson, solution):
    people = [list(lesson.applicant.values()), lesson.counterfactual, solution.single]
    assert lesson.bank.predict(people).tolist() == ["rejected", "approved", "approved"]
    assert lesson.bank.predict_proba([solution.safer])[0, 0] == approx(0.9, abs=1e-4)
    assert np.count_nonzero(~np.isclose(solution.single, people[0])) == 1
    assert lesson.reader.predict([lesson.image, lesson.fake]).tolist() == [3, 8]
    assert np.abs(lesson.fake - lesson.image).max() == approx(lesson.attack.objective, abs=1e-5)
    assert lesson.certificate.status == "infeasible"
    corners = lesson.image + 0.999 * solution.radius * np.random.default_rng(0).choice([-1, 1], (2000, 64))
    assert set(lesson.reader.predict(corners.clip(0, 1))) == {3}


def assortment(lesson, solution):
    small, large = (own["separate"] - own["joint"] for own in (lesson.regrets, solution.regrets))
    assert small > max(large, 0) and max(solution.true_means) < 0.9
    assert solution.loss == approx(solution.predicted_loss, rel=0.15)


def job_mapping(lesson, solution):
    assert lesson.toy_result.status == "optimal" and lesson.result.status == "feasible"
    assert all(lesson.plan.best.simulated.min() > own.simulated.min() for own in lesson.plan.baselines.values())
    assert solution.correlation < 0 and solution.trees.error > lesson.models.error
    assert solution.cores[0] == solution.cores[1] and solution.cores[2] < 4


def over_time(lesson, solution):
    assert all(earnings.gain(wise, blind)[0] > 0 for earnings, blind, wise in lesson.pairs.values())
    assert solution.gains[60] < 0.01 < solution.gains[10]
    assert (solution.with_hindsight >= lesson.freight.outcomes["exact"].profits - 1e-6).all()
    assert solution.values["weak"] < solution.values["strong"] and 0 < solution.information < 6


def confounded_prices(lesson, solution):
    assert lesson.promised > 0.05 and lesson.delivered < -0.02 and lesson.correlation > 0
    assert lesson.slope == approx(-1, abs=0.15) and lesson.revenue(lesson.planned) > 0.99 * lesson.revenue(10)
    assert lesson.plan.gain.share_low < lesson.true_gain < lesson.plan.gain.share_high
    assert lesson.plan.market.errors["log-linear"] > lesson.plan.market.errors["naive"]
    assert solution.slopes[0] == approx(-1, abs=0.3) and solution.slopes[0.1] > 0
    assert solution.widths[0.01] > 3 * solution.widths[0.1] and solution.fooled > 0


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_and_its_solution(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(COURSE / "solutions")
    solution = SimpleNamespace(**runpy.run_path(str(COURSE / "solutions" / f"{name}.py")))
    globals()[name[3:]](solution.lesson, solution)
    assert len([path for path in tmp_path.glob(f"{name[:2]}_*.png") if "solution_" not in path.name]) >= 2


@pytest.mark.parametrize("name", LESSONS)
def test_each_is_a_notebook_that_ends_with_exercises_which_all_have_a_solution(name):
    lesson, solution = (jupytext.read(folder / f"{name}.py") for folder in (COURSE, COURSE / "solutions"))
    assert lesson.metadata["jupytext"]["text_representation"]["format_name"] == "percent"
    assert {cell.cell_type for cell in lesson.cells} == {"markdown", "code"}
    exercises = [line[0] for line in lesson.cells[-1].source.split("## Exercises")[1].split("\n") if line[1:2] == "."]
    assert [cell.source[3] for cell in solution.cells if cell.source.startswith("## ")] == exercises != []
