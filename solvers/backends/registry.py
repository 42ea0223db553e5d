"""The back-ends by name. A solver's package is imported only when it is asked for."""

from importlib import import_module

from emlopt.solvers.backends.backend import Backend
from emlopt.solvers.errors import InputError, MissingExtraError

# A name is also that of the module and, for an optional solver, of the extra.
_CLASS_AND_PACKAGE = {
    "highs": ("HighsBackend", "highspy"),
    "gurobi": ("GurobiBackend", "gurobipy"),
    "scip": ("ScipBackend", "pyscipopt"),
}
BACKEND_NAMES = tuple(_CLASS_AND_PACKAGE)


def get_backend(name: str) -> Backend:
    if name not in BACKEND_NAMES:
        raise InputError(f"Unknown solver {name!r}. Choose one of {', '.join(map(repr, BACKEND_NAMES))}.")
    class_name, package = _CLASS_AND_PACKAGE[name]
    try:
        import_module(package)
    except ImportError as error:
        extra = "" if name == "highs" else f"install emlopt with its `{name}` extra, or "
        raise MissingExtraError(
            f"Solver {name!r} needs the package {package}, which cannot be imported ({error}). "
            f"To get it, {extra}run `pip install {package}`."
        ) from error
    backend: Backend = getattr(import_module(f"emlopt.solvers.backends.{name}"), class_name)()
    return backend
