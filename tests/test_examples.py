"""The examples, run as scripts."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_oranges_finds_the_optimum_of_its_network_and_plots_it(tmp_path, monkeypatch, capsys):
    plot = tmp_path / "oranges.png"
    monkeypatch.setattr(sys, "argv", ["oranges.py", "--plot", str(plot)])
    script = runpy.run_path(str(EXAMPLES / "oranges.py"), run_name="__main__")

    grid = torch.linspace(0.5, 4, 200_001)[:, None]
    price = torch.tensor(script["m"].price.value)
    assert script["r2"] > 0.93
    assert script["result"].status == "optimal"
    assert script["result"].objective == pytest.approx((grid * script["net"](grid)).max().item(), rel=1e-4)
    assert price * script["true_demand"](price) > 0.98 * (grid * script["true_demand"](grid)).max()
    assert f"best price {price:.2f}" in " ".join(capsys.readouterr().out.split())
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_trust_region_and_an_ensemble_each_cut_the_gap_between_promise_and_truth(capsys):
    gaps = runpy.run_path(str(EXAMPLES / "trust.py"))["main"](range(8))
    assert max(gaps["within the hull"], gaps["ensemble, worst member"]) < 0.7 * gaps["one network"]
    assert "cut by" in capsys.readouterr().out
