"""Opening the pickles of emlopt 0.1.0, which have no format version and name its internal classes.

`pickle.load` asks the import system for each name, so an import hook supplies a plain record for every module and
class that is gone. The migration reads only the fields that the pickle itself holds.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OLD_NAMES = {
    "copies": "Values",
    "ensemble": "Ensemble _Combined _Each",
    "entries": "Code FlatRow",
    "export": "",
    "export.lightgbm_model": "BoosterSource",
    "export.native": "Native",
    "export.onnx_file": "FileSource",
    "export.onnx_model": "ProgramSource ProtoSource Runtime",
    "export.rounding": "Rounding",
    "export.scikit": "ScikitSource",
    "export.source": "Category Export Request",
    "export.tabular": "_TableRunner",
    "export.torch_module": "TorchSource",
    "export.xgboost_model": "BoosterSource _predict",
    "front": "Front FrontPoint",
    "graph": "",
    "graph.curves": "Curve",
    "graph.forest": "Forest",
    "graph.nodes": "Affine Graph Input Product Relu Smooth Trees",
    "graph.reader": "InputTensor",
    "host": "Encoding",
    "inspection": "EncodingSize Inspection NodeSummary TensorSummary",
    "parallel": "Solved",
    "predictor": "Declaration Predictor _OutputColumn _SingleOutput _ZeroUnlessFixed",
    "refinement": "Refinement Trial",
    "result": "Result",
    "solvers": "",
    "solvers.backend": "Status",
    "solvers.hull": "Hull",
    "solvers.progress": "Step",
    "trained": "TrainedModel",
    "trust": "TrainingData",
}
_PYOMO_CLASSES = {
    "Encoding": ("block", "ScalarBlock"),
    "_OutputColumn": ("var", "IndexedVar"),
    "_SingleOutput": ("var", "ScalarVar"),
}


class _Record:
    """Takes any arguments and any fields."""

    # A pickle looks up this method of a torch module's source.
    _predict = None

    def __new__(cls, *_: Any) -> "_Record":
        return super().__new__(cls)


class _Step:
    def __new__(cls, seconds: float, objective: float, bound: float) -> Any:
        return {"seconds": seconds, "objective": objective, "bound": bound}


def _successor(name: str) -> Any:
    if name in sys.modules["emlopt"].__all__:
        return getattr(sys.modules["emlopt"], name)
    if name in _PYOMO_CLASSES:
        module, kind = _PYOMO_CLASSES[name]
        return getattr(import_module(f"pyomo.core.base.{module}"), kind)
    if name == "Step":
        return _Step
    return _Record


class OldNames:
    """A finder for `sys.meta_path`. It loads each old module as usual if it still exists, and adds what it lacks."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith("emlopt.") or name.removeprefix("emlopt.") not in _OLD_NAMES:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, OldNames))
        spec = next(filter(None, specs), None) or ModuleSpec(name, None, is_package=True)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, usual: Any) -> None:
        self._usual = usual

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def missing(name: str) -> Any:
            if name not in _OLD_NAMES[module.__name__.removeprefix("emlopt.")].split():
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return _successor(name)

        vars(module)["__getattr__"] = missing
        if self._usual is not None:
            self._usual.exec_module(module)
        if "TorchSource" in vars(module) and not hasattr(module.TorchSource, "_predict"):
            module.TorchSource._predict = None


def migrated_declaration(old: Any) -> dict[str, Any]:
    """An old Predictor's `declaration`, in format 1."""
    trained = vars(old.trained)
    categories = [vars(category) for category in vars(trained["export"])["categories"]]
    rows = [vars(row) for row in old.rows]
    width = len(rows[0]["entries"]) - sum(len(category["labels"]) for category in categories)
    codes = [(vars(code), row["entries"]) for row in rows for code in row["codes"]]
    return {
        "model": _saved_model(trained),
        "input_shape": _input_shape(trained),
        "inputs": [_given_row(row, categories, width) for row in rows],
        "outputs": old.outputs,
        "many": old.many,
        "data": old.data and _training_columns(vars(old.data), width),
        "scores": old.scores,
        "codes": [(c["expression"], c["numbers"], [entries[at] for at in c["positions"]]) for c, entries in codes],
    }


def _saved_model(trained: dict[str, Any]) -> dict[str, Any]:
    if "members" in trained:
        combine = "mean" if trained["quantile"] is None else trained["quantile"]
        return {"members": [_saved_model(vars(member)) for member in trained["members"]], "combine": combine}
    source, exported = vars(trained["_source"]), vars(trained["export"])["model"]
    if "_path" in source:
        return {"path": str(source["_path"]), "object": exported}
    if "_request" in source:
        return {"object": vars(source["_request"])["model"]}
    return {"object": next((source[name] for name in ("_estimator", "_booster", "_model") if name in source), exported)}


def _input_shape(trained: dict[str, Any]) -> Any:
    if "members" in trained:
        return next(filter(None, (_input_shape(vars(member)) for member in trained["members"])), None)
    request = vars(trained["_source"]).get("_request")
    return request and vars(request)["input_shape"]


def _given_row(row: dict[str, Any], categories: list[dict[str, Any]], width: int) -> list[Any]:
    """The old row had a zero or one for each label after the entries, and a sum in place of `{number: binary}`."""
    entries = row["entries"]
    given = [None if column in row["missing"] else entry for column, entry in enumerate(entries[:width])]
    coded = {vars(code)["positions"][0] for code in row["codes"]}
    for choice in row["choices"]:
        given = [_ladder(entry, choice) or entry for entry in given]
    start = width
    for category in categories:
        places = range(start, start + len(category["labels"]))
        one_hot = dict(zip(category["labels"], entries[start : places.stop], strict=True))
        binaries = {label: entry for label, entry in one_hot.items() if type(entry) is not float}
        if coded.isdisjoint(places):
            given[category["column"]] = binaries or next(label for label, entry in one_hot.items() if entry)
        else:
            given[category["column"]] = entries[category["column"]]
        start = places.stop
    return given


def _ladder(entry: Any, choice: list[Any]) -> dict[float, Any] | None:
    """`{number: binary}`, if the entry is the sum of such products over the choice."""
    terms = getattr(entry, "args", ()) if type(entry).__name__ == "LinearExpression" else ()
    pairs = [getattr(term, "args", (1.0, term)) for term in terms]
    numbers = {id(pair[1]): pair[0] for pair in pairs if len(pair) == 2 and type(pair[0]) is float}
    ladder = {numbers.get(id(binary), 0.0): binary for binary in choice}
    whole = 0 < len(numbers) == len(terms) and numbers.keys() <= set(map(id, choice))
    return ladder if whole and len(ladder) == len(choice) else None


def _training_columns(data: dict[str, Any], width: int) -> list[Any]:
    """The old pickle lacks the columns that the model does not read."""
    numbers = data["_points"] * data["unit"] + data["origin"]
    known = data["_labels"] | dict(zip(data["numeric"].tolist(), numbers.T, strict=True))
    return [known.get(column, [None] * len(numbers)) for column in range(width)]
