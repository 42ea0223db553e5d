"""One row of a Predictor, as the model around it bounds it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emlopt.bounds.crown import Interval, next_bounds
from emlopt.encode.neuron_obbt import tight_bounds
from emlopt.graph.batch import Batch
from emlopt.graph.nodes import Relu
from emlopt.importers.trained import TrainedModel
from emlopt.modeling.predictor.component import Predictor
from emlopt.modeling.preparation import compile_model, presolve_bounds
from emlopt.modeling.reader.host import active_predictors
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError
from emlopt.solvers.options import require_count


class LayerBounds(NamedTuple):
    """Bounds on the argument of each ReLU in a layer."""

    lower: Floats
    upper: Floats

    @property
    def unstable(self) -> int:
        """How many of the ReLUs can be both on and off. Each of those needs a binary."""
        return int(((self.lower < 0) & (self.upper > 0)).sum())


@dataclass(frozen=True, eq=False)
class BoundedRow:
    """A batch of one row, and the box of its decisions."""

    trained: TrainedModel
    batch: Batch
    box: Interval

    def input_ranges(self) -> tuple[Floats, Floats]:
        with np.errstate(invalid="ignore"):
            ranges = next_bounds(self.batch, self.box, [])
        return ranges.lower[0], ranges.upper[0]

    def layers(self) -> dict[int, LayerBounds]:
        """By the position of each ReLU node in the graph."""
        bounds = tight_bounds(self.batch, self.box.lower, self.box.upper)
        before = {i: bounds[node.parents[0]] for i, node in enumerate(self.batch.graph.nodes) if isinstance(node, Relu)}
        return {index: LayerBounds(argument.lower[0], argument.upper[0]) for index, argument in before.items()}


def bounded_row(predictor: Predictor, row: int) -> BoundedRow:
    if not (isinstance(predictor, Predictor) and predictor.is_constructed()):
        raise InputError(
            f"Expected a Predictor of a concrete model, but got {type(predictor).__name__}. "
            "Give the component itself, such as m.demand."
        )
    require_count(f"The row of {predictor.name}", row, 0, len(predictor.declaration.rows) - 1)
    model = predictor.model()
    predictors = [predictor, *(other for other in active_predictors(model) if other is not predictor)]
    problem = compile_model(model, predictors, for_bounds_only=True)
    trained, batch = next(
        (origin.trained, batch.take(np.array([index])))
        for batch, origin in zip(problem.batches, problem.origins, strict=True)
        for index, (owner, position) in enumerate(origin.rows)
        if owner is predictor and position == row
    )
    program = presolve_bounds(problem, problem.program, problem.batches, "bigm", required=[batch])
    box = Interval(program.lower[batch.inputs], program.upper[batch.inputs])
    if (box.lower > box.upper).any():
        raise InputError(f"The constraints leave the inputs of {predictor.name} no value. Loosen them.")
    return BoundedRow(trained, batch, box)


def neuron_bounds(predictor: Predictor, row: int = 0) -> list[LayerBounds]:
    """For each layer of ReLUs, the bounds that `formulate` takes as its big-M values.

    They follow from the bounds of the inputs and the model's constraints as they are now.

    Args:
        predictor: A Predictor in a concrete model.
        row: Which of its rows.
    """
    return list(bounded_row(predictor, row).layers().values())
