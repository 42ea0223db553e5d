"""scikit-learn estimators. The stock converter rounds or refuses too many, so the nodes are written here."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator

from emlopt.importers.class_rule import NO_CLASSES
from emlopt.importers.fingerprint import fingerprint
from emlopt.importers.sklearn.dispatch import booster_module, write_estimator
from emlopt.importers.source import Export, Request, brief, package_of
from emlopt.importers.table import Table
from emlopt.importers.tabular import export_table
from emlopt.solvers.errors import InputError

# The first that an estimator has gives its outputs.
_METHODS = ("predict_proba", "decision_function", "predict", "transform")
# No prediction depends on these, and they can be large.
_RECORDS = frozenset({"cv_results_", "loss_curve_", "_optimizer", "coefs_paths_"})


class ScikitSource:
    def __init__(self, request: Request) -> None:
        self._estimator = request.model
        self._layout = request.layout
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
            classifier = estimator if hasattr(estimator, "predict") and hasattr(estimator, "classes_") else None
            return export_table(self._write, predict, width, names, self._layout, classifier)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} has missing or malformed fitted attributes ({brief(error)}). Fit it again."
            ) from error

    def _write(self, table: Table) -> Table:
        outputs = write_estimator(self._estimator, table)
        last = _end_step(self._estimator, -1)
        # A booster's objective says whether its one output stands for a class.
        if outputs.width == 1 and not hasattr(last, "classes_") and not booster_module(type(last)):
            return replace(outputs, rule=NO_CLASSES)
        return outputs


def _end_step(estimator: Any, end: int) -> Any:
    """The first (0) or last (-1) estimator that does something, inside any pipelines, searches and thresholds."""
    if hasattr(estimator, "best_estimator_"):
        return _end_step(estimator.best_estimator_, end)
    if hasattr(estimator, "response_method"):
        return _end_step(getattr(estimator, "estimator_", estimator.estimator), end)
    steps = [step for _, step in getattr(estimator, "steps", ()) if isinstance(step, BaseEstimator)]
    return _end_step(steps[end], end) if steps else estimator


def _contents(value: Any) -> object:
    kind = type(value)
    if module := booster_module(kind):
        return module.contents(value)
    if isinstance(value, BaseEstimator):
        return {name: part for name, part in vars(value).items() if name not in _RECORDS}
    if package_of(kind) == "sklearn" and kind.__name__ == "Tree":
        return value.feature, value.threshold, value.value
    return vars(value) if kind.__name__ == "TreePredictor" else None
