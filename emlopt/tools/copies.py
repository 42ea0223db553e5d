"""Working on a copy of the user's model, and bringing its values back."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pyomo.common.gc_manager import PauseGC
from pyomo.core import Block, Objective, Var

from emlopt.modeling.reader.host import active_predictors, clear_imported_suffixes, used_variables
from emlopt.modeling.solving import solve
from emlopt.result import Result
from emlopt.solvers.errors import InputError


@dataclass(frozen=True, eq=False)
class Values:
    """A value for each of some Vars."""

    variables: list[Any]
    numbers: list[float | None]
    # Its duals and the like are those of another solution.
    model: Any = None

    def load(self) -> None:
        if self.model is not None:
            clear_imported_suffixes(self.model)
        for variable, number in zip(self.variables, self.numbers, strict=True):
            if number is not None and not variable.fixed:
                variable.set_value(number, skip_validation=True)


def variables_of(model: Any) -> list[Any]:
    return list(model.component_data_objects(Var, descend_into=True))


def outside_variables(model: Any) -> list[Any]:
    """The Vars that the model uses but does not hold, as those of another model or of the blocks around it."""
    inside = set(map(id, variables_of(model)))
    return [variable for variable in used_variables(model) if id(variable) not in inside]


class WorkingCopy:
    """A copy, with a block `extra` for whatever is added to it."""

    def __init__(self, original: Any) -> None:
        active_predictors(original)
        variables = variables_of(original) + outside_variables(original)
        # Unlike `clone`, this also copies the other models that it uses. The memo keeps those alive.
        self._memo: dict[int, Any] = {}
        with PauseGC():
            self.model = deepcopy(original, self._memo)
        owned = [*variables, *original.component_data_objects(Objective)]
        self._twins = {id(original): self._memo[id(original)] for original in owned}
        self._variables = variables, [self._twins[id(variable)] for variable in variables]
        self._original, self.extra = original, Block(concrete=True)
        self.model.add_component(f"extra_{len(original.component_map())}_of_emlopt", self.extra)

    def twin(self, component: Any, what: str) -> Any:
        twin = self._twins.get(id(component))
        if twin is None:
            raise InputError(f"{what} is {component}, which is no component of the model. Give one that is.")
        return twin

    def solve(self, **options: Any) -> Result:
        """One of many solves, so Ctrl-C goes on to end them all."""
        result = solve(self.model, **options)
        if result.interrupted:
            raise KeyboardInterrupt
        return result

    def values(self) -> Values:
        """The copy's values now, for the original's Vars."""
        return Values(self._variables[0], [variable.value for variable in self._variables[1]], self._original)
