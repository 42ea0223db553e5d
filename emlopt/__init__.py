"""Trained models as constraints in Pyomo, solved fast to a checked optimum."""

from importlib import import_module
from typing import TYPE_CHECKING

from emlopt.solvers.errors import EmloptError, InputError, MissingExtraError, SolverError, UnsupportedError

if TYPE_CHECKING:
    from emlopt.formulation import formulate
    from emlopt.inspection import inspect
    from emlopt.predictor import NeuralNetwork, Predictor
    from emlopt.result import Result
    from emlopt.solvers.backend import Status
    from emlopt.solving import solve

__all__ = [
    "EmloptError",
    "InputError",
    "MissingExtraError",
    "NeuralNetwork",
    "Predictor",
    "Result",
    "SolverError",
    "Status",
    "UnsupportedError",
    "formulate",
    "inspect",
    "solve",
]

# These load on first use, so that the command can answer `--help` without waiting for Pyomo and SciPy.
_HOMES = {
    "NeuralNetwork": "predictor",
    "Predictor": "predictor",
    "Result": "result",
    "Status": "solvers.backend",
    "formulate": "formulation",
    "inspect": "inspection",
    "solve": "solving",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'emlopt' has no attribute {name!r}")
    # All at once: `formulation` also registers the Pyomo transformation.
    globals().update({key: getattr(import_module(f"emlopt.{home}"), key) for key, home in _HOMES.items()})
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
