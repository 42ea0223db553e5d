"""JANOS's scholarship problem: offer merit aid within a budget, for the most students expected to enrol.

Run with `python -m benchmarks.enrolment`. It needs the third-party data in `EMLOPT_DATA`.
"""

import time
import warnings
from typing import Any

import pandas as pd
import pyomo.environ as pyo
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import emlopt
from benchmarks.data import data_folder

CLASSIFIERS = {
    "logistic": LogisticRegression(),
    "MLP 2x10": MLPClassifier((10, 10), max_iter=60, random_state=0),
    "LightGBM, 100 trees": LGBMClassifier(verbose=-1),
}


def offer_aid(model: Any, applicants: pd.DataFrame) -> emlopt.Result:
    m = pyo.ConcreteModel()
    m.merit = pyo.Var(applicants.index, bounds=(0, 2.5))
    m.enrols = emlopt.Predictor(model, applicants.assign(merit=list(m.merit.values())))
    m.budget = pyo.Constraint(expr=sum(m.merit.values()) <= 0.2 * len(applicants))
    m.expected = pyo.Objective(expr=sum(m.enrols.output[:, 1]), sense=pyo.maximize)
    return emlopt.solve(m, time_limit=120)


def main() -> None:
    folder = data_folder("enrolment")
    history = pd.read_csv(folder / "college_student_enroll-s1-1.csv")
    applicants = pd.read_csv(folder / "college_applications6000.csv")[["SAT", "GPA"]]
    print("| Classifier | Applicants | Time (s) | Status | Expected to enrol |\n| --- | --- | --- | --- | --- |")
    for name, classifier in CLASSIFIERS.items():
        with warnings.catch_warnings(action="ignore"):
            model = make_pipeline(StandardScaler(), classifier).fit(history[["SAT", "GPA", "merit"]], history.enroll)
        for count in (500, 6000):
            started = time.perf_counter()
            result = offer_aid(model, applicants.head(count))
            seconds = time.perf_counter() - started
            print(f"| {name} | {count} | {seconds:.2f} | {result.status} | {result.objective:.2f} |", flush=True)


if __name__ == "__main__":
    main()
