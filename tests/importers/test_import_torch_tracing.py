"""What tracing a torch module would freeze or change, against the module's own `forward`."""

import copy
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from network_models import Applying
from torch import nn
from torch.ao.quantization import MinMaxObserver
from torch.nn.utils import parametrizations

import emlopt
from emlopt.graph.evaluate import evaluate
from emlopt.importers.trained import load_model

pytestmark = pytest.mark.filterwarnings("ignore")
POINTS = np.array([[0.25, 1.0], [1.0, 0.0], [-2.0, 7.0], [0.5, 0.5]])


def assert_imported(net, dtype=torch.float32):
    graph = load_model(net, 2).graph
    expected = [net.eval()(torch.tensor(point[None], dtype=dtype)).detach().ravel() for point in POINTS]
    np.testing.assert_allclose(evaluate(graph, POINTS), expected, rtol=1e-5, atol=1e-6)


def dense():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1))


def looping(x):
    while x[0, 1] == 7:
        x = x - 1
    return x


def through_a_view(x):
    copied = torch.zeros(1, 2)
    flag = copied[0, 1]
    copied[:] = x
    return x + 5 if flag == 7 else x


def both_at_once(x):
    hits = [bool(x[0, 0] == -2), bool(x[0, 1] == 7)]
    return x + all(hits)


def behind_a_check(x):
    if x[0, 1] == 7:
        assert x[0, 1] > 6
        return x + 1
    return x


def swallowing(x):
    try:
        return x + (float(x[0, 1]) == 7)
    except Exception:
        return x


def checked(x):
    assert x.dim() == 2 and x.shape[1] == 2
    if x.size(0) < 1 or len(x) == 0 or int(x.shape[1]) != 2:
        raise ValueError("wrong shape")
    return x.view(x.size(0), -1) / math.sqrt(x.shape[1])


def guarded(x):
    assert not torch.isnan(x).any(), f"{x}"
    if torch.isinf(x).any() or x.abs().max() > 1e20:
        raise ValueError(f"too large: {x.max().item():.3g}")
    if (x == 7).any():
        print("seven")
    return 2 * x


def masked(x):
    x = x.clone()
    x[x < 0] = 0
    return x


FROZEN = {
    "if": lambda x: x + 5 if x[0, 1] == 7 else x,
    "while": looping,
    "item": lambda x: x + (x[0, 1].item() == 7),
    "item of a test": lambda x: x + (x[0, 1] == 7).item(),
    "int": lambda x: x + int(x[0, 1] == 7),
    "float": lambda x: x + math.isclose(x[0, 1], 7),
    "tolist": lambda x: x + (x.tolist()[0][1] == 7),
    "numpy": lambda x: x + torch.from_numpy(x.detach().numpy() == 7),
    "asarray": lambda x: x + float(np.asarray(x)[0, 1] == 7),
    "tensor of a list": lambda x: x + torch.tensor([x[0, 1] == 7]),
    "Tensor of a list": lambda x: x + torch.Tensor([x[0, 1] == 7]),
    "equal": lambda x: x + torch.equal(x[0, 1], torch.tensor(7.0)),
    "in": lambda x: x + (7 in x),
    "index": lambda x: x * [1, 2][(x[0, 1] == 7).long()],
    "size of a selection": lambda x: x + len(x[x == 7]),
    "size of nonzero": lambda x: x + len(torch.nonzero(x == 7)),
    "view": through_a_view,
    "two tests": both_at_once,
    "behind a check": behind_a_check,
    "swallowed error": swallowing,
}
TRACEABLE = {
    "checks of shapes": checked,
    "checks of values": guarded,
    "test of a constant": lambda x: x * torch.ones_like(x).sum().item() / len(x) if torch.ones(1) > 0 else x,
    "data": lambda x: x + (x.data > 6.5) * (x.data < 7.5).float(),
    "stored number": lambda x: [x.mean().item(), x.detach().numpy(), 3 * x][-1],
    "distribution": lambda x: torch.distributions.Normal(2 * x, 1.0).mean,
    "mask": masked,
}


@pytest.mark.parametrize("name", FROZEN)
def test_python_code_on_the_inputs_is_refused(name):
    with pytest.raises(emlopt.UnsupportedError, match=r"Sequential .* depends on its inputs.*torch\.where"):
        load_model(nn.Sequential(Applying(FROZEN[name]), dense()), 2)


@pytest.mark.parametrize("name", TRACEABLE)
def test_python_code_that_changes_no_output_is_imported(name):
    assert_imported(nn.Sequential(Applying(TRACEABLE[name]), dense()))


def test_a_branch_in_a_hook_or_after_torchscript_is_refused():
    hooked = dense()
    hooked[0].register_forward_hook(lambda _, inputs, output: output + 1 if inputs[0][0, 1] == 7 else output)
    for net in (hooked, nn.Sequential(torch.jit.script(nn.Linear(2, 2)), Applying(FROZEN["if"]))):
        with pytest.raises(emlopt.UnsupportedError, match="branches in Python"):
            load_model(net, 2)


class Stateful(nn.Linear):
    """Its own `train` rewrites the weights, and its `forward` leaves every kind of trace."""

    def __init__(self):
        super().__init__(2, 1)
        self.observer = MinMaxObserver()
        self.register_buffer("calls", torch.zeros(1))
        self.count, self.history, self.totals = 0, [], np.zeros(1)
        self.statistics = SimpleNamespace(rows=0)

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data *= 0.5 if mode else 2
        return super().train(mode)

    def forward(self, x):
        self.calls += 1
        self.count += 1
        self.totals += random.random() + np.random.rand()  # noqa: NPY002
        self.statistics.rows += 1
        self.history.append(torch.rand(1))
        return super().forward(self.observer(x))


def test_eval_is_the_modules_own_and_leaves_no_trace():
    def state():
        weights = {name: tensor.tolist() for name, tensor in net.state_dict().items()}
        generators = random.getstate(), np.random.get_state()[1:3], torch.get_rng_state().tolist()  # noqa: NPY002
        plain = net.training, net.count, len(net.history), net.totals.tolist(), net.statistics.rows
        return weights, repr(generators), plain, net.weight.data_ptr()

    net = Stateful()
    before = copy.deepcopy(state())
    load_model(net, 2).refreshed()
    assert state() == before
    assert_imported(net)


@pytest.mark.parametrize(
    "normalise",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        parametrizations.orthogonal,
    ],
)
def test_normalised_weights_are_imported_silently(normalise, capfd):
    net = dense()
    normalise(net[0])
    net(torch.ones(1, 2))
    assert_imported(net)
    assert capfd.readouterr() == ("", "")


def test_a_failure_of_the_older_exporter_prints_nothing(capfd, monkeypatch):
    # Without onnxscript the slow newer exporter is not tried.
    monkeypatch.setattr("emlopt.importers.torch.tracing.find_spec", lambda _: None)
    with pytest.raises(emlopt.EmloptError, match="lgamma"):
        load_model(Applying(torch.lgamma), 2)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("traced", [False, True])
def test_torchscript(traced, frozen, dtype):
    net = dense().to(dtype)
    script = torch.jit.trace(net, torch.ones(1, 2, dtype=dtype)) if traced else torch.jit.script(net)
    script = torch.jit.freeze(script.eval()) if frozen else script
    load_model(script, 2)
    assert getattr(script, "training", "gone") == ("gone" if frozen else True)
    assert_imported(script, dtype)
    assert_imported(nn.Sequential(Applying(guarded), script), dtype)


def test_an_overridden_call_is_read_and_an_overridden_wrapper_is_refused():
    class Shifted(nn.Linear):
        def __call__(self, x):
            return super().__call__(x) + 3

    class Wrapper(nn.DataParallel):
        def forward(self, x):
            return super().forward(x) + 3

    assert_imported(nn.DataParallel(Shifted(2, 1)))
    with pytest.raises(emlopt.UnsupportedError, match="Wrapper overrides `forward`"):
        load_model(Wrapper(dense()), 2)
