"""A kind of node states its traits, and code that has no rule for a kind refuses it."""

from dataclasses import dataclass, fields
from typing import get_args

import numpy as np
import pytest

from emlopt.bounds.crown import Interval, linear_floor, node_bounds
from emlopt.bounds.linearity import has_exact_jumps, is_piecewise_linear, sloped_entries
from emlopt.encode.breakpoints import collapse
from emlopt.encode.graph_writer import GraphWriter
from emlopt.encode.splits import SplitBook
from emlopt.graph.batch import Batch
from emlopt.graph.curves import Curve
from emlopt.graph.evaluate import evaluate, gradient
from emlopt.graph.nodes import Affine, Graph, Input, Node, NodeKind, Product, Relu, Smooth, Traits, Trees
from emlopt.solvers.program.builder import Builder, box_program

POINT = np.ones((1, 1))
BOX = Interval(-POINT, POINT)


@dataclass(frozen=True, eq=False)
class Unknown(NodeKind):
    traits = Relu.traits

    parents: tuple[int] = (1,)
    size: int = 1


class UnknownCurve(Unknown):
    traits = Smooth.traits


class UnknownStep(Unknown):
    traits = Trees.traits


def batch_around(node):
    graph = Graph((Input(1), Affine((0,), (POINT,), np.zeros(1)), node, Affine((2,), (POINT,), np.zeros(1))))
    first = np.zeros(1, dtype=int)
    return Batch(graph, 0 * POINT, first, first, POINT, first[None], first[None] + 1)


def test_every_kind_of_node_is_made_to_state_its_traits():
    assert all(issubclass(kind, NodeKind) for kind in get_args(Node))


@pytest.mark.parametrize("base", [NodeKind, Relu])
def test_a_kind_cannot_omit_or_inherit_its_traits(base):
    with pytest.raises(TypeError, match="Silent must state its traits"):
        type("Silent", (base,), {})


@pytest.mark.parametrize("omitted", [field.name for field in fields(Traits)])
def test_no_trait_has_a_default(omitted):
    with pytest.raises(TypeError, match=omitted):
        Traits(**{field.name: True for field in fields(Traits) if field.name != omitted})


@pytest.mark.parametrize(
    ("node", "piecewise_linear", "jumps", "needs_bounds"),
    [
        (Relu((1,), 1), True, False, False),
        (Smooth((1,), 1, Curve.tanh), False, False, True),
        (Product((1, 1), 1), False, False, True),
        (Trees((1,), 1, None), True, True, True),
        (UnknownCurve(), False, False, True),
        (UnknownStep(), True, True, True),
    ],
)
def test_a_graph_has_the_traits_of_its_nodes(node, piecewise_linear, jumps, needs_bounds):
    graph = batch_around(node).graph
    assert graph.is_piecewise_linear == piecewise_linear
    assert graph.has_jumps == jumps
    assert graph.needs_bounds_with_sos1 == needs_bounds


def encode(batch):
    builder = Builder(box_program(-np.ones(2), np.ones(2)))
    GraphWriter(builder, batch, SplitBook()).write_all([BOX] * 4)


RULES = {
    "evaluator": lambda batch: evaluate(batch.graph, POINT),
    "gradient": lambda batch: gradient(batch.graph, [POINT] * 4, np.ones(1)),
    "bounds": lambda batch: node_bounds(batch, BOX),
    "backward pass": lambda batch: linear_floor(batch, [BOX] * 4, {3: POINT}),
    "slopes": sloped_entries,
    "breakpoints": lambda batch: collapse(batch, BOX, np.zeros((1, 1), dtype=bool)),
    "encoder": encode,
}


@pytest.mark.parametrize("rule", RULES)
def test_a_kind_without_a_rule_fails_loudly(rule):
    RULES[rule](batch_around(Relu((1,), 1)))
    with pytest.raises(AssertionError, match="Unknown"):
        RULES[rule](batch_around(Unknown()))


@pytest.mark.parametrize(
    ("question", "node"), [(is_piecewise_linear, UnknownCurve()), (has_exact_jumps, UnknownStep())]
)
def test_a_new_kind_does_not_pass_as_exact(question, node):
    with pytest.raises(AssertionError, match="Unknown"):
        question(batch_around(node))
