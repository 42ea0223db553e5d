"""What every framework provides, and which one an object belongs to."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Real
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from emlopt.importers.class_rule import ClassRule
from emlopt.importers.layout import Readings
from emlopt.solvers.errors import InputError, UnsupportedError

Tensors: TypeAlias = dict[str, NDArray[Any]]
InputShape: TypeAlias = Sequence[int] | Sequence[Sequence[int]] | None


class Runner(Protocol):
    """A model's own prediction code. It can be pickled."""

    def __call__(self, inputs: Tensors, outputs: Sequence[str]) -> Sequence[NDArray[Any]]: ...


def as_label(value: Any) -> Hashable:
    """A label as a plain Python value, with None for every spelling of a missing one."""
    if getattr(value, "ndim", 0):
        return repr(value)
    if type(value).__name__ in ("NAType", "NaTType") or value != value:
        return None
    label: Hashable = value.item() if isinstance(value, np.generic) else value
    return label


@dataclass(frozen=True)
class Category:
    """A column that takes one of some labels, among which None is a missing value. It has a 0/1 input for each."""

    column: int
    labels: tuple[Hashable, ...]
    as_pandas: bool = False
    # Whether the model also takes labels that it was not trained on, and which of `labels` are such.
    takes_unseen: bool = False
    unseen: tuple[Hashable, ...] = ()

    @property
    def is_numeric(self) -> bool:
        return all(label is None or isinstance(label, Real) for label in self.labels)

    @property
    def numbers(self) -> list[float]:
        """What the column's own input holds for each label."""
        return [float(label) if isinstance(label, Real) else 0.0 for label in self.labels]


@dataclass(frozen=True)
class Export:
    model: onnx.ModelProto
    run: Runner
    # Names and widths, where they are not those of the ONNX inputs. Empty if the inputs have no names.
    input_names: tuple[tuple[str, int], ...] | None = None
    # Their 0/1 inputs follow the inputs that the user gives, in this order.
    categories: tuple[Category, ...] = ()
    # A classifier's label for each output.
    classes: tuple[Hashable, ...] | None = None
    rule: ClassRule = field(default_factory=ClassRule)
    # A classifier's own `predict`, as a truth value for each class.
    classify: Runner | None = None
    # For each LightGBM model in it whose pandas categories fit its columns in more than one way.
    readings: tuple[Readings, ...] = ()


class Layout(NamedTuple):
    """What the user's rows and data tell about the columns, in plain values."""

    # The columns that are pandas categories, where the model leaves that open.
    pandas_columns: frozenset[int] | None = None
    # Each column and label that the model was not trained on.
    unseen: tuple[tuple[int, Hashable], ...] = ()


class Source(Protocol):
    """A trained model in its user's hands, where it may change at any time."""

    @property
    def name(self) -> str:
        """For the start of a message."""

    def fingerprint(self, quick: bool) -> int | None:
        """A digest of the model's state, or None if it is gone. A quick one may miss a small change."""

    def export(self) -> Export: ...


@dataclass(frozen=True)
class Request:
    """A model, and what its user said about its inputs."""

    model: Any
    input_count: int
    input_shape: InputShape
    layout: Layout = field(default_factory=Layout)


# A base class, as "package.Name" so that no framework is imported -> the module and class of its source.
_SOURCES = {
    "torch.Module": ("torch.source", "TorchSource"),
    "torch.ONNXProgram": ("onnx.source", "ProgramSource"),
    "lightgbm.Booster": ("boosters.lightgbm_model", "BoosterSource"),
    "xgboost.Booster": ("boosters.xgboost_model", "BoosterSource"),
    "sklearn.BaseEstimator": ("sklearn.source", "ScikitSource"),
}


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def source_of(request: Request) -> Source:
    module, name = _source_entry(request.model)
    source: Source = getattr(import_module(f"emlopt.importers.{module}"), name)(request)
    if request.input_shape is not None and module != "torch.source":
        raise InputError(f"{source.name} knows its own inputs. Leave out `input_shape`, which is for torch.")
    return source


def _source_entry(model: object) -> tuple[str, str]:
    if isinstance(model, str | os.PathLike):
        return "onnx.files", "FileSource"
    if isinstance(model, onnx.ModelProto):
        return "onnx.source", "ProtoSource"
    if isinstance(model, type):
        raise InputError(f"The model is the class {model.__name__}. Give a trained instance of it.")
    for kind in type(model).__mro__:
        if entry := _SOURCES.get(f"{package_of(kind)}.{kind.__name__}"):
            return entry
    raise UnsupportedError(
        f"The model is of type {type(model).__name__}, which emlopt cannot import. Give a torch module, a fitted "
        "scikit-learn, LightGBM or XGBoost model, an onnx.ModelProto, or the path of an ONNX file."
    )


def brief(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
