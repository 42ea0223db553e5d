"""XGBoost's Booster and estimators, from the saved model. The stock converter refuses names and drops links."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost
from sklearn.base import is_classifier

from emlopt.importers.boosters.boosting import likely_codes, predictions, probabilities, with_codes, zero_filled
from emlopt.importers.boosters.ubjson import read_ubjson
from emlopt.importers.fingerprint import fingerprint
from emlopt.importers.overrides import require_stock
from emlopt.importers.source import Export, Request
from emlopt.importers.table import Lookup, Table
from emlopt.importers.tabular import export_table
from emlopt.importers.trees import Tree, onnx_trees
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError, UnsupportedError

_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), "Identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:quantileerror", "binary:logitraw"), "Identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), "Identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), "Exp"),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), "Sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "Softmax"),
    "binary:hinge": "Step",
}


def write_estimator(estimator: Any, table: Table) -> Table:
    """Appends the nodes of a scikit-learn wrapper, and returns its output."""
    name = f"The {type(estimator).__name__}"
    if not estimator.__sklearn_is_fitted__():
        raise InputError(f"{name} is not fitted. Call its `fit` first.")
    # A wrapper stops at the best iteration. A Booster does not.
    rounds = estimator.best_iteration + 1 if hasattr(estimator, "best_iteration") else None
    missing = np.nan if estimator.missing is None else float(np.float32(estimator.missing))
    if table.sparse:
        if np.isfinite(missing) and missing != 0:
            raise UnsupportedError(f"{name} has missing={missing:g} and a sparse input. Mark missing values with NaN.")
        # A sparse matrix leaves its zeros out, and XGBoost takes what is left out as missing.
        missing = 0.0
    return _write(estimator.get_booster(), name, table, is_classifier(estimator), rounds, missing)


def contents(value: Any) -> object:
    """What changes when a model is trained or edited."""
    if isinstance(value, xgboost.XGBModel):
        return vars(value)
    return [np.frombuffer(_saved(value), np.uint8), *vars(value)] if isinstance(value, xgboost.Booster) else None


class BoosterSource:
    name = "The XGBoost Booster"

    def __init__(self, request: Request) -> None:
        self._booster = request.model
        self._layout = request.layout

    def fingerprint(self, quick: bool) -> int:
        return fingerprint(self._booster, contents, quick)

    def export(self) -> Export:
        booster = self._booster
        with _trained():
            width = booster.num_features()
        write, predict = partial(_write, booster, self.name), partial(_predict, booster)
        return export_table(write, predict, width, booster.feature_names or (), self._layout)


def _predict(booster: xgboost.Booster, table: Any) -> Any:
    types = booster.feature_types if isinstance(table, np.ndarray) else None
    rows = xgboost.DMatrix(table, nthread=1, feature_types=types, enable_categorical=True)
    return booster.predict(rows, validate_features=False)


@contextmanager
def _trained() -> Iterator[None]:
    try:
        yield
    except xgboost.core.XGBoostError:
        raise InputError(f"{BoosterSource.name} is not trained. Train it, or load a model into it.") from None


def _saved(booster: xgboost.Booster) -> bytes:
    with _trained():
        return bytes(booster.save_raw("ubj"))


def _write(
    booster: xgboost.Booster,
    name: str,
    table: Table,
    classifier: bool = False,
    rounds: int | None = None,
    missing: float = np.nan,
) -> Table:
    require_stock(booster, ("predict", "inplace_predict", "save_raw"))
    learner = read_ubjson(_saved(booster))["learner"]
    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    if objective not in _LINKS:
        raise UnsupportedError(f"{name} has the objective {objective!r}, which emlopt does not know. Use another.")
    if objective == "multi:softmax" and not classifier:
        raise UnsupportedError(
            f"{name} has the objective 'multi:softmax', so it predicts the number of a class. Use 'multi:softprob'."
        )
    link, outputs = _LINKS[objective], max(int(settings["num_class"]), int(settings["num_target"]))
    base = np.broadcast_to(_base_margin(settings["base_score"], link), outputs)
    if learner["gradient_booster"]["name"] == "gblinear":
        scores = _write_linear(table, learner["gradient_booster"]["model"], base, missing, name)
    else:
        scores = _write_sums(table, learner, base, rounds, missing, name)
    if classifier:
        result = probabilities(scores, link, name, objective)
    else:
        result = predictions(scores, link, objective == "binary:logitraw")
    is_multilabel = int(settings["num_target"]) > 1 and (classifier or objective.startswith("binary:"))
    return result.multilabel(scores) if is_multilabel else result


def _base_margin(base_score: str, link: str) -> Floats:
    """The base score is a prediction. XGBoost undoes the link in float32, which shows near a probability of 1."""
    score = np.array(base_score.strip("[]").split(","), dtype=np.float32)
    if link == "Sigmoid":
        score = -np.log(1 / score.clip(1e-6, 1 - 1e-6) - 1)
    return np.asarray(np.log(score) if link == "Exp" else score, dtype=np.float64)


def _write_linear(table: Table, model: dict[str, Any], base: Floats, missing: float, name: str) -> Table:
    if np.isfinite(missing) and missing != 0:
        raise UnsupportedError(f"{name} is a gblinear model with missing={missing:g}. Mark missing values with NaN.")
    weights = np.reshape(model["weights"], (table.width + 1, len(base))).astype(np.float64)
    # XGBoost adds the first base score to every output of a linear model.
    return zero_filled(table).rounded_to_float32().linear(weights[:-1], weights[-1] + base[0])


def _write_sums(
    table: Table, learner: dict[str, Any], base: Floats, rounds: int | None, missing: float, name: str
) -> Table:
    booster = learner["gradient_booster"]
    model = booster.get("gbtree", booster)["model"]
    saved = model["trees"][: None if rounds is None else model["iteration_indptr"][: rounds + 1][-1]]
    encodings = model.get("cats", {}).get("enc", [])
    labelled = {column: _labels(own, column, name) for column, own in enumerate(encodings) if len(own["values"])}
    named: dict[int, set[int]] = {i: set() for i, kind in enumerate(learner["feature_types"]) if kind == "c"}
    chosen = [_chosen_codes(tree) for tree in saved]
    for tree, codes_of in zip(saved, chosen, strict=True):
        for node, codes in codes_of.items():
            named.setdefault(int(tree["split_indices"][node]), set()).update(codes)
    marker = [missing] if np.isfinite(missing) else []
    table, levels = with_codes(table, labelled, {i: [*likely_codes(codes), *marker] for i, codes in named.items()})
    weights = booster.get("weight_drop", np.ones(len(saved)))
    trees = [_tree(*parts, levels) for parts in zip(saved, chosen, model["tree_info"], weights, strict=False)]
    # As a tree, the base counts among the terms whose float32 sum XGBoost rounds.
    leaf = np.array([-1])
    trees.append(Tree(leaf, np.zeros(1), leaf, leaf, np.zeros(1, bool), base[None], range(len(base))))
    blank = (missing, missing) if marker else None
    return onnx_trees(table, trees, len(base), strict=True, float32=True, levels=levels, blank=blank)


def _labels(encoding: dict[str, Any], column: int, name: str) -> list[Hashable]:
    values = np.asarray(encoding["values"])
    if "offsets" not in encoding:
        return list(values.tolist() if values.itemsize == 8 else values)
    text = values.astype(np.uint8).tobytes()
    # XGBoost cuts the bytes of the labels by their lengths in characters.
    if not text.isascii():
        raise UnsupportedError(
            f"{name} has category labels in column {column} that are not ASCII, which XGBoost does not save intact. "
            "Rename them, or encode the column with an OrdinalEncoder in a Pipeline."
        )
    return [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]


def _chosen_codes(tree: dict[str, Any]) -> dict[int, set[int]]:
    """The codes that go right at each split on a category."""
    spans = zip(*(tree[f"categories_{part}"].tolist() for part in ("nodes", "segments", "sizes")), strict=True)
    return {node: set(tree["categories"][start : start + size].tolist()) for node, start, size in spans}


def _tree(
    saved: dict[str, Any], chosen: dict[int, set[int]], target: int, weight: float, levels: Mapping[int, Lookup]
) -> Tree:
    feature, threshold = saved["split_indices"], saved["split_conditions"]
    left, right = saved["left_children"], saved["right_children"]
    size = max(int(saved["tree_param"]["size_leaf_vector"]), 1)
    if int(saved["tree_param"]["num_deleted"]):
        # Pruning leaves nodes behind that nothing points to, with no feature.
        left = np.where(np.isin(np.arange(len(left)), [0, *left, *right[left >= 0]]), left, -1)
    if size == 1:
        values = threshold[:, None]
    elif "leaf_weights" in saved:
        values = saved["leaf_weights"].reshape(-1, size)[np.where(left < 0, right, 0)]
    else:
        values = saved["base_weights"].reshape(-1, size)
    members: dict[int, set[Hashable]] = {
        node: {v for v in levels[feature[node]].values if isinstance(v, float) and (v < 0 or int(v) not in codes)}
        for node, codes in chosen.items()
        if left[node] >= 0
    }
    targets, values = range(target, target + size), values * np.float64(weight)
    return Tree(feature, threshold, left, right, saved["default_left"] > 0, values, targets, members, True)
