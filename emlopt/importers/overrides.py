"""Refusing a model whose predictions run through its user's code, which no export can read."""

import inspect
from collections.abc import Iterable, Iterator
from functools import cache
from types import CodeType

from emlopt.importers.source import package_of
from emlopt.solvers.errors import UnsupportedError

PREDICTING = ("predict", "predict_proba", "decision_function")

_LIBRARIES = frozenset({"sklearn", "lightgbm", "xgboost", "torch", "builtins", "abc", "typing"})
# Prediction code mentions these, but they only describe the model.
_DESCRIPTIONS = frozenset({"fit", "get_params", "get_feature_names_out", "get_metadata_routing"})


def require_stock(model: object, methods: tuple[str, ...]) -> None:
    """Refuses a subclass or an instance that replaces one of these methods, or any method that they call."""
    lineage = type(model).__mro__
    for method in _reached(lineage, methods):
        owner = next((kind for kind in lineage if method in vars(kind)), object)
        if package_of(owner) not in _LIBRARIES or callable(vars(model).get(method)):
            stock = next(kind for kind in lineage if package_of(kind) in _LIBRARIES)
            raise UnsupportedError(
                f"The {type(model).__name__} overrides `{method}`, and emlopt cannot read that code. "
                f"Give a plain {stock.__name__}, and write the rest as Pyomo constraints."
            )


@cache
def _reached(lineage: tuple[type, ...], methods: tuple[str, ...]) -> list[str]:
    """The methods, and those of the library's classes that their code names, directly or through others."""
    stock = [vars(kind) for kind in lineage if package_of(kind) in _LIBRARIES]
    reached = list(methods)
    for method in reached:
        for name in _names(code for members in stock if (code := _code(members.get(method)))):
            is_new = name not in reached and name not in _DESCRIPTIONS and not name.endswith("__")
            if is_new and any(_code(members.get(name)) for members in stock):
                reached.append(name)
    return reached


def _code(member: object) -> CodeType | None:
    function = member.fget if isinstance(member, property) else member
    return getattr(inspect.unwrap(function), "__code__", None)  # type: ignore[arg-type]


def _names(codes: Iterable[CodeType]) -> Iterator[str]:
    for code in codes:
        yield from code.co_names
        yield from _names(constant for constant in code.co_consts if isinstance(constant, CodeType))
