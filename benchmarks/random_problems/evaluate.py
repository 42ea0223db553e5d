"""What is true at a point, by NumPy and the trained models' own `predict`."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import nnls

from benchmarks.random_problems.problem import Choice, Embedding, Entry, Learner, Polynomial, Problem
from emlopt.solvers.arrays import Bools, Floats

# The rounding of a short sum in float64, as a share of its terms.
ROUNDING = 4 * np.finfo(float).eps
# By this much `require_class` makes a class lead.
CLASS_MARGIN = 1e-4


def _entry_at(entry: Entry, learner: Learner, points: Floats) -> Floats:
    if isinstance(entry, Polynomial):
        return entry.at(points)
    if isinstance(entry, Choice):
        return np.asarray(points[:, entry.binaries].argmax(axis=1), dtype=float)
    return np.full(len(points), float(learner.labels.index(entry)))


def inputs_at(embedding: Embedding, points: Floats) -> Floats:
    """As (points, rows, inputs)."""
    entries = [[_entry_at(entry, embedding.learner, points) for entry in row] for row in embedding.rows]
    return np.moveaxis(np.array(entries), 2, 0)


def input_errors(embedding: Embedding, points: Floats, errors: Floats) -> Floats:
    """How far the variables' errors can move each of `inputs_at`."""
    exact = np.zeros(len(points))
    shifts = [
        [entry.shift(points, errors) if isinstance(entry, Polynomial) else exact for entry in row]
        for row in embedding.rows
    ]
    return np.moveaxis(np.array(shifts), 2, 0)


def predictions(learner: Learner, inputs: Floats) -> Floats:
    """As (points, rows, outputs)."""
    flat = learner.predict(inputs.reshape(-1, inputs.shape[2]))
    return np.asarray(flat, dtype=float).reshape(*inputs.shape[:2], -1)


def rounding_error(learner: Learner, inputs: Floats) -> Floats:
    """For each point and row, with a last axis of length 1 that stands for all outputs."""
    return learner.precision * (learner.magnitude + np.abs(inputs) @ learner.slopes[:, None])


def completed(problem: Problem, points: Floats) -> Floats:
    """The points, with the outputs that their decisions give."""
    points = points.copy()
    for embedding in problem.embeddings:
        points[:, embedding.outputs] = predictions(embedding.learner, inputs_at(embedding, points))
    return points


def output_errors(problem: Problem, points: Floats, approximation: dict[int, float] | None = None) -> Floats:
    """How far each variable can be moved by the models' rounding, carried along chains. Jumps are not excused.

    With an `approximation` of some outputs, it is how far that moves them instead.
    """
    errors = np.zeros_like(points)
    for embedding in problem.embeddings:
        learner = embedding.learner
        carried = input_errors(embedding, points, errors) @ learner.slopes[:, None]
        if approximation is None:
            added = rounding_error(learner, inputs_at(embedding, points))
        else:
            added = np.array([[approximation.get(output, 0.0) for output in row] for row in embedding.outputs])
        errors[:, embedding.outputs] = carried + added
    return errors


def violations(problem: Problem, points: Floats) -> Iterator[tuple[str, Floats]]:
    """Each bound, constraint and `within`, and by how much more than rounding each point breaks it."""
    for number in problem.decisions:
        variable = problem.variables[number]
        values = points[:, number]
        yield f"the bounds of variable {number}", np.maximum(variable.lower - values, values - variable.upper)
        if variable.integer:
            yield f"the domain of variable {number}", (values != values.round()).astype(float)
    for number, constraint in enumerate(problem.constraints):
        body = constraint.body.at(points)
        excess = np.abs(body) if constraint.equality else body
        yield f"constraint {number}", excess - ROUNDING * constraint.body.size(points)
    for number, embedding in enumerate(problem.embeddings):
        if embedding.within:
            yield f"the {embedding.within} of model {number}", _distance_from_data(embedding, points)


def _distance_from_data(embedding: Embedding, points: Floats) -> Floats:
    """In shares of each column's range, for the row that is farthest out."""
    low = embedding.data.min(axis=0)
    width = np.ptp(embedding.data, axis=0)
    inputs = (inputs_at(embedding, points) - low) / width
    if embedding.within == "box":
        distances = np.maximum(-inputs, inputs - 1).max(axis=2)
    else:
        # A point of the hull is a nonnegative mix of the data, whose weights add up to 1.
        mixes = np.vstack([((embedding.data - low) / width).T, np.ones(len(embedding.data))])
        residuals = np.array([[nnls(mixes, np.append(row, 1.0))[1] for row in rows] for rows in inputs])
        distances = residuals / np.sqrt(len(mixes))
    return np.asarray(distances.max(axis=1) - ROUNDING * (1 + np.abs(low) / width).max())


def class_leads(problem: Problem, points: Floats) -> Floats:
    """The least lead in probability of any required class. A lead in log-odds is never smaller."""
    leads = np.full(len(points), np.inf)
    for embedding in problem.embeddings:
        for outputs, position in zip(embedding.outputs, embedding.classes, strict=False):
            others = np.delete(points[:, outputs], position, axis=1)
            leads = np.minimum(leads, points[:, outputs[position]] - others.max(axis=1))
    return leads


def are_solutions(problem: Problem, points: Floats) -> Bools:
    """For completed points. No solver's tolerance is allowed here, so that a bound must respect each of them."""
    holds = [excess <= 0 for _, excess in violations(problem, points)]
    return np.asarray(np.all([class_leads(problem, points) >= CLASS_MARGIN, *holds], axis=0))
