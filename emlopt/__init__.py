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
    from emlopt.importers.ensemble import Ensemble
    from emlopt.methods.jit_cache.warm_up import compile_now
    from emlopt.modeling.checking import check
    from emlopt.modeling.predictor.component import NeuralNetwork, Predictor
    from emlopt.modeling.rows import neuron_bounds
    from emlopt.modeling.solving import solve
    from emlopt.modeling.writer.formulation import formulate
    from emlopt.result import Result
    from emlopt.solvers.backends.backend import Status
    from emlopt.tools.front import Front, pareto
    from emlopt.tools.inspection import Inspection, inspect
    from emlopt.tools.parallel import Solved, solve_many
    from emlopt.tools.portable import to_onnx
    from emlopt.tools.refinement import Refinement, Trial, refine
    from emlopt.tools.training import fit_network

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
    "NeuralNetwork": "modeling.predictor.component",
    "Predictor": "modeling.predictor.component",
    "Result": "result",
    "check": "modeling.checking",
    "Status": "solvers.backends.backend",
    "formulate": "modeling.writer.formulation",
    "inspect": "tools.inspection",
    "compile_now": "methods.jit_cache.warm_up",
    "neuron_bounds": "modeling.rows",
    "solve": "modeling.solving",
    "Inspection": "tools.inspection",
    "Ensemble": "importers.ensemble",
    "fit_network": "tools.training",
    "pareto": "tools.front",
    "Front": "tools.front",
    "refine": "tools.refinement",
    "Refinement": "tools.refinement",
    "Trial": "tools.refinement",
    "to_onnx": "tools.portable",
    "solve_many": "tools.parallel",
    "Solved": "tools.parallel",
}


def __getattr__(name: str) -> object:
    if name == "plots":
        return import_module("emlopt.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'emlopt' has no attribute {name!r}")
    # This also registers the Pyomo transformation.
    import_module("emlopt.modeling.writer.formulation")
    globals()[name] = getattr(import_module(f"emlopt.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
