"""Comparing a solution with the trained models' own predictions."""

import numpy as np

from emlopt.problem import Problem
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import SolverError
from emlopt.solvers.repair import TOLERANCE


def checked_error(problem: Problem, x: Floats) -> float:
    """The largest error of an output. One that the model's own precision does not explain is raised."""
    largest = 0.0
    for batch, origin in zip(problem.batches, problem.origins, strict=True):
        inputs, claimed = batch.graph_inputs(x[batch.inputs]), x[batch.outputs[:, : origin.trained.graph.output_size]]
        predicted = origin.trained.predict(inputs)
        error = np.abs(predicted - claimed)
        for row, output in np.argwhere(~(error <= origin.trained.rounding(inputs) + TOLERANCE)):
            predictor, position = origin.rows[row]
            raise SolverError(
                f"At the solution, {origin.trained.name} predicts {predicted[row, output]:.9g} for row {position} of "
                f"{predictor.name}, but its export gives {claimed[row, output]:.9g}, so no values were loaded. "
                "The model does something that its export lacks, such as branching on its input: remove that."
            )
        largest = max(largest, float(error.max()))
    return largest
