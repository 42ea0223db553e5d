"""scikit-learn estimators. The stock converter rounds or refuses too many, so the nodes are written here."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from emlopt.export.fingerprint import fingerprint
from emlopt.export.scikit_regressors import LINEAR_REGRESSORS, write_linear, write_perceptron
from emlopt.export.source import Export, Request, brief, package_of
from emlopt.export.table import Table
from emlopt.export.tabular import export_table
from emlopt.solvers.errors import InputError, UnsupportedError

# By the name of the class, so that only the user's own estimators are ever imported.
WRITERS: dict[str, Callable[[Any, Table], Table]] = {
    "MLPRegressor": write_perceptron,
    **dict.fromkeys(LINEAR_REGRESSORS, write_linear),
}
_PREDICTING_METHODS = frozenset(
    {"predict", "predict_proba", "transform", "decision_function", "_decision_function", "_forward_pass_fast"}
)


def write_estimator(estimator: Any, table: Table) -> Table:
    """Appends the estimator's nodes, and returns its output."""
    return _writer_for(estimator)(estimator, table)


def _writer_for(estimator: Any) -> Callable[[Any, Table], Table]:
    name, lineage = type(estimator).__name__, type(estimator).__mro__
    if module := _booster_module(type(estimator)):
        return module.write_estimator  # type: ignore[no-any-return]
    stock = next(kind for kind in lineage if package_of(kind) == "sklearn")
    if stock.__name__ not in WRITERS:
        raise UnsupportedError(
            f"The {name} is not an estimator that emlopt can import. Use an MLPRegressor or a linear regressor."
        )
    for owner in (estimator, *lineage[: lineage.index(stock)]):
        for method in sorted(_PREDICTING_METHODS.intersection(vars(owner))):
            raise UnsupportedError(
                f"The {name} overrides `{method}`, and emlopt cannot read that code. "
                f"Give a plain {stock.__name__}, and write the rest as Pyomo constraints."
            )
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"The {name} is not fitted. Call its `fit` first.") from None
    return WRITERS[stock.__name__]


class ScikitSource:
    def __init__(self, request: Request) -> None:
        self._estimator = request.model
        self._input_count = request.input_count
        self.name = f"The {type(request.model).__name__}"

    def fingerprint(self, quick: bool) -> int:
        return fingerprint(self._estimator, _contents, quick)

    def export(self) -> Export:
        estimator = self._estimator
        # An estimator whose coefficients were set by hand does not know its width.
        width = getattr(estimator, "n_features_in_", self._input_count)
        names = getattr(estimator, "feature_names_in_", ())
        classes = getattr(estimator, "classes_", None)
        predict = estimator.predict if classes is None else estimator.predict_proba
        try:
            return export_table(partial(write_estimator, estimator), predict, width, list(names), classes)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} has missing or malformed fitted attributes ({brief(error)}). Fit it again."
            ) from error


def _contents(value: object) -> object:
    if module := _booster_module(type(value)):
        return module.contents(value)
    return vars(value) if isinstance(value, BaseEstimator) else None


def _booster_module(kind: type) -> Any:
    package = next((name for name in map(package_of, kind.__mro__) if name in ("lightgbm", "xgboost")), None)
    return package and import_module(f"emlopt.export.{package}_model")
