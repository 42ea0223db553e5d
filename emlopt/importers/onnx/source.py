"""ONNX models in memory, and running them."""

import math
import warnings
import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from emlopt.graph.onnx.operators.labels import class_labels, stated_labels
from emlopt.graph.onnx.reader import pruned, spelled_out
from emlopt.importers.onnx.repair import make_runnable, needs_reference, repaired
from emlopt.importers.source import Export, Request, Tensors
from emlopt.solvers.errors import InputError

_FATAL_ONLY = 4
_QUICK_WEIGHTS = 20_000


class Runtime:
    """Runs a model as it was when this was made."""

    def __init__(self, serialized: bytes, maps: Mapping[str, Sequence[Hashable]], by_reference: bool = False) -> None:
        """`maps` has the labels of each tensor that gives its rows as dicts."""
        self._serialized, self._maps, self._by_reference = serialized, maps, by_reference

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self._serialized, self._maps, self._by_reference)

    def __call__(self, inputs: Tensors, outputs: Sequence[str]) -> list[NDArray[Any]]:
        with warnings.catch_warnings(action="ignore"):
            results = self._session.run(list(outputs), inputs)
        return [
            np.array([[row[label] for label in self._maps.get(name, row)] for row in result])
            if isinstance(result, list)
            else result
            for name, result in zip(outputs, results, strict=True)
        ]

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if not self._by_reference:
            # onnxruntime lacks some float64 operators and the newest opsets. Its errors share no base class.
            with suppress(Exception):
                return onnxruntime.InferenceSession(
                    self._serialized, options, ["CPUExecutionProvider"], enable_fallback=False
                )
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(self._serialized)


def stored_tensors(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    """The weights and constants of the main graph and the local functions, each with the name that nodes know it by."""
    for tensor in model.graph.initializer:
        yield tensor.name, tensor
    sparse = [(tensor.values.name, tensor) for tensor in model.graph.sparse_initializer]
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    attributes = [(next(iter(node.output), ""), attribute) for node in nodes for attribute in node.attribute]
    attributes += [(default.name, default) for function in model.functions for default in function.attribute_proto]
    for name, attribute in attributes:
        if attribute.HasField("t"):
            yield name, attribute.t
        if attribute.HasField("sparse_tensor"):
            sparse.append((name, attribute.sparse_tensor))
    yield from ((name, part) for name, tensor in sparse for part in (tensor.values, tensor.indices))


def export_proto(model: onnx.ModelProto, name: str) -> Export:
    if not model.graph.output:
        raise InputError(f"{name} has no graph with outputs: it is empty, cut short or not ONNX. Export it again.")
    for tensor_name, tensor in stored_tensors(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise InputError(
                f"{name} keeps the tensor {tensor_name!r} in external data that is not loaded. "
                "Give the path of the ONNX file instead."
            )
    model = repaired(spelled_out(model, name))
    maps = {key: stated_labels(node) for node in model.graph.node if node.op_type == "ZipMap" for key in node.output}
    make_runnable(runnable := pruned(model, name), name)
    runtime = Runtime(runnable.SerializeToString(), maps, needs_reference(runnable))
    return Export(model, runtime, classes=class_labels(model.graph))


class ProtoSource:
    name = "The ONNX model"

    def __init__(self, request: Request) -> None:
        self._model: onnx.ModelProto = request.model

    def fingerprint(self, quick: bool) -> int:
        graph = self._model.graph
        if quick and sum(math.prod(tensor.dims) for tensor in graph.initializer) > _QUICK_WEIGHTS:
            return len(graph.node)
        return zlib.crc32(self._model.SerializeToString())

    def export(self) -> Export:
        return export_proto(self._model, self.name)


class ProgramSource:
    """What `torch.onnx.export` returns. It cannot be pickled, so a copy keeps only what was exported."""

    name = "The ONNXProgram"

    def __init__(self, request: Request) -> None:
        self._program = request.model

    def __getstate__(self) -> dict[str, None]:
        return {"_program": None}

    def fingerprint(self, quick: bool) -> int | None:
        if self._program is None:
            return None
        return len(self._program.model.graph) if quick else zlib.crc32(self._program.model_proto.SerializeToString())

    def export(self) -> Export:
        return export_proto(self._program.model_proto, self.name)
