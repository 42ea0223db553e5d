"""torch modules."""

import io
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from emlopt.export.fingerprint import fingerprint
from emlopt.export.source import Export, Request, Tensors, brief
from emlopt.export.torch_run import as_arguments, as_array, evaluating, forward
from emlopt.export.torch_shapes import Shapes, argument_names, find_shapes
from emlopt.export.writer import OPSET
from emlopt.solvers.errors import InputError, MissingExtraError, UnsupportedError

# What every module has, but for its weights and parts: the mode, and tables of hooks.
_BOOKKEEPING = frozenset(vars(torch.nn.Module())) - {"_parameters", "_buffers", "_modules"}


class TorchSource:
    def __init__(self, request: Request) -> None:
        self._request = request
        # The exporters refuse the wrappers of torch.compile and DataParallel.
        module = getattr(request.model, "_orig_mod", request.model)
        self._module: torch.nn.Module = module.module if isinstance(module, torch.nn.DataParallel) else module
        self.name = f"The torch module {type(self._module).__name__}"

    def fingerprint(self, quick: bool) -> int:
        return fingerprint(self._module, _contents, quick)

    def export(self) -> Export:
        module = self._module
        if any(torch.nn.parameter.is_lazy(t) or t.is_meta for t in (*module.parameters(), *module.buffers())):
            raise InputError(f"{self.name} has weights with no values yet. Train it, or load its weights.")
        with evaluating(module):
            shapes, unique = find_shapes(module, self.name, self._request.input_count, self._request.input_shape)
            model = self._trace(shapes)
        names = argument_names(module)
        named = unique and len(names) == len(shapes) > 1
        widths = tuple(zip(names, map(math.prod, shapes), strict=True)) if named else ()
        return Export(model, self._predict, widths)

    def _predict(self, inputs: Tensors, outputs: Sequence[str]) -> list[NDArray[Any]]:
        with evaluating(self._module):
            return forward(self._module, list(inputs.values()))

    def _trace(self, shapes: Shapes) -> onnx.ModelProto:
        arguments = as_arguments(self._module, [np.full(shape, 0.5) for shape in shapes])
        names = [f"argument_{i}" for i in range(len(shapes))]
        with _silence():
            try:
                model = _export_legacy(self._module, arguments, names)
            except Exception as error:
                model = self._export_dynamo(arguments, names, error)
        # The exporters drop an argument that the output does not depend on.
        element_type = onnx.helper.np_dtype_to_tensor_dtype(as_array(arguments[0]).dtype)
        del model.graph.input[:]
        for name, shape in zip(names, shapes, strict=True):
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, shape))
        return model

    def _export_dynamo(
        self, arguments: tuple[torch.Tensor, ...], names: list[str], legacy_error: Exception
    ) -> onnx.ModelProto:
        if find_spec("onnxscript") is None:
            raise MissingExtraError(
                f"{self.name} fails in torch's older exporter ({brief(legacy_error)}), and the newer one needs "
                "onnxscript. Install emlopt with its `torch` extra, or run `pip install onnxscript`."
            ) from legacy_error
        try:
            # The optimiser would fold constants in float32.
            program = torch.onnx.export(
                self._module, arguments, input_names=names, dynamo=True, optimize=False, verbose=False
            )
        except Exception as error:
            raise UnsupportedError(
                f"{self.name} cannot be exported to ONNX ({brief(legacy_error)}). "
                "Write its `forward` with the layers in docs/models.md and plain tensor arithmetic."
            ) from error
        assert program is not None
        model: onnx.ModelProto = program.model_proto
        return model


def _export_legacy(module: torch.nn.Module, arguments: tuple[torch.Tensor, ...], names: list[str]) -> onnx.ModelProto:
    """A hundred times faster than the newer exporter, but deprecated."""
    file: Any = io.BytesIO()
    torch.onnx.export(
        module,
        arguments,
        file,
        input_names=names,
        opset_version=OPSET,
        dynamo=False,
        do_constant_folding=False,
        training=torch.onnx.TrainingMode.PRESERVE,
    )
    return onnx.ModelProto.FromString(file.getvalue())


@contextmanager
def _silence() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _contents(value: object) -> object:
    if isinstance(value, torch.jit.ScriptModule):
        return value.state_dict()
    if isinstance(value, torch.nn.Module):
        return {name: item for name, item in vars(value).items() if name not in _BOOKKEEPING}
    if isinstance(value, torch.Tensor):
        # Sparse and quantised tensors have no array.
        with suppress(TypeError):
            return as_array(value)
    return None
