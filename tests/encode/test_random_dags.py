"""Random DAG networks at scales from 1e-4 to 1e6: bounds hold, and every encoding is the function."""

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import solve_plainly, values
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import emlopt
from emlopt.encode.neuron_obbt import tight_bounds
from emlopt.graph.evaluate import node_values
from emlopt.modeling.compiled import compile_problem
from emlopt.modeling.reader.host import Host

scales = st.sampled_from([1e-4, 1e-2, 1.0, 1e3, 1e6])


class Dag:
    """Each layer reads a random set of the earlier ones. `predict` is plain NumPy."""

    def __init__(self, seed, input_scale, hidden_scale, output_scale):
        rng = self.rng = np.random.default_rng(seed)
        self.count, self.output_scale = int(rng.integers(1, 5)), output_scale
        sizes, units, self.layers = [self.count], [input_scale], []
        for last in [False] * rng.integers(1, 4) + [True]:
            size, unit = (1, output_scale) if last else (rng.integers(2, 6), hidden_scale ** rng.uniform(0.5, 1))
            parents = {len(sizes) - 1, *rng.integers(len(sizes), size=2).tolist()}
            weights = {p: rng.normal(size=(sizes[p], size)) * unit / units[p] for p in parents}
            self.layers.append((weights, rng.normal(size=size) * unit * rng.integers(2)))
            sizes.append(size)
            units.append(unit)
        self.lower = rng.uniform(-2, 1, self.count) * input_scale
        self.upper = self.lower + rng.uniform(0.01, 3, self.count) * input_scale

    def predict(self, points):
        known = [np.atleast_2d(points)]
        for weights, bias in self.layers:
            total = bias + sum(known[parent] @ weight for parent, weight in weights.items())
            known.append(np.maximum(total, 0))
        return total[:, 0]

    def onnx(self):
        nodes, constants = [], {}
        for i, (weights, bias) in enumerate(self.layers, 1):
            constants |= {f"b{i}": bias} | {f"w{i}_{p}": weight for p, weight in weights.items()}
            nodes += [helper.make_node("MatMul", [f"h{p}", f"w{i}_{p}"], [f"t{i}_{p}"]) for p in weights]
            nodes.append(helper.make_node("Sum", [*(f"t{i}_{p}" for p in weights), f"b{i}"], [f"s{i}"]))
            nodes.append(helper.make_node("Relu", [f"s{i}"], [f"h{i}"]))
        ends = [("h0", self.count), (f"s{len(self.layers)}", 1)]
        source, sink = (helper.make_tensor_value_info(n, TensorProto.DOUBLE, ["rows", w]) for n, w in ends)
        weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
        graph = helper.make_graph(nodes[:-1], "dag", [source], [sink], weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def model(self):
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(self.count), bounds=lambda _, i: (self.lower[i], self.upper[i]))
        m.net = emlopt.Predictor(self.onnx(), m.x)
        m.goal = pyo.Objective(expr=m.net.output)
        return m

    def sample(self, count):
        shares = np.clip(self.rng.uniform(-0.2, 1.2, (count, self.count)), 0, 1)
        return self.lower + shares * (self.upper - self.lower)


dags = st.builds(Dag, st.integers(0, 10**6), scales, scales, scales)


@given(dags)
def test_every_bound_holds(dag):
    m = dag.model()
    (batch,) = compile_problem(Host(), [m.net]).batches
    bounds = tight_bounds(batch, dag.lower[None], dag.upper[None])
    for bound, value in zip(bounds, node_values(batch.graph, dag.sample(2000)), strict=True):
        rounding = 1e-12 * np.abs(value).max(initial=0)
        assert (bound.lower - rounding <= value).all()
        assert (value <= bound.upper + rounding).all()


@settings(max_examples=40)
@given(dags, st.sampled_from([("highs", {}), ("highs", {"collapse": True}), ("gurobi_direct", {"relu": "sos1"})]))
def test_minimum_and_maximum_at_fixed_inputs_are_the_prediction(dag, way):
    m, point = dag.model(), dag.sample(1)[0]
    emlopt.formulate(m, **way[1])
    for x, value in zip(m.x.values(), point, strict=True):
        x.fix(value)
    for m.goal.sense in (pyo.minimize, pyo.maximize):
        assert solve_plainly(m, way[0]) == pytest.approx(dag.predict(point)[0], abs=1e-4 * dag.output_scale)


@settings(max_examples=60)
@given(dags, st.sampled_from([("highs", "bigm"), ("gurobi", "bigm"), ("gurobi", "sos1"), ("scip", "bigm")]))
def test_no_sampled_point_beats_the_optimum(dag, way):
    m, sampled = dag.model(), dag.predict(dag.sample(5000))
    for m.goal.sense, sign in ((pyo.minimize, 1), (pyo.maximize, -1)):
        result = emlopt.solve(m, way[0], relu=way[1])
        assert result.status == "optimal"
        assert result.objective == pytest.approx(dag.predict(values(m.x))[0], abs=1e-9 * dag.output_scale)
        assert sign * result.bound <= (sign * sampled).min() + 1e-6 * dag.output_scale
