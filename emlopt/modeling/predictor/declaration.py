"""What the user declared of a Predictor, and the rows and the graph that follow from it."""

import copyreg
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pyomo.common.autoslots import fast_deepcopy
from pyomo.core.base.var import VarData
from pyomo.core.expr.numvalue import NumericValue

from emlopt.importers.ensemble import Ensemble, load_any
from emlopt.importers.source import InputShape, package_of
from emlopt.importers.trained import TrainedModel
from emlopt.methods.jit_cache.loops import prepare_loops
from emlopt.modeling.predictor.arguments import count, in_model_order, is_table, read_outputs, read_rows
from emlopt.modeling.predictor.entries import Entry, FlatRow, flatten, settle
from emlopt.modeling.predictor.trust import TrainingData, columns_of, idle_columns
from emlopt.pickling import public


@dataclass(eq=False)
class Declaration:
    """The fields are what a pickle holds, so they use no class of emlopt's. The rest is derived on first use.

    Attributes:
        model: The trained `object`. That of a file also has its `path`, and an Ensemble with a file among its
            members has those as `members`, and `combine`.
        inputs: For each row, its entries as they were given, in the model's order.
        outputs: Empty until the component has made its own.
        data: The columns of the training data.
        scores: For each row a score for each class, once a class is required.
        codes: Each expression that stands for a category, that category's numbers, and a binary for each.
        layout: What the rows and the data showed about the model's columns.
    """

    model: dict[str, Any]
    input_shape: InputShape
    inputs: list[list[Entry]]
    outputs: list[list[VarData]]
    many: bool
    data: list[Any] | None
    scores: list[list[VarData]] = field(default_factory=list)
    codes: list[tuple[Entry, list[float], list[VarData]]] = field(default_factory=list)
    layout: tuple[Any, ...] | None = None

    @cached_property
    def trained(self) -> TrainedModel:
        trained = load_any(_restored(self.model), len(self.inputs[0]), self.input_shape)
        return trained if self.layout is None else trained.laid_out(self.layout)

    @cached_property
    def rows(self) -> list[FlatRow]:
        rows = [flatten(row, self.trained, _where(i, self.many)) for i, row in enumerate(self.inputs)]
        if self.codes:
            self.bind_codes(rows)
        return rows

    @cached_property
    def training_data(self) -> TrainingData | None:
        if self.data is None:
            return None
        return TrainingData(self.data, self.trained, idle_columns(_restored(self.model), self.trained, self.rows))

    def results(self, row: int) -> list[VarData]:
        return self.outputs[row] + (self.scores[row] if self.scores else [])

    def bind_codes(self, rows: list[FlatRow]) -> None:
        """Put the binaries of `codes` into rows that lack them."""
        binaries_of = {(id(expression), tuple(numbers)): binaries for expression, numbers, binaries in self.codes}
        for row in rows:
            for code in row.codes:
                binaries = binaries_of[id(code.expression), tuple(code.numbers)]
                row.choices.append(binaries)
                for position, binary in zip(code.positions, binaries, strict=True):
                    row.entries[position] = binary

    def pyomo_parts(self) -> list[Any]:
        """Each distinct Var, Param and expression, in a fixed order."""
        entries = [entry for row in self.inputs for entry in row if type(entry) is not float]
        entries += [binary for entry in entries if type(entry) is dict for binary in entry.values()]
        entries += [result for row in self.outputs + self.scores for result in row]
        entries += [binary for _, _, binaries in self.codes for binary in binaries]
        return list({id(entry): entry for entry in entries if isinstance(entry, NumericValue)}.values())

    def substituted(self, replacements: dict[int, Any]) -> Self:
        """With each of the `pyomo_parts` whose id is in `replacements` replaced."""

        def new(entry: Any) -> Any:
            if type(entry) is dict:
                return {label: new(binary) for label, binary in entry.items()}
            return [new(item) for item in entry] if type(entry) is list else replacements.get(id(entry), entry)

        codes = [(new(expression), numbers, new(binaries)) for expression, numbers, binaries in self.codes]
        changed = replace(self, inputs=new(self.inputs), outputs=new(self.outputs), scores=new(self.scores))
        changed.codes = codes
        return self._sharing_import(changed)

    def saved(self) -> dict[str, Any]:
        return {member.name: getattr(self, member.name) for member in fields(self)}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy shares the trained model and the data."""
        copied = {name: fast_deepcopy(getattr(self, name), memo) for name in ("inputs", "outputs", "scores", "codes")}
        return self._sharing_import(replace(self, **copied))

    def _sharing_import(self, twin: Self) -> Self:
        vars(twin).update({name: vars(self)[name] for name in ("trained", "training_data") if name in vars(self)})
        return twin


def declare(model: object, inputs: Any, outputs: Any, input_shape: InputShape, data: Any) -> Declaration:
    """Reads the arguments of a Predictor, and refuses those that are wrong."""
    rows, many = read_rows(inputs)
    trained = load_any(model, count(rows[0]), input_shape)
    prepare_loops(trained.scored)
    if trained.open_columns:
        ordered = [in_model_order(row, trained, _where(i, many), is_table(inputs)) for i, row in enumerate(rows)]
        trained = settle(trained, ordered, (inputs, data))
    declaration = Declaration(_saved(model, trained), input_shape, [], [], many, None, layout=trained.layout)
    declaration.trained = trained
    _fill(declaration, rows, inputs, outputs)
    if data is not None:
        declaration.data = columns_of(data, trained)
        assert declaration.training_data
    return declaration


def with_other_rows(declaration: Declaration, inputs: Any, outputs: Any) -> Declaration:
    changed = replace(declaration, codes=list(declaration.codes))
    changed.trained = declaration.trained
    _fill(changed, read_rows(inputs)[0], inputs, outputs)
    return changed


def _fill(declaration: Declaration, rows: list[Any], inputs: Any, outputs: Any) -> None:
    trained, from_table = declaration.trained, is_table(inputs)
    declaration.inputs, declaration.rows = [], []
    for i, row in enumerate(rows):
        where = _where(i, declaration.many)
        given = list(in_model_order(row, trained, where, from_table))
        declaration.rows.append(flat := flatten(given, trained, where))
        if flat.choices:
            given = [dict(entry) if isinstance(entry, Mapping) else entry for entry in given]
        declaration.inputs.append(given)
    declaration.outputs = [] if outputs is None else read_outputs(outputs, inputs, len(rows), trained)


def _where(row: int, many: bool) -> str:
    return f"row {row} of `inputs`" if many else "`inputs`"


def _saved(model: Any, trained: Any) -> dict[str, Any]:
    """A file may be gone when a pickle is opened, and an ONNXProgram cannot be pickled, so their ONNX is kept."""
    if isinstance(model, str | os.PathLike):
        return {"path": str(Path(os.fsdecode(model)).absolute()), "object": trained.export.model}
    if package_of(type(model)) == "torch" and type(model).__name__ == "ONNXProgram":
        return {"object": trained.export.model}
    if isinstance(model, Ensemble):
        members = [_saved(*pair) for pair in zip(model.members, trained.members, strict=True)]
        if any(saved.get("object") is not member for saved, member in zip(members, model.members, strict=True)):
            return {"members": members, "combine": _combination(model)}
    return {"object": model}


def _restored(saved: dict[str, Any]) -> object:
    if "members" in saved:
        return Ensemble([_restored(member) for member in saved["members"]], saved["combine"])
    return saved["path"] if "path" in saved and Path(saved["path"]).is_file() else saved["object"]


def _combination(ensemble: Ensemble) -> str | float:
    return "mean" if ensemble.quantile is None else ensemble.quantile


copyreg.pickle(public(Ensemble), lambda ensemble: (Ensemble, (ensemble.members, _combination(ensemble))))
