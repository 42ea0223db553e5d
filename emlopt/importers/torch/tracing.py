"""A torch module -> ONNX that holds for every input, not only for the one that was traced."""

import dis
import io
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
import torch
from torch.nn.utils.parametrize import ParametrizationList

from emlopt.importers.source import brief
from emlopt.importers.torch.running import as_arguments, as_array
from emlopt.importers.torch.shapes import Shapes
from emlopt.importers.torch.state import evaluating
from emlopt.importers.torch.taint import Flow
from emlopt.importers.writer import OPSET
from emlopt.solvers.errors import MissingExtraError, UnsupportedError

_MOST_PATHS = 64


def trace(module: torch.nn.Module, name: str, shapes: Shapes) -> onnx.ModelProto:
    flow = Flow()
    with _silence():
        # A failure in a run that Python saw nothing of is left for the exporters to report.
        with _ready(module, shapes, flow) as (caller, arguments), suppress(Exception):
            caller(*arguments)
        if flow.frozen or flow.outcomes or flow.reads:
            model = _export_every_path(module, name, shapes)
        else:
            model = _export(module, name, shapes)
    # The exporters drop an argument that the output does not depend on.
    element_type = onnx.helper.np_dtype_to_tensor_dtype(as_array(arguments[0]).dtype)
    del model.graph.input[:]
    for argument, shape in zip(_names(arguments), shapes, strict=True):
        model.graph.input.append(onnx.helper.make_tensor_value_info(argument, element_type, shape))
    return model


class _Caller(torch.nn.Module):
    """Calls a module as its user does. Given TorchScript itself, the exporter would skip its hooks."""

    def __init__(self, module: torch.nn.Module, flow: Flow | None) -> None:
        super().__init__()
        self.module = module
        self.training = False
        self._flow = flow

    def forward(self, *arguments: torch.Tensor) -> Any:
        with self._flow.following(arguments) if self._flow else nullcontext():
            return self.module(*arguments)


@contextmanager
def _ready(
    module: torch.nn.Module, shapes: Shapes, flow: Flow | None = None
) -> Iterator[tuple[_Caller, tuple[torch.Tensor, ...]]]:
    with evaluating(module) as running:
        # A parametrised weight is a constant, and the exporter lacks operators that some are computed with.
        for part in running.modules():
            if isinstance(part, ParametrizationList):
                vars(part)["forward"] = partial(torch.clone, part())
        yield _Caller(running, flow), as_arguments(running, [np.full(shape, 0.5) for shape in shapes])


def _export(module: torch.nn.Module, name: str, shapes: Shapes) -> onnx.ModelProto:
    try:
        return _export_legacy(module, shapes)
    except Exception as error:
        return _export_dynamo(module, name, shapes, error)


def _export_every_path(module: torch.nn.Module, name: str, shapes: Shapes) -> onnx.ModelProto:
    """Forces each test of the inputs both ways. All paths must give one graph, but for those that reject the input."""
    model = None
    paths: list[tuple[bool, ...]] = [()]
    for forced in paths:
        flow = Flow(forced)
        try:
            exported = _export_legacy(module, shapes, flow)
        except Exception as error:
            if model is None or flow.frozen or not _is_raised_on_purpose(error):
                call = flow.frozen or next(iter(flow.reads), None)
                raise _frozen(name, call) from error
            exported = model
        model = model or exported
        for position in range(len(forced), len(flow.outcomes)):
            paths.append((*flow.outcomes[:position], not flow.outcomes[position]))
        if flow.frozen or exported != model or len(paths) > _MOST_PATHS:
            raise _frozen(name, flow.frozen)
    assert model is not None
    return model


def _is_raised_on_purpose(error: Exception) -> bool:
    """By a `raise` or an `assert`, and not by the exporter or by an operation that failed."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    in_module = any(frame.f_code is _Caller.forward.__code__ for frame in frames)
    return bool(in_module and last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS")


def _frozen(name: str, call: str | None) -> UnsupportedError:
    cause = "branches in Python on a value that depends on its inputs"
    if call:
        cause = f"takes a value or a size that depends on its inputs out of torch, with `{call.strip('_')}`"
    return UnsupportedError(
        f"{name} {cause}, so an export would hold for one input only. "
        "Keep such values in tensors, and choose between them with torch.where."
    )


def _names(arguments: tuple[torch.Tensor, ...]) -> list[str]:
    return [f"argument_{position}" for position in range(len(arguments))]


def _export_legacy(module: torch.nn.Module, shapes: Shapes, flow: Flow | None = None) -> onnx.ModelProto:
    """A hundred times faster than the newer exporter, but deprecated."""
    file: Any = io.BytesIO()
    with _ready(module, shapes, flow) as (caller, arguments):
        # The exporter's own tracer cannot enter TorchScript.
        has_script = any(isinstance(part, torch.jit.ScriptModule) for part in caller.modules())
        torch.onnx.export(
            torch.jit.trace(caller, arguments, strict=False, check_trace=False) if has_script else caller,  # type: ignore[no-untyped-call]
            arguments,
            file,
            input_names=_names(arguments),
            opset_version=OPSET,
            dynamo=False,
            do_constant_folding=False,
            training=torch.onnx.TrainingMode.PRESERVE,
        )
    return onnx.ModelProto.FromString(file.getvalue())


def _export_dynamo(module: torch.nn.Module, name: str, shapes: Shapes, legacy_error: Exception) -> onnx.ModelProto:
    if find_spec("onnxscript") is None:
        raise MissingExtraError(
            f"{name} fails in torch's older exporter ({brief(legacy_error)}), and the newer one needs "
            "onnxscript. Install emlopt with its `torch` extra, or run `pip install onnxscript`."
        ) from legacy_error
    with _ready(module, shapes) as (caller, arguments):
        try:
            # The optimiser would fold constants in float32.
            program = torch.onnx.export(
                caller, arguments, input_names=_names(arguments), dynamo=True, optimize=False, verbose=False
            )
        except Exception as error:
            raise UnsupportedError(
                f"{name} cannot be exported to ONNX ({brief(legacy_error)}). "
                "Write its `forward` with the layers in docs/models.md and plain tensor arithmetic."
            ) from error
        assert program is not None
        model: onnx.ModelProto = program.model_proto
    return model


@contextmanager
def _silence() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        # When it fails, the older exporter prints its whole graph from C++, whatever `verbose` says.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), patch.object(torch._C, "_jit_onnx_log"):
            yield
    finally:
        logging.disable(disabled)
