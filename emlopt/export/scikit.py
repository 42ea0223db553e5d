"""scikit-learn estimators. The stock converter rounds or refuses too many, so the nodes are written here."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from emlopt.export.fingerprint import fingerprint
from emlopt.export.scikit_dispatch import booster_module, write_estimator
from emlopt.export.source import Export, Request, brief, package_of
from emlopt.export.tabular import export_table
from emlopt.solvers.errors import InputError

# The first that an estimator has gives its outputs.
_METHODS = ("predict_proba", "decision_function", "predict", "transform")
# No prediction depends on these, and they can be large.
_RECORDS = frozenset({"cv_results_", "loss_curve_", "_optimizer", "coefs_paths_"})


class ScikitSource:
    def __init__(self, request: Request) -> None:
        self._estimator = request.model
        self._input_count = request.input_count
        self.name = f"The {type(request.model).__name__}"

    def fingerprint(self, quick: bool) -> int:
        return fingerprint(self._estimator, _contents, quick)

    def export(self) -> Export:
        estimator = self._estimator
        try:
            first = _end_step(estimator, 0)
            # An estimator whose coefficients were set by hand does not know its width.
            width = getattr(first, "n_features_in_", self._input_count)
            names = list(getattr(first, "feature_names_in_", ()))
            # With none of these, its writer refuses it.
            predict: Any = next((getattr(estimator, name) for name in _METHODS if hasattr(estimator, name)), None)
            classes = _classes(estimator) if hasattr(estimator, "predict") else None
            return export_table(partial(write_estimator, estimator), predict, width, names, classes)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} has missing or malformed fitted attributes ({brief(error)}). Fit it again."
            ) from error


def _end_step(estimator: Any, end: int) -> Any:
    """The first (0) or last (-1) estimator that does something, inside any pipelines and searches."""
    if hasattr(estimator, "best_estimator_"):
        return _end_step(estimator.best_estimator_, end)
    steps = [step for _, step in getattr(estimator, "steps", ()) if isinstance(step, BaseEstimator)]
    return _end_step(steps[end], end) if steps else estimator


def _classes(estimator: Any) -> Any:
    """The labels of a classifier that predicts one of them, or else None."""
    last = _end_step(estimator, -1)
    classes = getattr(last, "classes_", None)
    binarizer = getattr(last, "_label_binarizer", getattr(last, "label_binarizer_", None))
    several_labels = getattr(binarizer, "y_type_", "").startswith("multilabel")
    if package_of(type(last)) == "xgboost" and classes is not None and len(classes) == 2:
        several_labels = '"num_target":"1"' not in last.get_booster().save_config()
    return None if classes is None or several_labels or np.ndim(classes[0]) else classes


def _contents(value: Any) -> object:
    kind = type(value)
    if module := booster_module(kind):
        return module.contents(value)
    if isinstance(value, BaseEstimator):
        return {name: part for name, part in vars(value).items() if name not in _RECORDS}
    if package_of(kind) == "sklearn" and kind.__name__ == "Tree":
        return value.feature, value.threshold, value.value
    return vars(value) if kind.__name__ == "TreePredictor" else None
