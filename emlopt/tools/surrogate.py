"""The user's model with a simulator's place open: to solve with a learned model there, or with simulated outputs."""

from typing import Any

import numpy as np
from pyomo.core import Block, Constraint, NonNegativeReals, Objective, Var, quicksum
from pyomo.core.base.var import VarData

from emlopt.modeling.predictor.arguments import flat_entries
from emlopt.modeling.predictor.component import Predictor
from emlopt.result import Result
from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.errors import InputError
from emlopt.tools.copies import WorkingCopy

# A surrogate is far less exact than this.
GAP = 1e-3


class Surrogate:
    def __init__(self, model: Any, inputs: Any, outputs: Any, solver: str, time_limit: float) -> None:
        self.copy, self.solver, self.time_limit = WorkingCopy(model), solver, time_limit
        self.inputs, self.outputs = self._variables(inputs, "inputs"), self._variables(outputs, "outputs")
        objectives = list(self.copy.model.component_data_objects(Objective, active=True))
        if len(objectives) != 1:
            raise InputError(f"The model has {len(objectives)} active objectives, and refine needs one. Give it one.")
        self.objective, self.sign = objectives[0], 1.0 if objectives[0].is_minimizing() else -1.0
        for variable in self.inputs:
            if not variable.fixed and None in variable.bounds:
                raise InputError(f"{variable.name}, an input of the simulator, lacks a bound. Give the Var both.")
        self.lower, self.upper = np.array([(v.value,) * 2 if v.fixed else v.bounds for v in self.inputs], float).T
        self.integer = np.array([variable.is_integer() for variable in self.inputs])

    def _variables(self, given: Any, what: str) -> list[VarData]:
        entries = list(flat_entries(given))
        if not entries or not all(isinstance(entry, VarData) for entry in entries):
            raise InputError(
                f"The {what} of refine are {given}. Give a Var of the model, an indexed one, or a list of them."
            )
        return [self.copy.twin(entry, f"One of the {what}") for entry in entries]

    def solve(self, part: Block, gap: float = GAP) -> Result:
        self.copy.extra.del_component("part")
        self.copy.extra.part = part
        return self.copy.solve(solver=self.solver, time_limit=self.time_limit, gap=gap)

    def decision(self) -> Floats:
        return np.array([variable.value for variable in self.inputs], dtype=float).clip(self.lower, self.upper)

    def trusted(self, learned: object, lower: Floats, upper: Floats) -> Block:
        """The learned model, with the inputs held within these bounds."""
        part, sides = Block(concrete=True), zip(lower.tolist(), self.inputs, upper.tolist(), strict=True)
        part.learned = Predictor(learned, self.inputs, self.outputs)
        part.trusted = Constraint(range(len(lower)), rule=dict(enumerate(sides)))
        return part

    def score(self, inputs: Floats, outputs: Floats) -> float | None:
        """The best objective at these values, or None if they break a constraint."""
        part, pairs = (
            Block(concrete=True),
            zip([*self.inputs, *self.outputs], [*inputs.tolist(), *outputs.tolist()], strict=True),
        )
        pins = [variable == number for variable, number in pairs]
        part.pinned = Constraint(range(len(pins)), rule=dict(enumerate(pins)))
        result = self.solve(part, 1e-6)
        # Running out of time does not show that a constraint is broken.
        if result.status is Status.no_solution:
            result = self.copy.solve(solver=self.solver, gap=GAP)
        return result.objective

    def nearest(self, point: Floats) -> Floats | None:
        """The nearest inputs that the constraints allow, whatever the outputs turn out to be."""
        part, sides, width = Block(concrete=True), range(len(point)), np.maximum(self.upper - self.lower, 1e-9).tolist()
        part.move = Var(sides, [-1, 1], domain=NonNegativeReals)
        moved = {i: self.inputs[i] == point[i] + width[i] * (part.move[i, 1] - part.move[i, -1]) for i in sides}
        part.moved, part.distance = Constraint(sides, rule=moved), Objective(expr=quicksum(part.move.values()))
        self.objective.deactivate()
        try:
            result = self.solve(part)
        finally:
            self.objective.activate()
        if result.status is Status.infeasible:
            raise InputError("The model is infeasible whatever the simulator gives. Loosen its constraints.")
        return None if result.objective is None else self.decision()
