"""Working on a copy of the user's model, and bringing its values back."""

from dataclasses import dataclass
from typing import Any

from pyomo.core import Block, Objective, Var

from emlopt.host import active_predictors
from emlopt.result import Result
from emlopt.solvers.errors import InputError
from emlopt.solving import solve


@dataclass(frozen=True, eq=False)
class Values:
    """A value for each of some Vars."""

    variables: list[Any]
    numbers: list[float | None]

    def load(self) -> None:
        for variable, number in zip(self.variables, self.numbers, strict=True):
            if number is not None and not variable.fixed:
                variable.set_value(number, skip_validation=True)


def variables_of(model: Any) -> list[Any]:
    return list(model.component_data_objects(Var, descend_into=True))


class WorkingCopy:
    """A clone, with a block `extra` for whatever is added to it."""

    def __init__(self, original: Any) -> None:
        active_predictors(original)
        self.model, self.extra = original.clone(), Block(concrete=True)
        pairs = zip(*(model.component_data_objects((Var, Objective)) for model in (original, self.model)), strict=True)
        self._twins = {id(own): twin for own, twin in pairs}
        self._variables = variables_of(original), variables_of(self.model)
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
        return Values(self._variables[0], [variable.value for variable in self._variables[1]])
