"""The Pyomo component that declares `outputs == model(inputs)`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import isfunction
from itertools import product
from typing import Any

from pyomo.core import Binary, Constraint, ConstraintList, Var, VarList
from pyomo.core.base.block import ScalarBlock
from pyomo.core.base.var import IndexedVar, ScalarVar, VarData
from pyomo.core.expr import UnaryFunctionExpression

from emlopt.arguments import (
    NotConstructedError,
    count,
    in_model_order,
    is_table,
    read_outputs,
    read_rows,
)
from emlopt.classes import SMALLEST_MARGIN, write_leads
from emlopt.ensemble import load_any
from emlopt.entries import FlatRow, flatten
from emlopt.solvers.errors import InputError
from emlopt.summary import summary
from emlopt.text import html_table
from emlopt.trained import TrainedModel
from emlopt.trust import TrainingData, cluster_count

# Solvers print this name when they refuse the placeholder.
PLACEHOLDER_FUNCTION = "Predictor_needs_emlopt_solve_or_emlopt_formulate"


@dataclass
class Declaration:
    trained: TrainedModel
    rows: list[FlatRow]
    # Empty until the component has made its own.
    outputs: list[list[VarData]]
    many: bool
    data: TrainingData | None
    # For each row a score for each class, once a class is required.
    scores: list[list[VarData]] = field(default_factory=list)

    def results(self, row: int) -> list[VarData]:
        return self.outputs[row] + (self.scores[row] if self.scores else [])


class Predictor(ScalarBlock):  # type: ignore[misc]
    """Declares `outputs == model(inputs)`, for `emlopt.solve` or `emlopt.formulate` to encode.

    Args:
        model: A trained torch, scikit-learn, LightGBM or XGBoost model, an ONNX object or path, or an `Ensemble`.
        inputs: A Var, an indexed Var, a list, or a dict by column name, whose entries are Vars, linear expressions,
            Params, numbers, labels, or None for a missing value. A category that is a decision is a dict
            `{label: binary Var}`. Tensors are flat, in C order. A list of rows, or a DataFrame, gives many rows.
        outputs: Vars, row by row. Left out, the component makes them as `output`.
        input_shape: The shape of a torch module's input without the batch axis, or a list of shapes for several
            arguments. Needed only where it cannot be inferred.
        within: Keeps the inputs near `data`: in its "box", its convex "hull", or the union of the hulls of its
            "clusters" (or of a number of clusters). The data itself stands for its hull.
        data: The inputs that the model was trained on. `Result.outside_data` then names the rows that leave their hull.

    `inputs` and `outputs` may also be rules: functions of the parent block, called on construction.
    """

    def __init__(
        self,
        model: object,
        inputs: Any,
        outputs: Any = None,
        *,
        input_shape: Sequence[int] | Sequence[Sequence[int]] | None = None,
        within: Any = None,
        data: Any = None,
        doc: str | None = None,
    ) -> None:
        super().__init__(doc=doc)
        if data is None and hasattr(within, "__len__") and not isinstance(within, str):
            within, data = "hull", within
        if within is not None and data is None:
            raise InputError(f"within={within!r} needs the training data. Give that too, as `data`.")
        self._clusters = None if within is None else cluster_count(within)
        self._pending: tuple[Any, ...] | None = (model, inputs, outputs, input_shape, data)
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
        if any(row.choices or row.codes for row in self.declaration.rows):
            self._make_choices()
        if self.declaration.data and self._clusters is not None:
            self.within = self.declaration.data.limits(self.declaration.rows, self._clusters)
        # Other solvers skip components that they do not know, but all refuse a function that they do not know.
        self.unencoded = Var()
        call = UnaryFunctionExpression((self.unencoded,), PLACEHOLDER_FUNCTION, _ZeroUnlessFixed(self.unencoded))
        self.placeholder = Constraint(expr=call == 0)

    def require_class(self, label: Any, margin: Any = SMALLEST_MARGIN) -> None:
        """Constrain the classifier to predict `label`, or for many rows a list of labels, of which None is any.

        That class's `score` must lead every other by `margin`, which may be a Param or a Var. A score is the value
        before the last softmax or sigmoid, so a lead is in log-odds; a model without one has its outputs as scores.
        The constraints are `leads`, and a second call replaces them.
        """
        write_leads(self, label, margin)

    def rows_outside_data(self) -> list[str]:
        """The names of the rows whose present values are outside the convex hull of any training data."""
        data, many = self.declaration.data, self.declaration.many
        rows = enumerate(self.declaration.rows if data else ())
        return [f"{self.name}[{i}]" if many else str(self.name) for i, row in rows if data and not data.holds(row)]

    def _repr_html_(self) -> str:
        if not self.is_constructed():
            return html_table("Predictor", {"state": "not part of a concrete model yet"})
        declaration, limited = self.declaration, self.component("within") is not None
        lines = summary(declaration.trained, declaration.rows, declaration.outputs)
        if declaration.data:
            lines["training data"] = "limits the inputs" if limited else "for the report only"
        lines["encoding"] = "left to solve" if self.component("encoding") is None else "written by formulate"
        return html_table(f"Predictor {self.name}", lines)

    def _make_choices(self) -> None:
        self.is_code, self.exactly_one, self.code = VarList(domain=Binary), ConstraintList(), ConstraintList()
        # Rows that share a decision share its binaries and its constraints.
        binaries_of: dict[tuple[int, tuple[float, ...]], list[VarData]] = {}
        choices: dict[tuple[int, ...], list[VarData]] = {}
        for row in self.declaration.rows:
            for code in row.codes:
                if (key := (id(code.expression), tuple(code.numbers))) not in binaries_of:
                    binaries_of[key] = own = [self.is_code.add() for _ in code.numbers]
                    self.code.add(code.expression == sum(n * b for n, b in zip(code.numbers, own, strict=True)))
                row.choices.append(binaries_of[key])
                for position, binary in zip(code.positions, binaries_of[key], strict=True):
                    row.entries[position] = binary
            choices |= {tuple(map(id, choice)): choice for choice in row.choices}
        for choice in choices.values():
            self.exactly_one.add(sum(choice) == 1)

    def _declare_pending(self, model: object, inputs: Any, outputs: Any, input_shape: Any, data: Any) -> None:
        parent = self.parent_block()
        try:
            inputs, outputs = (value(parent) if isfunction(value) else value for value in (inputs, outputs))
            self.declaration = _declare(model, inputs, outputs, input_shape, data)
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
        rows, width = range(len(declaration.rows)), range(declaration.trained.graph.output_size)
        if declaration.many:
            self.output = IndexedVar(rows, width) if len(width) > 1 else _OutputColumn(rows)
            declaration.outputs = [[] for _ in rows]
            for row, position in product(rows, width):
                declaration.outputs[row].append(self.output[row, position])
        else:
            self.output = IndexedVar(width) if len(width) > 1 else _SingleOutput()
            declaration.outputs = [[self.output[position] for position in width]]


NeuralNetwork = Predictor


def _declare(model: object, inputs: Any, outputs: Any, input_shape: Any, data: Any) -> Declaration:
    rows, many = read_rows(inputs)
    trained = load_any(model, count(rows[0]), input_shape)
    from_table = is_table(inputs)
    entries = []
    for i, row in enumerate(rows):
        where = f"row {i} of `inputs`" if many else "`inputs`"
        entries.append(flatten(in_model_order(row, trained, where, from_table), trained, where))
    variables = [] if outputs is None else read_outputs(outputs, inputs, len(rows), trained)
    return Declaration(trained, entries, variables, many, None if data is None else TrainingData(data, trained))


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
