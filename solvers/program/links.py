"""Nonlinear equations between the columns of a program."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program


class Link(Protocol):
    """`x[outputs[r]] == f_r(x[inputs[r]])` for each evaluation r."""

    @property
    def inputs(self) -> Ints: ...

    @property
    def outputs(self) -> Ints: ...

    @property
    def nonlinear_inputs(self) -> Ints:
        """Input columns such that, while they stay put, the outputs are linear in the others."""

    @property
    def rescaled(self) -> Ints:
        """Input columns that are scaled or shifted on their way into a function that jumps."""

    def values(self, points: Floats) -> Floats:
        """Outputs (evaluations, outputs) at one point an evaluation (evaluations, inputs)."""

    def jacobians(self, points: Floats) -> Floats:
        """Derivatives (evaluations, outputs, inputs) at one point an evaluation."""


@dataclass(frozen=True, eq=False)
class ProductLink:
    products: Ints

    @property
    def inputs(self) -> Ints:
        return self.products[:, 1:]

    @property
    def outputs(self) -> Ints:
        return self.products[:, :1]

    @property
    def nonlinear_inputs(self) -> Ints:
        return self.products[:, 1]

    @property
    def rescaled(self) -> Ints:
        return np.zeros(0, dtype=np.int64)

    def values(self, points: Floats) -> Floats:
        return points[:, :1] * points[:, 1:]

    def jacobians(self, points: Floats) -> Floats:
        return points[:, None, ::-1]


def linked_columns(program: Program, links: Sequence[Link]) -> Bools:
    """The columns that take part in a product or a link."""
    linked = np.zeros(program.size, dtype=bool)
    linked[program.products] = True
    for link in links:
        linked[link.inputs] = linked[link.outputs] = True
    return linked


def tangents(link: Link, points: Floats, values: Floats | None = None) -> Linear:
    """The link's outputs, linearised at one point an evaluation, where it takes these `values` or else its own."""
    jacobians = link.jacobians(points)
    evaluation, output, column = np.nonzero(jacobians)
    moves = Linear.of(link.inputs[evaluation, column]) - Linear.fixed(points[evaluation, column])
    targets = evaluation * link.outputs.shape[1] + output
    change = (moves * jacobians[evaluation, output, column]).summed(targets, link.outputs.size)
    return Linear.fixed(link.values(points) if values is None else values) + change


def with_linear_links(program: Program, links: Sequence[Link]) -> Program:
    """The program with rows for the links that have no nonlinear input, and so need no bounds."""
    builder = Builder(program)
    for link in links:
        if not link.nonlinear_inputs.size:
            builder.equate(Linear.of(link.outputs), tangents(link, np.zeros(link.inputs.shape)))
    return builder.build() if builder.row_groups else program


def output_columns(links: Sequence[Link]) -> Ints:
    return np.concatenate([np.empty(0, dtype=np.int64), *(link.outputs.ravel() for link in links)])
