"""Trained models as constraints in Pyomo, solved fast to a checked optimum."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from emlopt.old_pickles import OldNames

# This comes before the other imports, so that the hook sees each of them.
sys.meta_path.insert(0, OldNames())

from emlopt.solvers.errors import (  # noqa: E402
    EmloptError,
    InputError,
    MissingExtraError,
    SolverError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from emlopt.checking import check
    from emlopt.ensemble import Ensemble
    from emlopt.formulation import formulate
    from emlopt.front import Front, pareto
    from emlopt.inspection import Inspection, inspect
    from emlopt.parallel import Solved, solve_many
    from emlopt.portable import to_onnx
    from emlopt.predictor import NeuralNetwork, Predictor
    from emlopt.refinement import Refinement, Trial, refine
    from emlopt.result import Result
    from emlopt.rows import neuron_bounds
    from emlopt.search.warm import compile_now
    from emlopt.solvers.backend import Status
    from emlopt.solving import solve
    from emlopt.training import fit_network

__all__ = [
    "EmloptError",
    "Ensemble",
    "Front",
    "InputError",
    "Inspection",
    "MissingExtraError",
    "NeuralNetwork",
    "Predictor",
    "Refinement",
    "Result",
    "Solved",
    "SolverError",
    "Status",
    "Trial",
    "UnsupportedError",
    "check",
    "compile_now",
    "fit_network",
    "formulate",
    "inspect",
    "neuron_bounds",
    "pareto",
    "refine",
    "solve",
    "solve_many",
    "to_onnx",
]

# These load on first use, so that the command can answer `--help` without waiting for Pyomo and SciPy.
_HOMES = {
    "NeuralNetwork": "predictor",
    "Predictor": "predictor",
    "Result": "result",
    "check": "checking",
    "Status": "solvers.backend",
    "formulate": "formulation",
    "inspect": "inspection",
    "compile_now": "search.warm",
    "neuron_bounds": "rows",
    "solve": "solving",
    "Inspection": "inspection",
    "Ensemble": "ensemble",
    "fit_network": "training",
    "pareto": "front",
    "Front": "front",
    "refine": "refinement",
    "Refinement": "refinement",
    "Trial": "refinement",
    "to_onnx": "portable",
    "solve_many": "parallel",
    "Solved": "parallel",
}


def __getattr__(name: str) -> object:
    if name == "plots":
        return import_module("emlopt.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'emlopt' has no attribute {name!r}")
    # This also registers the Pyomo transformation.
    import_module("emlopt.formulation")
    globals()[name] = getattr(import_module(f"emlopt.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
