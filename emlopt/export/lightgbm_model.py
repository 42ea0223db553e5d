"""LightGBM's Booster and estimators, from the model text. The stock converter rounds thresholds and drops links."""

import re
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import lightgbm
from sklearn.base import is_classifier

from emlopt.export.boosting import likely_codes, linked, probabilities, with_codes
from emlopt.export.fingerprint import fingerprint
from emlopt.export.lightgbm_trees import Fields, write_sums
from emlopt.export.source import Export, Request
from emlopt.export.table import Table
from emlopt.export.tabular import export_table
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
    return [rounds, value.best_iteration, value.lower_bound(), value.upper_bound(), last_round]


class BoosterSource:
    name = "The LightGBM Booster"

    def __init__(self, request: Request) -> None:
        self._booster = request.model

    def fingerprint(self, quick: bool) -> int:
        return fingerprint(self._booster if quick else self._booster.model_to_string(), contents, quick)

    def export(self) -> Export:
        booster, names = self._booster, self._booster.feature_name()
        automatic = names == [f"Column_{i}" for i in range(len(names))]
        write, predict = partial(_write, booster, self.name, False), partial(booster.predict, num_threads=1)
        return export_table(write, predict, len(names), () if automatic else names)


def _write(booster: lightgbm.Booster, name: str, classifier: bool, table: Table) -> Table:
    # As `predict` does, this stops at the best iteration.
    trees, _, rest = booster.model_to_string().partition("\nend of trees")
    header, *blocks = map(_fields, trees.split("\nTree="))
    if not blocks:
        raise InputError(f"{name} has no trees. Train it first.")
    objective, *settings = header.get("objective", "custom").split()
    if objective not in _LINKS:
        raise UnsupportedError(f"{name} has the objective {objective!r}, which emlopt does not know. Use another.")
    link = "SignedSquare" if "sqrt" in settings else _LINKS[objective]

    seen = [_seen_values(info) for info in header["feature_infos"].split()]
    coded = {column: likely_codes(codes) for column, codes in enumerate(seen) if isinstance(codes, set)}
    listed = re.search(r"\[categorical_feature: ([\d,]+)\]", rest)
    declared = {*coded, *map(int, listed[1].split(",") if listed else ())}
    table, levels = with_codes(table, _pandas_columns(booster.pandas_categorical or [], seen, declared, name), coded)

    outputs = int(header["num_tree_per_iteration"])
    scores = write_sums(table, blocks, outputs, levels)
    factor = float(dict(setting.partition(":")[::2] for setting in settings).get("sigmoid", 1))
    if "average_output" in header:
        factor /= len(blocks) // outputs
    scores = scores.apply("Mul", factor)
    return probabilities(scores, link, name, objective) if classifier else linked(scores, link)


def _fields(block: str) -> Fields:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _seen_values(info: str) -> set[int] | tuple[float, ...]:
    """A category's codes, a number's least and greatest value, or () for a column that was of no use."""
    if info == "none":
        return ()
    if info.startswith("["):
        return tuple(map(float, info[1:-1].split(":")))
    return set(map(int, info.split(":")))


def _pandas_columns(
    categories: Sequence[Sequence[Hashable]],
    seen: Sequence[set[int] | tuple[float, ...]],
    declared: set[int],
    name: str,
) -> dict[int, Sequence[Hashable]]:
    """LightGBM keeps the labels of the pandas categories in order, but not which columns they were.

    An ordered category counts as a number, and a column of integers may have been declared a category. So this
    finds the columns that fit best: declared ones first, then those whose values span exactly the codes.
    """
    # For the first k categories: the best fit so far, and up to two ways to reach it.
    best: list[tuple[int, list[tuple[int, ...]]]] = [(0, [()]), *[(-1, [])] * len(categories)]
    for column, values in enumerate(seen):
        for k in reversed(range(len(categories))):
            top, (fit, ways) = len(categories[k]) - 1, best[k]
            lowest = -1 if isinstance(values, set) else 0
            if not ways or not all(lowest <= value <= top and value % 1 == 0 for value in values):
                continue
            fit += (len(categories) + 1) * (column in declared) + (top in values)
            if fit >= best[k + 1][0]:
                tied = best[k + 1][1] if fit == best[k + 1][0] else []
                best[k + 1] = fit, [*tied, *((*way, column) for way in ways)][:2]
    if len(best[-1][1]) != 1:
        raise UnsupportedError(
            f"{name} does not record which of its columns were the pandas categories, and its numbers do not tell. "
            "Train it with exactly the columns of dtype `category` as its `categorical_feature`."
        )
    return dict(zip(best[-1][1][0], categories, strict=True))
