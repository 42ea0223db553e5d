"""Feasibility-based bound tightening (FBBT) across the host's constraints and the trained models.

Interval propagation through the constraints bounds the models' inputs, CROWN bounds their outputs, and the two take
turns while the box shrinks. OBBT then closes the sides that are still open, and in a small program it tightens all
inputs. See Belotti, Lee, Liberti, Margot and Wächter (2009), "Branching and bounds tightening techniques for
non-convex MINLP".
"""

import time
from dataclasses import replace

import numpy as np

from emlopt import tuning
from emlopt.bounds.crown import Interval, output_bounds
from emlopt.bounds.flat_sides import close_flat_sides
from emlopt.bounds.obbt import tighten_columns
from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.program.links import linked_columns, with_linear_links
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import has_shrunk, intersect, propagate, with_singleton_bounds


def tighten_bounds(program: Program, batches: list[Batch], seconds: float) -> Program:
    """The program with implied bounds on the columns that take part in anything nonlinear."""
    deadline = time.perf_counter() + seconds
    if any(batch.graph.has_jumps for batch in batches):
        program = with_singleton_bounds(program)
    presolved = _fbbt_and_obbt(program, batches, deadline)
    closed = close_flat_sides(presolved, batches)
    return presolved if closed is presolved else _fbbt_and_obbt(closed, batches, deadline)


def _fbbt_and_obbt(program: Program, batches: list[Batch], deadline: float) -> Program:
    linear = with_linear_links(program, batches)
    nonlinear = nonlinear_batches(batches)
    linked = linked_columns(program, batches)
    lower, upper = settle(linear, nonlinear, program.lower[None], program.upper[None])
    wanted = np.unique(
        np.concatenate([program.products[:, 1:].ravel(), *(b.nonlinear_inputs.ravel() for b in nonlinear)])
    )
    wanted = wanted[np.isin(wanted, linear.matrix.indices)]
    is_cheap = (
        len(wanted) <= tuning.OBBT_MOST_BOUNDED_COLUMNS
        and linear.matrix.nnz <= tuning.OBBT_MOST_NONZEROS
        and linear.matrix.shape[0] > 1
    )
    # In a chain, each LP may bound only the inputs of the next link.
    while len(columns := wanted if is_cheap else wanted[np.isinf(upper - lower)[0, wanted]]):
        open_sides = np.isinf([lower, upper]).sum()
        if not tighten_columns(linear, linked, columns, lower, upper, deadline - time.perf_counter()):
            break
        lower, upper = settle(linear, nonlinear, lower, upper)
        if np.isinf([lower, upper]).sum() == open_sides:
            break
        is_cheap = False
    return replace(
        program,
        lower=np.where(linked, lower[0], program.lower),
        upper=np.where(linked, upper[0], program.upper),
    )


def settle(program: Program, batches: list[Batch], lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Alternate between the host's constraints and the graphs, for a batch of boxes, while that gains something."""
    seen_lower = np.full_like(lower, -np.inf)
    seen_upper = np.full_like(upper, np.inf)
    for round_number in range(program.size + tuning.FBBT_MOST_ROUNDS):
        lower, upper = propagate(program, lower, upper)
        changed = has_shrunk(lower, upper, seen_lower, seen_upper)
        if round_number >= tuning.FBBT_MOST_ROUNDS:
            changed &= np.isinf(seen_upper - seen_lower)
        seen_lower = lower.copy()
        seen_upper = upper.copy()
        if not [batch for batch in batches if _bound_outputs(batch, changed, lower, upper)]:
            break
    return lower, upper


def _bound_outputs(batch: Batch, changed: Bools, lower: Floats, upper: Floats) -> bool:
    # An input that the model never reads needs no bounds.
    closed = (np.isfinite(upper - lower)[:, batch.inputs] | ~batch.read).all(axis=2)
    boxes, evaluations = np.nonzero(changed[:, batch.inputs].any(axis=2) & closed)
    inputs = (boxes[:, None], batch.inputs[evaluations])
    outputs = (boxes[:, None], batch.outputs[evaluations])
    bounds = output_bounds(
        batch.take(evaluations), Interval(*(np.where(batch.read, end[inputs], 0.0) for end in (lower, upper)))
    )
    intersect(lower, upper, outputs, bounds.lower, bounds.upper)
    return len(evaluations) > 0
