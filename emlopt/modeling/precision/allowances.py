"""What `formulate` leaves open where rounding decides, since no referee will see its solution.

`solve` checks a solution against the user's objects and tightens its relaxation when needed. A written formulation has
one try, so it stays a relaxation: a stepwise output gets a slack as wide as its noise, and a sum that rounds to both
sides of a threshold may take either.
"""

import math
from dataclasses import dataclass

import numpy as np

from emlopt.encode.margins import Levels
from emlopt.modeling.compiled import CompiledModel
from emlopt.modeling.precision.noise import limited_noise, passed_on, widened
from emlopt.modeling.precision.truth import Truth
from emlopt.modeling.reader.ties import LAST_BITS, sides_taken
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class Allowances:
    # It has all the solutions of the user's objects, and so gives valid bounds.
    program: Program
    # How far each output may be from the graph's. Only one that takes finitely many values needs that.
    slack: Floats
    # The values of discrete sums, as Pyomo evaluates them where they are on a threshold.
    levels: Levels
    # The sums that Pyomo puts on both sides of one threshold, by the order of their terms. Both sides stay open.
    is_ambiguous: Bools


def allowances(problem: CompiledModel) -> Allowances:
    program = problem.program
    slack = np.zeros(problem.program.size)
    noise, points = limited_noise(problem, math.inf)
    if noise.any():
        for batch, stepwise in zip(problem.batches, Truth(problem).stepwise, strict=True):
            slack[batch.outputs] = noise[batch.outputs] * stepwise
        program = widened(program, *passed_on(program, problem.batches, slack, points))
    levels = problem.host.levels | _levels_of_defined(problem)
    is_ambiguous = np.zeros(program.size, dtype=bool)
    for input_sum in problem.sums:
        column = input_sum.column
        for threshold in input_sum.ties.tolist():
            sides = sides_taken(input_sum.terms, threshold, input_sum.true_value)
            kept = [level for level in levels[column] if abs(level - threshold) > LAST_BITS * input_sum.terms.size]
            tied = [threshold if left else math.nextafter(threshold, math.inf) for left in sides]
            levels[column] = sorted(kept + tied)
            is_ambiguous[column] |= len(sides) > 1
    return Allowances(program, slack, levels, is_ambiguous)


def _levels_of_defined(problem: CompiledModel) -> Levels:
    """The values of those inputs of trees that an equation ties to integers alone, as on a ladder of prices."""
    program = problem.program
    host = problem.host
    levels = Levels()
    split = np.zeros(program.size, dtype=bool)
    for batch in problem.batches:
        split[batch.inputs] |= batch.graph.has_jumps
    split[[input_sum.column for input_sum in problem.sums]] = False
    pattern = (program.matrix != 0) * 1.0
    equation = program.row_lower == program.row_upper
    defining = equation & (pattern @ ~program.integer == 1) & (pattern @ (split & ~program.integer) == 1)
    if not defining.any():
        return levels
    binary = program.integer & (program.lower >= 0) & (program.upper <= 1)
    at_most_one = (program.row_upper == 1) & ((program.matrix == 1) * 1.0 @ binary == pattern.sum(axis=1))
    choices_of = program.matrix[at_most_one].tocsc()
    for row in np.flatnonzero(defining).tolist():
        entries = slice(*program.matrix.indptr[row : row + 2])
        columns = program.matrix.indices[entries]
        factors = program.matrix.data[entries]
        whole = program.integer[columns]
        column = int(columns[~whole][0])
        pivot = float(factors[~whole][0])
        offset = program.row_lower[row] / pivot
        coefficients = -factors[whole] / pivot
        if whole.any() and (choices_of[:, columns[whole]].sum(axis=1) == whole.sum()).any():
            levels[column] = sorted({offset, *(offset + coefficients).tolist()})
        else:
            terms = dict(zip(columns[whole].tolist(), coefficients.tolist(), strict=True))
            levels[column] = host.sum_levels(offset, terms, [])
    return levels
