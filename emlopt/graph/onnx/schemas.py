"""What ONNX's schemas say of a node: which version of its operator it is, its attributes and its type."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import defs, helper

from emlopt.graph.limits import RefusalError
from emlopt.graph.tensor import Tensor

DType: TypeAlias = np.dtype[Any]

DEFAULT_DOMAINS = ("", "ai.onnx")
ML_DOMAIN = "ai.onnx.ml"
# The operators are written against these opsets. A later version of one may mean something else.
NEWEST_OPSETS = {"": 29, ML_DOMAIN: 5}
# Some exporters do not list a domain that they use.
_UNLISTED_OPSETS = {"": 20, ML_DOMAIN: 3}
# Earlier versions have other inputs, attributes or defaults, and no runtime to check them against.
_OLDEST_VERSIONS = {"Cast": 6, "Pad": 2, "Selu": 6, "Tile": 6}
_RESULT_TYPES: dict[str, DType] = {
    name: np.dtype(dtype)
    for dtype, names in (
        ("bool", "Equal Greater GreaterOrEqual IsNaN Less LessOrEqual"),
        ("int64", "Shape Size"),
        ("float32", "LinearClassifier LinearRegressor Normalizer OneHotEncoder Scaler"),
        # The trees that emlopt writes itself keep their leaves in float64.
        ("float64", "TreeEnsembleClassifier TreeEnsembleRegressor"),
    )
    for name in names.split()
}


def stated_opsets(entries: Sequence[onnx.OperatorSetIdProto]) -> dict[str, int]:
    """Of a domain that is listed twice, the higher version counts."""
    ordered = sorted(entries, key=lambda entry: entry.version)
    return {"" if entry.domain in DEFAULT_DOMAINS else entry.domain: entry.version for entry in ordered}


def opsets_of(model: onnx.ModelProto) -> dict[str, int]:
    return _UNLISTED_OPSETS | stated_opsets(model.opset_import)


@lru_cache(maxsize=256)
def _history(operator: str) -> tuple[defs.OpSchema, ...]:
    """Newest first."""
    domain = ML_DOMAIN if defs.has(operator, ML_DOMAIN) else ""
    schemas = []
    with suppress(defs.SchemaError):
        schemas.append(defs.get_schema(operator, domain=domain))
        while True:
            schemas.append(defs.get_schema(operator, schemas[-1].since_version - 1, domain))
    return tuple(schemas)


def schema_of(operator: str, opsets: Mapping[str, int]) -> defs.OpSchema | None:
    """An operator that is newer than the opset is taken in its first version."""
    history = _history(operator)
    original = (schema for schema in history if schema.since_version <= opsets[schema.domain])
    return next(original, history[-1]) if history else None


def require_understood(node: onnx.NodeProto, opsets: Mapping[str, int], arguments: Sequence[Tensor | None]) -> None:
    """Refuse a version or an attribute that the function of the operator would pass over."""
    schema = schema_of(node.op_type, opsets)
    assert schema is not None
    opset = opsets[schema.domain]
    newest = NEWEST_OPSETS[schema.domain]
    installed = defs.onnx_ml_opset_version() if schema.domain else defs.onnx_opset_version()
    if opset > installed or schema.since_version > newest:
        raise RefusalError(f"is of opset {opset}, which emlopt does not know. Export it with opset {newest} or lower.")
    if schema.since_version < _OLDEST_VERSIONS.get(node.op_type, 0):
        raise RefusalError(f"is of opset {opset}, where it had another form. Export it with opset 7 or later.")
    for attribute in node.attribute:
        # ONNX leaves names that start with two underscores to tools.
        if not attribute.name.startswith("__") and attribute.name not in _attribute_names(node.op_type):
            raise RefusalError(f"has the attribute {attribute.name!r}, which ONNX does not define. Remove it.")
        if attribute.name == "axis" and "broadcast" in _attribute_names(node.op_type):
            left, right = (tensor for tensor in arguments if tensor is not None)
            if right.size > 1 and attribute.i != left.ndim - right.ndim:
                raise RefusalError(f"broadcasts from axis={attribute.i}. Export it with opset 7 or later.")


@lru_cache(maxsize=256)
def _attribute_names(operator: str) -> frozenset[str]:
    return frozenset(name for schema in _history(operator) for name in schema.attributes)


def result_type(node: onnx.NodeProto, types: Mapping[str, DType]) -> DType:
    """The type in which the model holds the node's values, given those of its inputs."""
    if node.op_type in ("Cast", "Constant", "ConstantOfShape"):
        for attribute in node.attribute:
            if attribute.name in ("to", "value"):
                return helper.tensor_dtype_to_np_dtype(attribute.i if attribute.name == "to" else attribute.t.data_type)
            if attribute.name.startswith(("value_int", "value_string")):
                return np.dtype(np.int64 if "int" in attribute.name else object)
        return np.dtype(np.float32)
    if node.op_type in _RESULT_TYPES:
        return _RESULT_TYPES[node.op_type]
    return types[node.input[1 if node.op_type in ("CastLike", "Where") else 0]]
