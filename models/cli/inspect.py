"""`emlopt inspect`."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import emlopt
from emlopt.models.cli.command import Report, shown
from emlopt.text import printable

if TYPE_CHECKING:
    from onnx import ModelProto

SUMMARY = "show what emlopt makes of an ONNX model, and the size of its encoding"
DESCRIPTION = (
    "Show the inputs and outputs of an ONNX model, its graph as emlopt reads it, and what is unsupported. With "
    "bounds on the inputs, also show the size of the encoding. With no file, a generated network is shown."
)


def add_arguments(parser: ArgumentParser) -> None:
    # argparse would take -1e-3 and -inf for options.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
    parser.add_argument("model", nargs="?", metavar="MODEL.onnx", help="default: a generated residual network")
    parser.add_argument("--bounds", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the bounds of all inputs")
    parser.add_argument(
        "--bound",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME_OR_INDEX", "LOW", "HIGH"),
        help="the bounds of one input, such as x, x[3] or 3; may be repeated, and wins over --bounds",
    )


def run(arguments: Namespace) -> Report:
    bounds: dict[Any, Any] = {key: pair for key, *pair in arguments.bound}
    if arguments.bounds:
        bounds[...] = arguments.bounds
    if arguments.model is None:
        found = emlopt.inspect(_generated_network(arguments.seed), {...: (-1.0, 1.0)} | bounds)
        found = replace(found, name=f"A generated residual network (seed {arguments.seed})")
    else:
        found = emlopt.inspect(arguments.model, bounds or None)
    if found.refusal is not None:
        print(shown(found, arguments), flush=True)
        raise emlopt.UnsupportedError(printable(found.refusal))
    return found


def _generated_network(seed: int) -> ModelProto:
    import numpy as np
    from onnx import numpy_helper, parser

    model = parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 20]>
        residual (float[N, 4] x) => (float[N, 1] y) {
            a = Gemm(x, w0, b0)
            first = Relu(a)
            b = Gemm(first, w1, b1)
            second = Relu(b)
            both = Add(first, second)
            y = Gemm(both, w2, b2)
        }""")
    random = np.random.default_rng(seed)
    for layer, (width, height) in enumerate([(4, 16), (16, 16), (16, 1)]):
        for name, shape in ((f"w{layer}", (width, height)), (f"b{layer}", (height,))):
            values = random.normal(0, width**-0.5, shape).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model
