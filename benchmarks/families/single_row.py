"""One use of one model with 2 to 12 free inputs: the families of small networks and of tree ensembles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.preprocessing import scale

from benchmarks.harness.instance import Case, Host, Instance, Row, Variant
from benchmarks.training import Floats, predict, train, train_network

OBSERVATIONS = 2000
HILLS = 12
NOISE = 0.05
# A limit as a share of what the best sampled point uses, so that the limit binds.
BUDGET_SHARE = 0.6
# Body mass, blood pressure, triglycerides and blood sugar.
TREATABLE = (2, 3, 8, 9)

# Trains on inputs and targets, and describes what it trained.
Learner = Callable[[Floats, Floats, Variant], tuple[Any, str]]


def few_inputs() -> dict[str, Case]:
    return {
        "few-inputs-2": Case(partial(generated, partial(_network, 3, 24), 2, budget=False)),
        "few-inputs-3": Case(partial(_limited_output, partial(_network, 3, 32), 3)),
        "few-inputs-4": Case(partial(_diabetes, partial(_network, 4, 32), TREATABLE)),
        "few-inputs-6": Case(partial(generated, partial(_network, 2, 64), 6, budget=True)),
    }


def trees() -> dict[str, Case]:
    return {
        "trees-3": Case(partial(generated, partial(boosted_trees, 100, 6), 3, budget=False)),
        "trees-6": Case(partial(generated, _lightgbm, 6, budget=True)),
        "trees-8": Case(partial(generated, _xgboost, 8, budget=True)),
        "trees-10": Case(partial(_diabetes, _forest, tuple(range(10)))),
        "trees-12": Case(partial(generated, partial(boosted_trees, 500, 3), 12, budget=False)),
    }


def _network(depth: int, nominal_width: int, inputs: Floats, targets: Floats, variant: Variant) -> tuple[Any, str]:
    width = variant.size(nominal_width)
    return train_network(inputs, targets, (width,) * depth, variant.seed), f"{depth}x{width}"


def boosted_trees(nominal: int, depth: int, inputs: Floats, targets: Floats, variant: Variant) -> tuple[Any, str]:
    model = GradientBoostingRegressor(n_estimators=variant.size(nominal), max_depth=depth, random_state=variant.seed)
    return train(model, inputs, targets), f"{model.n_estimators} boosted trees of depth {depth}"


def _forest(inputs: Floats, targets: Floats, variant: Variant) -> tuple[Any, str]:
    model = RandomForestRegressor(variant.size(100), max_depth=6, random_state=variant.seed)
    return train(model, inputs, targets), f"forest of {model.n_estimators} trees of depth 6"


def _lightgbm(inputs: Floats, targets: Floats, variant: Variant) -> tuple[Any, str]:
    from lightgbm import LGBMRegressor

    model = LGBMRegressor(n_estimators=variant.size(100), random_state=variant.seed, n_jobs=1, verbose=-1)
    return train(model, inputs, targets), f"{model.n_estimators} LightGBM trees of 31 leaves"


def _xgboost(inputs: Floats, targets: Floats, variant: Variant) -> tuple[Any, str]:
    from xgboost import XGBRegressor

    model = XGBRegressor(
        n_estimators=variant.size(300), max_depth=4, learning_rate=0.1, random_state=variant.seed, n_jobs=1
    )
    return train(model, inputs, targets), f"{model.n_estimators} XGBoost trees of depth 4"


def _landscape(points: Floats, rng: np.random.Generator) -> Floats:
    """A noisy yield over [-1, 1]^n that rises with each input, under hills and hollows that make local optima."""
    count = points.shape[1]
    centres, heights = rng.uniform(-1, 1, (HILLS, count)), rng.uniform(-1, 1.5, HILLS)
    distances = ((points[:, None] - centres) ** 2).sum(axis=2) / (0.04 * count**1.5)
    trend = points @ rng.uniform(0.5, 1.5, count) / count
    return 2 + trend + np.exp(-distances) @ heights + rng.normal(0, NOISE, len(points))


def _sample(count: int, variant: Variant) -> tuple[Floats, np.random.Generator]:
    rng = np.random.default_rng([variant.seed, count])
    return rng.uniform(-1, 1, (OBSERVATIONS, count)), rng


def generated(learn: Learner, count: int, variant: Variant, *, budget: bool) -> Instance:
    """The highest yield, where each input has a cost above its lowest level."""
    points, rng = _sample(count, variant)
    yields = _landscape(points, rng)
    trained, size = learn(points, yields, variant)
    costs = rng.uniform(0.5, 1.5, count)
    limit = BUDGET_SHARE * float(costs @ (points[yields.argmax()] + 1))

    def host() -> Host:
        m = _box(count, outputs=1, radius=1.0, sense=pyo.maximize)
        if budget:
            m.budget = pyo.Constraint(expr=sum(cost * (m.x[i] + 1) for i, cost in enumerate(costs.tolist())) <= limit)
        return Host(m, [Row(list(m.x.values()), [m.y[0]])])

    return Instance(f"{size}, {count} inputs{', budget' * budget}", trained, host)


def _limited_output(learn: Learner, count: int, variant: Variant) -> Instance:
    """The highest yield while a second output, the waste, stays within its lowest quarter."""
    points, rng = _sample(count, variant)
    targets = np.column_stack([_landscape(points, rng), _landscape(points, rng)])
    trained, size = learn(points, targets, variant)
    limit = float(np.quantile(targets[:, 1], 0.25))

    def host() -> Host:
        m = _box(count, outputs=2, radius=1.0, sense=pyo.maximize)
        m.waste = pyo.Constraint(expr=m.y[1] <= limit)
        return Host(m, [Row(list(m.x.values()), list(m.y.values()))])

    return Instance(f"{size}, {count} inputs, output limit", trained, host)


def _diabetes(learn: Learner, free: tuple[int, ...], variant: Variant) -> Instance:
    """The least progression when the free features add up to the mean or more. The rest are the worst patient's."""
    patients, progression = load_diabetes(return_X_y=True)
    patients = scale(patients)
    trained, size = learn(patients, progression / 100, variant)
    patient = patients[predict(trained, patients).argmax()].tolist()

    def host() -> Host:
        m = _box(len(free), outputs=1, radius=2.0, sense=pyo.minimize)
        m.budget = pyo.Constraint(expr=sum(m.x.values()) >= 0)
        decisions = dict(zip(free, m.x.values(), strict=True))
        return Host(m, [Row([decisions.get(i, value) for i, value in enumerate(patient)], [m.y[0]])])

    return Instance(f"{size}, {len(free)} inputs, diabetes, budget", trained, host)


def _box(inputs: int, outputs: int, radius: float, sense: Any) -> Any:
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(inputs), bounds=(-radius, radius))
    m.y = pyo.Var(range(outputs))
    m.objective = pyo.Objective(expr=m.y[0], sense=sense)
    return m
