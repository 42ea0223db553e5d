"""The Pyomo component that declares `outputs == model(inputs)`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from inspect import isfunction
from itertools import product
from operator import is_
from time import perf_counter
from typing import Any

from pyomo.core import Binary, Constraint, ConstraintList, Var, VarList
from pyomo.core.base.block import ScalarBlock
from pyomo.core.base.var import IndexedVar, ScalarVar, VarData

from emlopt.modeling.expressions import variables_in
from emlopt.modeling.predictor.arguments import NotConstructedError
from emlopt.modeling.predictor.classes import SMALLEST_MARGIN, write_leads
from emlopt.modeling.predictor.declaration import Declaration, declare, with_other_rows
from emlopt.modeling.predictor.discretisation import open_sets
from emlopt.modeling.predictor.placeholder import (
    Encoding,
    PickledAsBase,
    Substitute,
    as_result,
    constraints_in,
    first_altered,
    placeholder_relation,
    present_parts,
)
from emlopt.modeling.predictor.summary import summary
from emlopt.modeling.predictor.trust import cluster_count
from emlopt.old_pickles import migrated_declaration
from emlopt.pickling import FORMAT_VERSION, VERSION_KEY, public, require_known_version
from emlopt.solvers.errors import EmloptError, InputError, UnsupportedError
from emlopt.text import html_table

_TRANSFORM_REMEDY = "Declare the Predictor again on the transformed model, or solve without that transformation."


@public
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

    # The Predictor's own components by their first names, since a transformation may rename them.
    _own: dict[str, Any]
    # The placeholder's relation as it was written, and whether a transformation has ever rewritten it.
    _relation: Any = None
    _transformed = False
    # The component of each Var, with its block. They show that a Var was deleted, and keep another model's alive.
    _homes: Sequence[tuple[Any, Any]] = ()
    # The constraints that `formulate` wrote, each with its relation.
    _written: Sequence[tuple[Any, Any]] = ()
    # The ContinuousSets that the rows range over, each with its size, and the arguments that give the rows anew.
    _times: Sequence[tuple[Any, int]] = ()
    _rules: tuple[Any, Any] | None = None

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
        self._own = {}
        if data is None and hasattr(within, "__len__") and not isinstance(within, str):
            within, data = "hull", within
        if within is not None and data is None:
            raise InputError(f"within={within!r} needs the training data. Give that too, as `data`.")
        self._clusters = None if within is None else cluster_count(within)
        self._pending: tuple[Any, ...] | None = (model, inputs, outputs, input_shape, data)
        # Pyomo leaves a component on its model if `construct` fails, so bad input is best refused here.
        if not isfunction(inputs) and not isfunction(outputs):
            with suppress(NotConstructedError):
                self.declaration = declare(*self._pending)
                self._pending = None

    def construct(self, data: Any = None) -> None:
        if self.is_constructed():
            return
        super().construct(data)
        if self._pending:
            self._declare_pending(*self._pending)
        if not self.declaration.outputs:
            self._make_outputs()
        self._constrain_rows()
        self._add_own("unencoded", Var())
        self._add_own("placeholder", Constraint(expr=self.unencoded == 0))
        self._write_placeholder()
        self._watch_discretisation()
        self._pending = None

    def __getattr__(self, name: str) -> Any:
        if name in ("placeholder", "unencoded") and name in vars(self).get("_own", ()):
            return self._own[name]
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, Encoding):
            self._written = constraints_in(value)

    def require_class(self, label: Any, margin: Any = SMALLEST_MARGIN) -> None:
        """Constrain the classifier to predict `label`, or for many rows a list of labels, of which None is any.

        That class's `score` must lead every other by `margin`, which may be a Param or a Var. A score is the value
        before the last softmax or sigmoid, so a lead is in log-odds; a model without one has its outputs as scores.
        The constraints are `leads`, and a second call replaces them.
        """
        if self.is_constructed():
            self._follow_model()
        earlier = self._own.get("leads")
        write_leads(self, label, margin)
        if earlier is not None and earlier.parent_block() is self:
            self.del_component(earlier)
        self._own["leads"] = self.leads
        self._write_placeholder()

    def rows_outside_data(self, deadline: float = math.inf) -> list[str]:
        """The names of the rows whose present values are outside the convex hull of any training data.

        Rows that are left at the `deadline`, on the clock of `time.perf_counter`, are named together as not examined.
        """
        if self.declaration.data is None:
            return []
        self._follow_model()
        data, many = self.declaration.training_data, self.declaration.many
        name, outside = str(self.name), list[str]()
        for i, row in enumerate(self.declaration.rows):
            if i and perf_counter() > deadline:
                return [*outside, f"{name}[{i}:], which the time limit left unexamined"]
            if data and not data.holds(row):
                outside.append(f"{name}[{i}]" if many else name)
        return outside

    def _repr_html_(self) -> str:
        if not self.is_constructed():
            return html_table("Predictor", {"state": "not part of a concrete model yet"})
        declaration, limited = self.declaration, self.component("within") is not None
        lines = summary(declaration.trained, declaration.rows, declaration.outputs)
        if declaration.data:
            lines["training data"] = "limits the inputs" if limited else "for the report only"
        lines["encoding"] = "left to solve" if self.component("encoding") is None else "written by formulate"
        return html_table(f"Predictor {self.name}", lines)

    def _add_own(self, name: str, component: Any) -> None:
        if name in self._own:
            self.del_component(self._own[name])
        self.add_component(name, component)
        self._own[name] = component

    def _constrain_rows(self) -> None:
        declaration = self.declaration
        if any(row.choices or row.codes for row in declaration.rows):
            self._add_own("is_code", VarList(domain=Binary))
            # Rows that share a decision share its binaries and its constraints.
            codes = {(id(code.expression), tuple(code.numbers)): code for row in declaration.rows for code in row.codes}
            declaration.codes = [
                (code.expression, code.numbers, [self.is_code.add() for _ in code.numbers]) for code in codes.values()
            ]
            declaration.bind_codes(declaration.rows)
            self._add_own("exactly_one", ConstraintList())
            self._add_own("code", ConstraintList())
            for name, relation in self._choice_relations():
                self._own[name].add(relation)
        if declaration.training_data and self._clusters is not None:
            self._add_own("within", declaration.training_data.limits(declaration.rows, self._clusters))

    def _choice_relations(self) -> Iterator[tuple[str, Any]]:
        choices = {tuple(map(id, choice)): choice for row in self.declaration.rows for choice in row.choices}
        for choice in choices.values():
            yield "exactly_one", sum(choice) == 1
        for expression, numbers, binaries in self.declaration.codes:
            yield "code", expression == sum(n * b for n, b in zip(numbers, binaries, strict=True))

    def _restated_relations(self) -> list[Any]:
        """A transformation may have relaxed the constraints on the categories, without which no prediction is true."""
        return [relation for _, relation in self._choice_relations()] if self._transformed else []

    def _write_placeholder(self) -> None:
        parts = self.declaration.pyomo_parts()
        self.placeholder.set_value(placeholder_relation(self.unencoded, parts, self._zero_unless_fixed))
        self._relation = self.placeholder.expr
        components = (variable.parent_component() for variable in variables_in(parts) if isinstance(variable, VarData))
        distinct = {id(component): component for component in components if component is not None}.values()
        self._homes = [(component, block) for component in distinct if (block := component.parent_block()) is not None]

    def _zero_unless_fixed(self, _: float) -> float:
        """The placeholder's function, which pickles know by this name. A solver must not evaluate it and carry on."""
        if self.unencoded.fixed and self.placeholder.active:
            raise InputError(
                f"The Predictor {self.name} is not encoded, so only emlopt can solve it. "
                "Call emlopt.solve(model), or emlopt.formulate(model) before another solver."
            )
        return 0.0

    def _follow_model(self) -> None:
        """Bring the declaration up to date with what transformations did to the model, or refuse."""
        parts, present = self.declaration.pyomo_parts(), present_parts(self.placeholder)
        if present is None or len(present) != len(parts):
            raise UnsupportedError(
                f"A transformation has replaced {self.placeholder.name}, which stands for the Predictor {self.name}. "
                f"{_TRANSFORM_REMEDY}"
            )
        rewritten = self.placeholder.expr is not self._relation or not all(map(is_, parts, present))
        if self._written and (encoding := self.component("encoding")) is not None:
            altered = first_altered(list(self._written), encoding, present if rewritten else None)
            if altered is not None:
                raise UnsupportedError(
                    f"A transformation has changed {altered.name} after formulate, but not the Predictor {self.name} "
                    "that it came from. Transform the model before formulate, or use a Pyomo solver."
                )
        if rewritten:
            self._substitute(parts, present)
        for component, _ in self._homes:
            if component.parent_block() is None:
                raise UnsupportedError(
                    f"The Predictor {self.name} uses a Var that was deleted from the model, perhaps by a "
                    f"transformation. {_TRANSFORM_REMEDY}"
                )
        self._extend_rows()

    def _substitute(self, parts: list[Any], present: list[Any]) -> None:
        changed = self.declaration.substituted(dict(zip(map(id, parts), present, strict=True)))
        changed.outputs = [[as_result(entry) for entry in row] for row in changed.outputs]
        changed.scores = [[as_result(entry) for entry in row] for row in changed.scores]
        binaries = [
            binary for row in changed.inputs for entry in row if type(entry) is dict for binary in entry.values()
        ]
        binaries += [binary for _, _, choice in changed.codes for binary in choice]
        if not all(isinstance(binary, VarData) for binary in binaries):
            raise UnsupportedError(
                f"A transformation has scaled or replaced a binary that chooses a category for the Predictor "
                f"{self.name}. Leave those binaries as they are."
            )
        self.declaration, self._transformed, self._rules = changed, True, None
        self._write_placeholder()
        if (encoding := self.component("encoding")) is not None:
            self._written = constraints_in(encoding)

    def _watch_discretisation(self) -> None:
        inputs, outputs = self._pending[1:3] if self._pending else (None, None)
        times = open_sets(self, self.declaration, isfunction(inputs))
        self._times = [(time, len(time)) for time in times]
        if times and isfunction(inputs) and outputs is not None:
            self._rules = inputs, outputs
        for number, time in enumerate(times):
            # Discretisation calls the rule of a constraint over the set, and tells a Block nothing.
            self.add_component(f"discretised_{number}", Constraint(time, rule=self._at_point))

    def _at_point(self, *_: Any) -> Any:
        """Pickles know this rule by its name. Whatever it cannot do now is tried again, or refused, by `solve`."""
        if any(len(time) != size for time, size in self._times):
            self.del_component("encoding")
            self.placeholder.activate()
            if self._rules:
                with suppress(EmloptError):
                    self._follow_model()
        return Constraint.Skip

    def _extend_rows(self) -> None:
        grown = next((time for time, size in self._times if len(time) != size), None)
        if grown is None:
            return
        cause = f"Discretisation has added points to the ContinuousSet {grown.name}, over which {self.name} has rows"
        if self._rules is None or self.declaration.scores:
            raise UnsupportedError(
                f"{cause}, and it is not known which rows belong at them. Discretise before you declare the "
                "Predictor, declare it in a Block indexed by that set, or give it `inputs` as a rule and `outputs`, "
                "and call any require_class afterwards."
            )
        try:
            inputs, outputs = (rule(self.parent_block()) if isfunction(rule) else rule for rule in self._rules)
            self.declaration = with_other_rows(self.declaration, inputs, outputs)
        except (InputError, AttributeError, LookupError, ValueError) as error:
            raise InputError(f"{cause}, and its `inputs` and `outputs` do not extend to them. {error}") from error
        self._constrain_rows()
        self._write_placeholder()
        self._times = [(time, len(time)) for time, _ in self._times]

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        state: Any = self.__getstate__()
        slots, fields = state[:-1], dict(state[-1])
        if "declaration" in fields:
            fields["declaration"] = self.declaration.saved()
        # Only discretisation needs the rules, so one that pickle cannot name is no reason to fail.
        if any(isfunction(rule) and "<" in rule.__qualname__ for rule in self._rules or ()):
            fields["_rules"] = None
        return object.__new__, (type(self),), {VERSION_KEY: FORMAT_VERSION, "block": [*slots, fields]}

    def __setstate__(self, state: Any) -> None:
        """Components that lead here may still be empty, so this looks inside none of the user's."""
        if isinstance(state, dict):
            require_known_version(state[VERSION_KEY], "Predictor")
            state = state["block"]
        super().__setstate__(state)
        fields = self.__dict__
        if "_own" not in fields:
            self._migrate()
        elif isinstance(fields.get("declaration"), dict):
            fields["declaration"] = Declaration(**fields["declaration"])
        if "declaration" not in fields:
            return
        for entry in (entry for row in self.declaration.outputs + self.declaration.scores for entry in row):
            if not isinstance(entry, VarData):
                entry.__class__ = Substitute
        if "encoding" in fields:
            fields["encoding"].__class__ = Encoding
        if "output" in self._own and len(self.declaration.outputs[0]) == 1:
            self._own["output"].__class__ = _OutputColumn if self.declaration.many else _SingleOutput

    def _migrate(self) -> None:
        """From a pickle with no version, whose placeholder did not hold the inputs and outputs."""
        fields = self.__dict__
        names = "output", "is_code", "exactly_one", "code", "within", "leads", "unencoded", "placeholder"
        fields["_own"] = {name: fields[name] for name in names if name in fields}
        if "declaration" in fields:
            fields["declaration"] = Declaration(**migrated_declaration(fields["declaration"]))
        # A component that pickle has not filled yet ends these early, at the cost of a check and not of a row.
        with suppress(AttributeError):
            # The rule holds the old relation, and with it a class that is gone.
            self.placeholder._rule = None
            self._write_placeholder()
        with suppress(AttributeError, KeyError):
            self._written = constraints_in(fields["encoding"])

    def _declare_pending(self, model: object, inputs: Any, outputs: Any, input_shape: Any, data: Any) -> None:
        parent = self.parent_block()
        try:
            inputs, outputs = (value(parent) if isfunction(value) else value for value in (inputs, outputs))
            self.declaration = declare(model, inputs, outputs, input_shape, data)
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
            self._add_own("output", IndexedVar(rows, width) if len(width) > 1 else _OutputColumn(rows))
            declaration.outputs = [[] for _ in rows]
            for row, position in product(rows, width):
                declaration.outputs[row].append(self.output[row, position])
        else:
            self._add_own("output", IndexedVar(width) if len(width) > 1 else _SingleOutput())
            declaration.outputs = [[self.output[position] for position in width]]


NeuralNetwork = Predictor


class _SingleOutput(ScalarVar, PickledAsBase):  # type: ignore[misc]
    """A scalar that is also `output[0]`, for code that serves any number of outputs."""

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(None if type(index) is int and index == 0 else index)


class _OutputColumn(IndexedVar, PickledAsBase):  # type: ignore[misc]
    """`output[row]`, which is also `output[row, 0]`."""

    def __getitem__(self, index: Any) -> Any:
        first = type(index) is tuple and len(index) == 2 and type(index[1]) is int and index[1] == 0
        return super().__getitem__(index[0] if first else index)
