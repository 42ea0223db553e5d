"""The Pyomo component that declares `outputs == model(inputs)`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import isfunction
from itertools import product
from typing import Any

from pyomo.core import Constraint, Var
from pyomo.core.base.block import ScalarBlock
from pyomo.core.base.var import IndexedVar, ScalarVar, VarData
from pyomo.core.expr import UnaryFunctionExpression

from emlopt.arguments import (
    Entry,
    NotConstructedError,
    count,
    in_model_order,
    is_table,
    read_outputs,
    read_rows,
)
from emlopt.solvers.errors import InputError
from emlopt.trained import TrainedModel, load_model

# Solvers print this name when they refuse the placeholder.
PLACEHOLDER_FUNCTION = "Predictor_needs_emlopt_solve_or_emlopt_formulate"


@dataclass
class Declaration:
    trained: TrainedModel
    inputs: list[list[Entry]]
    # Empty until the component has made its own.
    outputs: list[list[VarData]]
    many: bool


class Predictor(ScalarBlock):  # type: ignore[misc]
    """Declares `outputs == model(inputs)`, for `emlopt.solve` or `emlopt.formulate` to encode.

    Args:
        model: A trained torch module or scikit-learn estimator, an `onnx.ModelProto`, or a path to an ONNX file.
        inputs: A Var, an indexed Var, a list, or a dict by column name, whose entries are Vars, linear expressions,
            Params or numbers. Tensors are flat, in C order. A list of lists or dicts, or a DataFrame, gives many rows.
        outputs: Vars, row by row. Left out, the component makes them as `output`.
        input_shape: The shape of a torch module's input without the batch axis, or a list of shapes for several
            arguments. Needed only where it cannot be inferred.

    `inputs` and `outputs` may also be rules: functions of the parent block, called on construction.
    """

    def __init__(
        self,
        model: object,
        inputs: Any,
        outputs: Any = None,
        *,
        input_shape: Sequence[int] | Sequence[Sequence[int]] | None = None,
        doc: str | None = None,
    ) -> None:
        super().__init__(doc=doc)
        self._pending: tuple[Any, ...] | None = (model, inputs, outputs, input_shape)
        # Pyomo leaves a component on its model if `construct` fails, so bad input is best refused here.
        if not isfunction(inputs) and not isfunction(outputs):
            with suppress(NotConstructedError):
                self.declaration = _declare(*self._pending)
                self._pending = None

    def construct(self, data: Any = None) -> None:
        if self.is_constructed():
            return
        super().construct(data)
        if self._pending:
            self._declare_pending(*self._pending)
            self._pending = None
        if not self.declaration.outputs:
            self._make_outputs()
        # Other solvers skip components that they do not know, but all refuse a function that they do not know.
        self.unencoded = Var()
        call = UnaryFunctionExpression((self.unencoded,), PLACEHOLDER_FUNCTION, _ZeroUnlessFixed(self.unencoded))
        self.placeholder = Constraint(expr=call == 0)

    def _declare_pending(self, model: object, inputs: Any, outputs: Any, input_shape: Any) -> None:
        parent = self.parent_block()
        try:
            inputs, outputs = (value(parent) if isfunction(value) else value for value in (inputs, outputs))
            self.declaration = _declare(model, inputs, outputs, input_shape)
        except NotConstructedError:
            name = self.name
            parent.del_component(self)
            raise InputError(
                f"The Predictor {name} uses a component that is not part of the model yet. Declare that one first."
            ) from None
        except InputError:
            parent.del_component(self)
            raise

    def _make_outputs(self) -> None:
        declaration = self.declaration
        rows, width = range(len(declaration.inputs)), range(declaration.trained.graph.output_size)
        if declaration.many:
            self.output = IndexedVar(rows, width) if len(width) > 1 else _OutputColumn(rows)
            declaration.outputs = [[] for _ in rows]
            for row, position in product(rows, width):
                declaration.outputs[row].append(self.output[row, position])
        else:
            self.output = IndexedVar(width) if len(width) > 1 else _SingleOutput()
            declaration.outputs = [[self.output[position] for position in width]]


NeuralNetwork = Predictor


def _declare(model: object, inputs: Any, outputs: Any, input_shape: Any) -> Declaration:
    rows, many = read_rows(inputs)
    trained = load_model(model, count(rows[0]), input_shape)
    from_table = is_table(inputs)
    entries = [
        in_model_order(row, trained, f"row {i} of `inputs`" if many else "`inputs`", from_table)
        for i, row in enumerate(rows)
    ]
    variables = [] if outputs is None else read_outputs(outputs, inputs, len(rows), trained)
    return Declaration(trained, entries, variables, many)


@dataclass
class _ZeroUnlessFixed:
    """The placeholder's function. On a fixed argument a solver would evaluate it and carry on, so it raises."""

    argument: VarData

    def __call__(self, _: float) -> float:
        if self.argument.fixed and self.argument.parent_block().placeholder.active:
            raise InputError(
                f"The Predictor {self.argument.parent_block().name} is not encoded, so only emlopt can solve it. "
                "Call emlopt.solve(model), or emlopt.formulate(model) before another solver."
            )
        return 0.0


class _SingleOutput(ScalarVar):  # type: ignore[misc]
    """A scalar that is also `output[0]`, for code that serves any number of outputs."""

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(None if type(index) is int and index == 0 else index)


class _OutputColumn(IndexedVar):  # type: ignore[misc]
    """`output[row]`, which is also `output[row, 0]`."""

    def __getitem__(self, index: Any) -> Any:
        first = type(index) is tuple and len(index) == 2 and type(index[1]) is int and index[1] == 0
        return super().__getitem__(index[0] if first else index)
