"""LightGBM's Booster and estimators, from the model text. The stock converter rounds thresholds and drops links."""

from dataclasses import replace
from functools import partial
from typing import Any

import lightgbm
from sklearn.base import is_classifier

from emlopt.importers.boosters.boosting import likely_codes, predictions, probabilities, with_codes
from emlopt.importers.boosters.lightgbm_categories import pandas_columns, seen_values
from emlopt.importers.boosters.lightgbm_trees import Fields, write_sums
from emlopt.importers.fingerprint import fingerprint
from emlopt.importers.overrides import require_stock
from emlopt.importers.source import Export, Request
from emlopt.importers.table import Table
from emlopt.importers.tabular import export_table
from emlopt.solvers.errors import InputError, UnsupportedError

_LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "Identity"),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), "Identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "Exp"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "Sigmoid"),
    "cross_entropy_lambda": "Softplus",
    "multiclass": "Softmax",
}


def write_estimator(estimator: Any, table: Table) -> Table:
    """Appends the nodes of a scikit-learn wrapper, and returns its output."""
    name = f"The {type(estimator).__name__}"
    if not estimator.__sklearn_is_fitted__():
        raise InputError(f"{name} is not fitted. Call its `fit` first.")
    if estimator.get_params().get("pred_early_stop"):
        raise UnsupportedError(f"{name} has `pred_early_stop`, which skips trees row by row. Set it to False.")
    return _write(estimator.booster_, name, is_classifier(estimator), table)


def contents(value: Any) -> object:
    """What changes when a model is trained, without the cost of writing all of its trees."""
    if isinstance(value, lightgbm.LGBMModel):
        return vars(value)
    if not isinstance(value, lightgbm.Booster):
        return None
    rounds = value.current_iteration()
    last_round = value.model_to_string(start_iteration=max(rounds - 1, 0), num_iteration=1)
    return [rounds, value.best_iteration, value.lower_bound(), value.upper_bound(), last_round, *vars(value)]


class BoosterSource:
    name = "The LightGBM Booster"

    def __init__(self, request: Request) -> None:
        self._booster = request.model
        self._layout = request.layout

    def fingerprint(self, quick: bool) -> int:
        state = self._booster if quick else self._booster.model_to_string()
        return fingerprint([state, *vars(self._booster)], contents, quick)

    def export(self) -> Export:
        booster, names = self._booster, self._booster.feature_name()
        automatic = names == [f"Column_{i}" for i in range(len(names))]
        write, predict = partial(_write, booster, self.name, False), partial(booster.predict, num_threads=1)
        return export_table(write, predict, len(names), () if automatic else names, self._layout)


def _write(booster: lightgbm.Booster, name: str, classifier: bool, table: Table) -> Table:
    require_stock(booster, ("predict", "model_to_string"))
    # As `predict` does, this stops at the best iteration.
    trees = booster.model_to_string().partition("\nend of trees")[0]
    header, *blocks = map(_fields, trees.split("\nTree="))
    if not blocks:
        raise InputError(f"{name} has no trees. Train it first.")
    objective, *settings = header.get("objective", "custom").split()
    if objective not in _LINKS:
        raise UnsupportedError(f"{name} has the objective {objective!r}, which emlopt does not know. Use another.")
    link = "SignedSquare" if "sqrt" in settings else _LINKS[objective]

    seen = [seen_values(info) for info in header["feature_infos"].split()]
    coded = {column: likely_codes(codes) for column, codes in enumerate(seen) if isinstance(codes, set)}
    table, levels = with_codes(
        table, pandas_columns(booster.pandas_categorical or [], seen, blocks, table, name), coded
    )

    outputs = int(header["num_tree_per_iteration"])
    scores = write_sums(table, blocks, outputs, levels)
    factor = float(dict(setting.partition(":")[::2] for setting in settings).get("sigmoid", 1))
    if "average_output" in header:
        factor /= len(blocks) // outputs
    scores = scores.apply("Mul", factor)
    if classifier:
        return replace(probabilities(scores, link, name, objective), score_unit=factor)
    return predictions(scores, link, objective == "custom")


def _fields(block: str) -> Fields:
    return dict(line.partition("=")[::2] for line in block.split("\n"))
