"""torch modules, given directly and through both exporters, against their own `forward`."""

import copy

import numpy as np
import pyomo.environ as pyo
import pytest
import torch
from hosts import box_model, values
from torch import nn

import emlopt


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
    with pytest.raises(emlopt.EmloptError, match="Branching disagrees with its export"):
        box_model(Branching(), 3)


def test_the_wrong_number_of_inputs_is_refused():
    with pytest.raises(emlopt.EmloptError, match="Residual"):
        box_model(Residual(), 5)


def test_a_nan_weight_is_refused():
    net = Residual()
    net.inner.weight.data[0, 0] = np.nan
    with pytest.raises(emlopt.EmloptError, match="NaN"):
        box_model(net, 3)
