"""Which function writes which scikit-learn estimator. To support one more, decorate one function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from emlopt.importers.overrides import PREDICTING, require_stock
from emlopt.importers.source import package_of
from emlopt.importers.table import Table
from emlopt.solvers.errors import InputError, UnsupportedError

Writer: TypeAlias = Callable[[Any, Table], Table]

# By the name of the class, so that only the user's own estimators are ever imported.
PREDICTORS: dict[str, Writer] = {}
TRANSFORMERS: dict[str, Writer] = {}
INVERSES: dict[str, Writer] = {}

_FAMILIES = ("linear", "trees", "transformers", "categories", "compose", "thresholds")
_IN_STEP = "In the step '"


def _register(writers: dict[str, Writer], *names: str) -> Callable[[Writer], Writer]:
    def register(writer: Writer) -> Writer:
        writers.update(dict.fromkeys(names, writer))
        return writer

    return register


predicts = partial(_register, PREDICTORS)
transforms = partial(_register, TRANSFORMERS)
inverts = partial(_register, INVERSES)


@cache
def load_writers() -> None:
    for family in _FAMILIES:
        import_module(f"emlopt.importers.sklearn.{family}")


def write_estimator(estimator: Any, table: Table) -> Table:
    """Appends the nodes of the first that it has of `predict_proba`, `decision_function`, `predict` and `transform`."""
    if module := booster_module(type(estimator)):
        require_stock(estimator, (*PREDICTING, "booster_"))
        written: Table = module.write_estimator(estimator, table)
        return written
    if not hasattr(estimator, "predict") and hasattr(estimator, "transform"):
        return write_transform(estimator, table)
    remedy = "Use a linear model, a tree ensemble or an MLP"
    return _writer_for(estimator, PREDICTORS, PREDICTING, "an estimator", remedy)(estimator, table)


def write_transform(transformer: Any, table: Table) -> Table:
    if _passes_through(transformer):
        return table
    remedy = "Apply it outside the model, or use a scaler, an encoder or a projection"
    return _writer_for(transformer, TRANSFORMERS, ("transform",), "a transformer", remedy)(transformer, table)


def write_inverse(transformer: Any, table: Table) -> Table:
    if _passes_through(transformer):
        return table
    remedy = "Use a scaler, or func=np.log with inverse_func=np.exp"
    return _writer_for(transformer, INVERSES, ("inverse_transform",), "a transformer of targets", remedy)(
        transformer, table
    )


def _passes_through(step: Any) -> bool:
    return step is None or isinstance(step, str)


def _writer_for(estimator: Any, writers: dict[str, Writer], methods: tuple[str, ...], role: str, remedy: str) -> Writer:
    load_writers()
    name, lineage = type(estimator).__name__, type(estimator).__mro__
    stock = next((kind for kind in lineage if package_of(kind) == "sklearn"), object)
    if stock.__name__ not in writers:
        raise UnsupportedError(f"The {name} is not {role} that emlopt can import. {remedy}: see docs/models.md.")
    require_stock(estimator, methods)
    try:
        # A pipeline's steps are checked one by one, so that the error names the step.
        if stock.__name__ != "Pipeline":
            check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"The {name} is not fitted. Call its `fit` first.") from None
    return writers[stock.__name__]


def booster_module(kind: type) -> Any:
    """The module that writes a LightGBM or XGBoost class, or None."""
    package = next((name for name in map(package_of, kind.__mro__) if name in ("lightgbm", "xgboost")), None)
    return package and import_module(f"emlopt.importers.boosters.{package}_model")


@contextmanager
def in_step(name: str) -> Iterator[None]:
    """Starts an error with the step's path, as `set_params` spells it."""
    try:
        yield
    except (InputError, UnsupportedError) as error:
        message = str(error)
        rest = f"__{message.removeprefix(_IN_STEP)}" if message.startswith(_IN_STEP) else f"': {message}"
        raise type(error)(f"{_IN_STEP}{name}{rest}") from None


def refusal(estimator: Any, cause: str, remedy: str) -> UnsupportedError:
    return UnsupportedError(f"The {type(estimator).__name__} {cause}, which emlopt cannot import. {remedy}")


def as_dense(matrix: Any) -> NDArray[Any]:
    return np.asarray(matrix.toarray() if issparse(matrix) else matrix)
