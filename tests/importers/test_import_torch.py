"""torch modules, given directly and through both exporters, against their own `forward`."""

import copy

import numpy as np
import pyomo.environ as pyo
import pytest
import torch
from hosts import box_model, values
from network_models import MODELS, predict
from torch import nn

import emlopt
from emlopt.graph.evaluate import evaluate
from emlopt.graph.nodes import Product, Smooth, Trees
from emlopt.importers.trained import load_model


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.inner, self.last = nn.Linear(3, 6), nn.Linear(6, 6, bias=False), nn.Linear(9, 1)
        self.norm, self.dropout = nn.BatchNorm1d(6), nn.Dropout()
        self.norm.running_mean.normal_(), self.norm.running_var.uniform_(0.5, 2)
        self.register_buffer("spread", torch.tensor([2.0, 0.5, 1.0]))

    def forward(self, x):
        hidden = torch.relu(self.norm(self.first((x - 0.3) / self.spread)))
        hidden = self.dropout(hidden + torch.relu(self.inner(hidden)))
        return 10 * self.last(torch.cat([hidden, x], dim=1))


class TwoArguments(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(1, 4), nn.Linear(2, 4)

    def forward(self, price, context):
        return torch.relu(self.left(price) - self.right(context)).sum(dim=1)


class Branching(nn.Module):
    def forward(self, x):
        return x.sum(dim=1) if x.sum() > 0 else -x.sum(dim=1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_optimum_of(net, m):
    result = emlopt.solve(m)
    net = copy.deepcopy(net).double().eval()
    points = np.vstack([values(m.x), np.random.default_rng(0).uniform(-1, 1, (5000, len(m.x)))])
    predicted = net(torch.tensor(points)).detach().numpy()[:, 0]
    assert result.status == "optimal"
    assert result.objective == pytest.approx(predicted[0], abs=1e-4)
    assert result.bound >= predicted.max() - 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_module_in_train_mode_is_read_in_eval_mode_and_left_as_it_was(dtype):
    net = Residual().to(dtype).train()
    net.first.eval()
    before, modes = copy.deepcopy(net.state_dict()), [part.training for part in net.modules()]
    assert_optimum_of(net, box_model(net, 3))
    assert modes == [part.training for part in net.modules()]
    for name, tensor in net.state_dict().items():
        assert tensor.dtype == before[name].dtype and torch.equal(tensor, before[name])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_files_from_both_exporters(dynamo, tmp_path):
    net, path = Residual().eval(), tmp_path / "net.onnx"
    torch.onnx.export(net, (torch.zeros(1, 3),), path, dynamo=dynamo, verbose=False)
    assert_optimum_of(net, box_model(path, 3))


def test_several_arguments_by_name():
    net, m = TwoArguments(), pyo.ConcreteModel()
    m.price = pyo.Var(bounds=(0, 3))
    m.net = emlopt.Predictor(net, {"context": [0.5, -1.0], "price": m.price})
    m.goal = pyo.Objective(expr=m.net.output)
    curve = net(torch.linspace(0, 3, 30001)[:, None], torch.tensor([[0.5, -1.0]]))
    assert emlopt.solve(m).objective == pytest.approx(curve.min().item(), abs=2e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_module_that_branches_on_its_input_is_refused():
    with pytest.raises(emlopt.EmloptError, match="Branching branches in Python"):
        box_model(Branching(), 3)


def test_the_wrong_number_of_inputs_is_refused():
    with pytest.raises(emlopt.EmloptError, match="Residual"):
        box_model(Residual(), 5)


def test_a_nan_weight_is_refused():
    net = Residual()
    net.inner.weight.data[0, 0] = np.nan
    with pytest.raises(emlopt.EmloptError, match="NaN"):
        box_model(net, 3)


def assert_imports(model, net, count, **options):
    points = np.random.default_rng(0).normal(size=(50, count)).astype("f4").astype(float)
    graph = load_model(model, count, **options).graph
    np.testing.assert_allclose(evaluate(graph, points), predict(net, points), rtol=1e-4, atol=2e-5)
    return graph


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("torch")])
def test_each_kind_of_layer(name, dtype):
    net, count = MODELS[name]()
    assert_imports(net.to(dtype), net, count)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{"dynamo": True}, {"dynamo": False, "opset_version": 14}], ids=["new", "old"])
def test_activations_that_an_exporter_spells_out_are_still_one_neuron_each(options, tmp_path):
    activations = [nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Softplus(), nn.Softplus(2), nn.ELU(), nn.ReLU6()]
    layers = [nn.Conv2d(1, 2, 2), nn.LeakyReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    net = nn.Sequential(*layers, *(part for layer in activations for part in (nn.Linear(2, 2), layer))).eval()
    torch.onnx.export(net, (torch.zeros(1, 1, 3, 3),), tmp_path / "net.onnx", verbose=False, **options)
    graph = assert_imports(tmp_path / "net.onnx", net, 9)
    assert not graph.has(Trees, Product)
    assert [node.size for node in graph.nodes if isinstance(node, Smooth)] == [2] * 6


def test_an_image_whose_shape_is_not_certain_needs_input_shape():
    net = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.Flatten(), nn.Linear(32, 1))
    with pytest.raises(emlopt.EmloptError, match=r"several ways.*4, 4.*input_shape"):
        load_model(net, 16)
    assert_imports(net, net, 16, input_shape=(1, 4, 4))


def test_a_trained_convolutional_net_on_28_by_28_images():
    layers = [nn.Conv2d(1, 4, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 8, 5), nn.BatchNorm2d(8), nn.ReLU()]
    net = nn.Sequential(*layers, nn.AvgPool2d(2), nn.Flatten(), nn.Linear(128, 10), nn.LogSoftmax(1))
    optimiser, images = torch.optim.Adam(net.parameters(), 0.02), torch.rand(40, 1, 28, 28)
    for _ in range(15):
        optimiser.zero_grad()
        nn.functional.nll_loss(net(images), torch.arange(40) % 10).backward()
        optimiser.step()
    assert_imports(net.eval(), net, 784)


def test_layer_normalisation_is_refused_by_name():
    with pytest.raises(emlopt.EmloptError, match="LayerNormalization"):
        load_model(nn.Sequential(nn.Linear(2, 3), nn.LayerNorm(3)), 2)
