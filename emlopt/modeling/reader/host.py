"""Reading the user's Pyomo model, the host, into a sparse program."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from pyomo.common.errors import InvalidConstraintError
from pyomo.common.gc_manager import PauseGC
from pyomo.core import Block, Constraint, Objective, SOSConstraint, Suffix
from pyomo.core.base.block import BlockData
from pyomo.core.base.var import VarData
from scipy.sparse import csr_array

from emlopt.modeling.expressions import NonlinearError, Terms, described, evaluate, variables_in
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.predictor.placeholder import Encoding, Substitute, placeholder_call
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.errors import EmloptError, InputError, UnsupportedError
from emlopt.solvers.program.program import OrderedSet, Program
from emlopt.solvers.program.quadratic import OBJECTIVE, Form, with_forms

READ = {"Block", "Constraint", "Objective", "SOSConstraint"}
# These constrain nothing by themselves.
PASSIVE = {
    *("Var", "Param", "Set", "RangeSet", "SetOf", "Expression", "Suffix", "BuildAction", "BuildCheck"),
    *("ExternalFunction", "BooleanVar", "Port", "ContinuousSet"),
}
_TRANSFORMATIONS = {
    "LogicalConstraint": "core.logical_to_linear",
    "Complementarity": "mpec.simple_disjunction and then gdp.bigm",
    "Arc": "network.expand_arcs",
    "DerivativeVar": "dae.finite_difference",
    "Integral": "dae.finite_difference",
}
_MOST_LEVELS = 1024
DISJUNCT_REMEDY = "Declare the Predictor outside the disjunct, and put the constraints on its outputs inside."


class _ConditionalPredictorError(UnsupportedError):
    """A transformation has copied a Predictor's placeholder out of a disjunct, or into a new constraint."""


def active_predictors(model: Any) -> list[Predictor]:
    """With their declarations brought up to date with any transformation of the model."""
    if not isinstance(model, BlockData):
        raise InputError(f"Expected a Pyomo model, but got {type(model).__name__}. Pass the ConcreteModel.")
    if not model.is_constructed():
        raise InputError(f"The model {model.name} is abstract. Pass the result of its create_instance().")
    predictors = list(_predictors_in(model, None))
    for predictor in predictors:
        predictor._follow_model()
    return predictors


def clear_imported_suffixes(model: BlockData) -> None:
    """Drop the duals, reduced costs and the like of an earlier solve, as Pyomo does when it loads a solution."""
    for suffix in model.component_objects(Suffix, active=True):
        if suffix.import_enabled():
            suffix.clear_all_values()


def used_variables(model: BlockData) -> list[Any]:
    """The Vars in the model's constraints, objectives and Predictors, in whichever model they are declared."""
    expressions = [component.expr for component in model.component_data_objects((Constraint, Objective))]
    for ordered in model.component_data_objects(SOSConstraint):
        expressions += ordered.get_variables()
    return variables_in(expressions)


def _predictors_in(block: BlockData, conditional: BlockData | None) -> Iterator[Predictor]:
    if isinstance(block, Predictor):
        if conditional is not None:
            kind = conditional.ctype.__name__
            raise UnsupportedError(
                f"The Predictor {block.name} is inside the {kind} {conditional.name}. {DISJUNCT_REMEDY}"
            )
        yield block
    kinds = [kind for kind in block.collect_ctypes(descend_into=False) if issubclass(kind, Block)]
    for child in block.component_data_objects(kinds, active=True, descend_into=False) if kinds else ():
        yield from _predictors_in(child, conditional if child.ctype is Block else child)


# Pyomo's complaints about a missing or unusable value.
_COMPLAINTS = (InvalidConstraintError, AttributeError, ValueError, TypeError, ArithmeticError)


def _unreadable(what: Any, error: Exception) -> EmloptError:
    if isinstance(error, InvalidConstraintError):
        return UnsupportedError(
            f"{what} is a ranged constraint with a variable on an outer side. Write it as two constraints."
        )
    cause = " ".join(str(error).split()).removesuffix(".")
    return InputError(
        f"{what} cannot be evaluated: {cause}. Give each Param and fixed Var a number, and each Expression a value."
    )


def _nonlinear(what: Any, expression: Any, term: Any) -> EmloptError:
    if placeholder_call(expression) is not None:
        return _ConditionalPredictorError(
            f"{what} is a transformation's copy of a Predictor, as of one inside a disjunct. {DISJUNCT_REMEDY} "
            "For another transformation, call emlopt.formulate first, and use a Pyomo solver."
        )
    return UnsupportedError(
        f"{what} has the nonlinear term {described(term)[:120]}, a {type(term).__name__} that no back-end takes. "
        "Keep to linear and quadratic terms: a longer product can be split with a new Var for each partial product."
    )


class Host:
    """Columns and rows, collected from the model's state now. Fixed variables and Params become numbers."""

    def __init__(self) -> None:
        # None for a column that stands for no variable of the user's.
        self.variables: list[VarData | None] = []
        self.maximise = False
        # For a column that is a sum of discrete variables: sorted numbers, among which are all that it can be.
        self.levels: dict[int, list[float]] = {}
        self._labels: dict[int, str] = {}
        self._column_of: dict[int, int] = {}
        # By the id of a domain: its least and greatest members, and whether they are integers.
        self._domains: dict[int, tuple[float, float, bool]] = {}
        self._component: Any = None
        self._columns: list[tuple[float, float, bool]] = []
        self._rows: list[tuple[dict[int, float], float, float]] = []
        self._cost: dict[int, float] = {}
        self._offset = 0.0
        self._forms: dict[int, Form] = {}
        self._ordered_sets: list[OrderedSet] = []

    def read(self, model: BlockData) -> None:
        """Take in the whole model, and refuse what cannot be."""
        require_readable(model)
        with PauseGC():
            self._read_all(model)

    def _read_all(self, model: BlockData) -> None:
        for constraint in own_constraints(model):
            checkpoint()
            self._read_constraint(constraint)
        for ordered in own_components(model, SOSConstraint):
            self._read_ordered_set(ordered)
        objectives = list(own_components(model, Objective))
        if len(objectives) > 1:
            names = ", ".join(objective.name for objective in objectives)
            raise InputError(f"The model has several active objectives: {names}. Deactivate all but one.")
        for objective in objectives:
            self.maximise = not objective.is_minimizing()
            sign = -1.0 if self.maximise else 1.0
            constant, linear, form = self._terms(objective.expr, objective)
            self._offset, self._cost = sign * constant, {column: sign * c for column, c in linear.items()}
            if form:
                self._forms[OBJECTIVE] = {factors: sign * c for factors, c in form.items()}

    def read_understood(self, model: BlockData) -> None:
        """Take in the constraints that can be, for the bounds that they imply."""
        for constraint in own_constraints(model):
            try:
                self._read_constraint(constraint)
            except _ConditionalPredictorError:
                raise
            except EmloptError:
                continue

    def _read_constraint(self, constraint: Any) -> None:
        try:
            low, body, high = constraint.to_bounded_expression()
            # Pyomo hands back a float32 as it is, and NumPy would round the difference from the constant to that.
            low = -math.inf if low is None else float(evaluate(low))
            high = math.inf if high is None else float(evaluate(high))
        except _COMPLAINTS as error:
            raise _unreadable(constraint, error) from None
        constant, linear, form = self._terms(body, constraint)
        if low == math.inf or high == -math.inf:
            raise InputError(f"The constraint {constraint.name} asks for an infinite value. Give it a finite side.")
        if math.isnan(low) or math.isnan(high):
            raise InputError(f"A side of the constraint {constraint.name} is NaN. Give it a number.")
        if form:
            self._forms[len(self._rows)] = form
        self.add_row(linear, low - constant, high - constant)

    def _read_ordered_set(self, ordered: Any) -> None:
        if ordered.level > 2:
            raise UnsupportedError(f"{ordered.name} is an SOS of level {ordered.level}. Use level 1 or 2.")
        members = sorted(ordered.get_items(), key=lambda member: member[1])
        seen: set[int] = set()
        for variable, _ in members:
            if not isinstance(variable, VarData) or id(variable) in seen:
                cause = " twice" if id(variable) in seen else ", which is not a Var"
                raise InputError(f"The SOS {ordered.name} lists {variable}{cause}. List only Vars, each once.")
            seen.add(id(variable))
        columns = [self.constant_column(v) if v.fixed else self.column(v) for v, _ in members]
        if len(columns) > ordered.level:
            self._ordered_sets.append(OrderedSet(ordered.level, np.array(columns)))

    def _terms(self, expression: Any, owner: Any) -> tuple[float, dict[int, float], Form]:
        try:
            terms = Terms(expression)
        except NonlinearError as error:
            raise _nonlinear(owner, expression, error.node) from None
        except _COMPLAINTS as error:
            raise _unreadable(owner, error) from None
        if not all(map(math.isfinite, chain([terms.constant], terms.linear.values(), terms.quadratic.values()))):
            raise InputError(f"{owner} holds a NaN or an infinite number. Check its Params and fixed Vars.")
        known, variables = self._column_of, terms.variables
        linear = {
            known[key] if key in known else self.column(variables[key]): coefficient
            for key, coefficient in terms.linear.items()
            if coefficient
        }
        form: Form = {}
        if terms.quadratic:
            # Columns are numbered in the order in which the Vars were written, whatever their ids.
            factors = {key for pair, coefficient in terms.quadratic.items() if coefficient for key in pair}
            columns = {key: self.column(variable) for key, variable in variables.items() if key in factors}
            for pair, coefficient in terms.quadratic.items():
                if coefficient:
                    left, right = sorted(columns[key] for key in pair)
                    form[left, right] = coefficient
        return terms.constant, linear, form

    def linear(self, entry: Any, owner: Predictor) -> tuple[float, dict[int, float]]:
        """The constant and the coefficients of one input of `owner`."""
        if type(entry) is float:
            return entry, {}
        if isinstance(entry, VarData) and not entry.fixed:
            return 0.0, {self.column(entry): 1.0}
        what = _InputOf(entry, owner)
        constant, linear, form = self._terms(entry, what)
        if form:
            raise UnsupportedError(f"{what} is not linear. Give it a Var of its own, tied to it by a constraint.")
        return constant, {column: c for column, c in linear.items() if c}

    def column(self, variable: VarData) -> int:
        if (column := self._column_of.get(id(variable))) is not None:
            return column
        if not isinstance(variable, VarData):
            return self._tied_column(variable)
        if variable.parent_component() is not self._component:
            if isinstance(variable.parent_block(), Encoding):
                raise UnsupportedError(
                    f"{variable.name} belongs to what formulate wrote, and solve starts from the declaration. "
                    "Keep constraints to the Predictor's inputs and outputs, or use a Pyomo solver."
                )
            self._component = variable.parent_component()
        try:
            if (key := id(variable.domain)) not in self._domains:
                self._domains[key] = _range_of(variable)
            least, greatest, integer = self._domains[key]
            # The public `bounds` asks the domain again for each Var, which took most of the time on large hosts.
            low = least if variable._lb is None else float(evaluate(variable._lb))
            high = greatest if variable._ub is None else float(evaluate(variable._ub))
        except _COMPLAINTS as error:
            raise _unreadable(variable, error) from None
        if not (low < math.inf and high > -math.inf):
            raise InputError(
                f"A bound of {variable.name} is NaN, or infinite on the wrong side. Give it a number or None."
            )
        self._column_of[id(variable)] = column = len(self.variables)
        if not column % 1024:
            checkpoint()
        self.variables.append(variable)
        self._columns.append((low if low > least else least, high if high < greatest else greatest, integer))
        return column

    def _tied_column(self, output: Any) -> int:
        """A new column that equals what a transformation made of an output."""
        if not isinstance(output, Substitute):
            raise UnsupportedError(f"{output} is a variable of pyomo.kernel. Use a Var of pyomo.environ.")
        constant, linear, form = self._terms(output.expr, f"The output {described(output.expr)} of a Predictor")
        column = self._column_of[id(output)] = self.add_column(described(output.expr))
        if form:
            self._forms[len(self._rows)] = form
        self.add_row(linear | {column: -1.0}, -constant, -constant)
        return column

    def add_column(self, label: str, low: float = -math.inf, high: float = math.inf) -> int:
        self._labels[len(self.variables)] = label
        self.variables.append(None)
        self._columns.append((low, high, False))
        return len(self.variables) - 1

    def sum_levels(self, offset: float, terms: dict[int, float], choices: list[list[VarData]]) -> list[float]:
        """What the sum can be, or nothing if that is a continuum or too much to list."""
        if any(terms.keys() <= {self._column_of.get(id(binary)) for binary in choice} for choice in choices):
            return sorted({offset, *(offset + coefficient for coefficient in terms.values())})
        levels = {offset}
        for column, coefficient in terms.items():
            low, high, integer = self._columns[column]
            if not (integer and len(levels) * (high - low + 1) <= _MOST_LEVELS):
                return []
            steps = range(math.floor(low), math.ceil(high) + 1)
            levels = {level + coefficient * step for level in levels for step in steps}
        return sorted(levels)

    def constant_column(self, fixed: VarData) -> int:
        value = self._terms(fixed, fixed)[0]
        return self.add_column(fixed.name, value, value)

    def add_row(self, linear: dict[int, float], low: float, high: float) -> None:
        self._rows.append((linear, low, high))

    def label(self, column: int) -> str:
        """What to call a column in a message."""
        variable = self.variables[column] if column < len(self.variables) else None
        return self._labels.get(column, "a quadratic term") if variable is None else str(variable.name)

    def program(self) -> Program:
        size = len(self.variables)
        lower, upper, integer = np.fromiter(chain.from_iterable(self._columns), float).reshape(size, 3).T.copy()
        cost = np.zeros(size)
        cost[list(self._cost)] = list(self._cost.values())
        starts = np.cumsum([0, *(len(linear) for linear, _, _ in self._rows)])
        columns = np.fromiter(chain.from_iterable(linear for linear, _, _ in self._rows), np.int64)
        coefficients = np.fromiter(chain.from_iterable(linear.values() for linear, _, _ in self._rows), float)
        matrix = csr_array((coefficients, columns, starts), (len(self._rows), size))
        matrix.eliminate_zeros()
        row_lower, row_upper = np.array([sides for _, *sides in self._rows], dtype=float).reshape(-1, 2).T.copy()
        whole = integer > 0
        lower[whole], upper[whole] = np.ceil(lower[whole] - 1e-9), np.floor(upper[whole] + 1e-9)
        # Sides that only rounding has crossed, such as 0.1 + 0.2 and 0.3, are meant to be equal.
        for low, high in ((lower, upper), (row_lower, row_upper)):
            np.minimum(low, high, out=low, where=np.isclose(low, high, rtol=1e-14, atol=0.0))
        linear = Program(
            cost,
            self._offset,
            lower,
            upper,
            whole,
            matrix,
            row_lower,
            row_upper,
            ordered_sets=tuple(self._ordered_sets),
        )
        return with_forms(linear, self._forms)


class _InputOf:
    """Names an input only when a message needs it, since printing Pyomo objects is slow."""

    def __init__(self, entry: Any, owner: Predictor) -> None:
        self.entry, self.owner = entry, owner

    def __str__(self) -> str:
        return f"The input {described(self.entry)} of {self.owner.name}"


def _range_of(variable: VarData) -> tuple[float, float, bool]:
    domain = variable.domain
    if domain.isfinite() and not len(domain):
        return 1.0, 0.0, True
    integer = bool(variable.is_integer())
    if not integer and not variable.is_continuous():
        raise UnsupportedError(
            f"The domain of {variable.name} is neither an interval nor a range of integers. "
            "Choose among its values with binary variables."
        )
    low, high = domain.bounds()
    return -math.inf if low is None else float(low), math.inf if high is None else float(high), integer


def require_readable(model: BlockData) -> None:
    # Pyomo lists nothing in a deactivated block, which would pass for a model with no constraints.
    if not model.active:
        raise InputError(f"The model {model.name} is deactivated. Call its activate() first.")
    for kind in model.collect_ctypes(active=True):
        if kind.__name__ not in READ | PASSIVE:
            for component in model.component_data_objects(kind, active=True):
                raise UnsupportedError(
                    f"{component.name} is a {kind.__name__}, which emlopt does not solve. First apply the Pyomo "
                    "transformation that turns it into constraints, such as "
                    f"{_TRANSFORMATIONS.get(kind.__name__, 'gdp.bigm')}, or remove it."
                )
    # The one Suffix that constrains: Pyomo's NL writer passes it on as ordered sets.
    for suffix in model.component_objects(Suffix, active=True):
        if suffix.local_name == "sosno" and suffix.export_enabled() and any(suffix.values()):
            raise UnsupportedError(
                f"The Suffix {suffix.name} declares ordered sets, which emlopt does not read. Use an SOSConstraint."
            )


def own_constraints(model: BlockData) -> Iterator[Any]:
    yield from own_components(model, Constraint)
    for predictor in _predictors_in(model, None):
        for relation in predictor._restated_relations():
            constraint = Constraint(expr=relation, name=f"A choice of {predictor.name}")
            constraint.construct()
            yield constraint


def own_components(model: BlockData, kind: type) -> Iterator[Any]:
    """The active components of a kind, without those that emlopt wrote."""
    for block in model.block_data_objects(active=True):
        if not isinstance(block, Encoding):
            placeholder = block.placeholder if isinstance(block, Predictor) else None
            for component in block.component_data_objects(kind, active=True, descend_into=False):
                if component is not placeholder:
                    yield component
