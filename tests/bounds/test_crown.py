"""CROWN against sampling, on random graphs that have every kind of node."""

from typing import get_args

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from emlopt.bounds.crown import Interval, node_bounds, output_bounds, output_planes
from emlopt.graph.batch import Batch
from emlopt.graph.curves import Curve
from emlopt.graph.evaluate import node_values
from emlopt.graph.forest import LEAF, plant
from emlopt.graph.nodes import Affine, Graph, Input, Node, Product, Relu, Smooth, Trees

EVALUATIONS = 3
SAMPLES = 200
INPUTS = 3


def random_forest(rng, features, outputs):
    """Two full trees of depth 2. A leaf may leave an output out."""
    position = np.tile(np.arange(7), 2)
    root = np.repeat([0, 7], 7)
    is_leaf = position >= 3
    feature = np.where(is_leaf, LEAF, rng.integers(features, size=14))
    values = rng.normal(size=(14, outputs)) * (rng.random((14, outputs)) < 0.7) * is_leaf[:, None]
    left = root + 2 * position + 1
    return plant(np.array([0, 7]), feature, rng.normal(size=14), left, left + 1, csr_array(values))


def random_graph(rng, curve):
    """Each kind of node once or twice, in any order. Each reads the one before it, and perhaps an earlier one."""
    nodes = [Input(INPUTS)]
    sources = [0]

    def affine(size):
        parents = tuple(sorted({sources[-1], int(rng.choice(sources))}))
        weights = [rng.normal(size=(size, nodes[parent].size)) / 2 for parent in parents]
        weights = [csr_array(w * (rng.random(w.shape) < 0.6)) if rng.random() < 0.3 else w for w in weights]
        nodes.append(Affine(parents, tuple(weights), rng.normal(size=size) / 2))
        return len(nodes) - 1

    makers = [
        lambda size: Relu((affine(size),), size),
        lambda size: Smooth((affine(size),), size, curve),
        lambda size: Product((affine(size), affine(size)), size),
        lambda size: Trees((affine(2),), size, random_forest(rng, 2, size)),
    ]
    for kind in rng.permutation([*range(len(makers)), rng.integers(len(makers))]):
        nodes.append(makers[kind](int(rng.integers(1, 5))))
        sources.append(len(nodes) - 1)
    affine(2)
    return Graph(tuple(nodes))


class Case:
    """A batch, a box for each evaluation, and points in those boxes, of which many are on faces and corners."""

    def __init__(self, seed, curve, width):
        rng = np.random.default_rng(seed)
        self.graph = random_graph(rng, curve)
        decisions = int(rng.integers(1, 4))
        # A decision may feed several inputs, and an input may sum several decisions.
        term_decision = np.append(np.arange(decisions), rng.integers(decisions, size=rng.integers(3)))
        self.batch = Batch(
            graph=self.graph,
            offset=rng.normal(size=(EVALUATIONS, INPUTS)) / 2,
            term_position=rng.integers(INPUTS, size=len(term_decision)),
            term_decision=term_decision,
            coefficients=rng.normal(size=(EVALUATIONS, len(term_decision))),
            inputs=np.zeros((EVALUATIONS, decisions), dtype=int),
            outputs=np.zeros((EVALUATIONS, 2), dtype=int),
        )
        lower = rng.uniform(-1, 0.5, (EVALUATIONS, decisions))
        self.box = Interval(lower, lower + width * rng.random(lower.shape))
        self.evaluation = np.repeat(np.arange(EVALUATIONS), SAMPLES)
        boxes = self.box[self.evaluation]
        shares = rng.uniform(-0.3, 1.3, boxes.lower.shape)
        self.points = np.clip(boxes.lower + shares * 2 * boxes.radius, boxes.lower, boxes.upper)
        self.values = node_values(self.graph, self.batch.take(self.evaluation).graph_inputs(self.points))


seeds = st.integers(0, 10**6)
curves = st.sampled_from(Curve)
cases = st.builds(Case, seeds, curves, st.sampled_from([0.0, 1e-6, 0.1, 1.0, 3.0]))


def rounding(values):
    return 1e-10 * (1 + np.abs(values))


def test_the_random_graphs_have_every_kind_of_node():
    assert {type(node) for node in Case(0, Curve.tanh, 1.0).graph.nodes} == set(get_args(Node))


@settings(max_examples=100)
@given(cases)
def test_every_node_stays_within_its_bounds(case):
    for bounds, values in zip(node_bounds(case.batch, case.box), case.values, strict=True):
        assert (bounds.lower[case.evaluation] <= values + rounding(values)).all()
        assert (bounds.upper[case.evaluation] >= values - rounding(values)).all()


@settings(max_examples=100)
@given(cases)
def test_output_bounds_hold_with_no_allowance_for_rounding(case):
    bounds = output_bounds(case.batch, case.box)[case.evaluation]
    assert (bounds.lower <= case.values[-1]).all()
    assert (bounds.upper >= case.values[-1]).all()


@settings(max_examples=100)
@given(cases)
def test_the_planes_lie_below_the_outputs_and_their_negatives(case):
    slopes, constants = output_planes(case.batch, case.box)
    planes = constants[case.evaluation] + np.einsum("pld,pd->pl", slopes[case.evaluation], case.points)
    signed = np.hstack([case.values[-1], -case.values[-1]])
    assert (planes <= signed + rounding(signed)).all()


@given(seeds, curves)
def test_the_bounds_of_a_point_are_its_value(seed, curve):
    case = Case(seed, curve, 0.0)
    bounds = output_bounds(case.batch, case.box)
    assert (bounds.radius <= 1e-9 * (1 + bounds.size)).all()


def test_the_backward_pass_sees_terms_cancel_where_intervals_do_not():
    twice = Affine((0,), (np.ones((2, 1)),), np.zeros(2))
    difference = Affine((2,), (np.array([[1.0, -1.0]]),), np.zeros(1))
    graph = Graph((Input(1), twice, Relu((1,), 2), difference))
    first = np.zeros(1, dtype=int)
    batch = Batch(graph, np.zeros((1, 1)), first, first, np.ones((1, 1)), first[None], first[None])
    bounds = node_bounds(batch, Interval(np.array([[1.0]]), np.array([[2.0]])))[-1]
    assert bounds.lower == bounds.upper == 0
