"""What should an orange cost? Learn the demand with torch, then let emlopt find the best price.

Run `python examples/oranges.py [--plot oranges.png]`. It needs emlopt's `torch` extra.
"""

import argparse

import pyomo.environ as pyo
import torch
from matplotlib.figure import Figure
from torch import nn

import emlopt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--plot", metavar="FILE", help="draw the demand and the revenue in FILE")
parser.add_argument("--seed", type=int, default=0, help="fixes the data and the training")
parser.add_argument("--solver", default="highs", choices=["highs", "gurobi", "scip"])
arguments = parser.parse_args()
torch.manual_seed(arguments.seed)


# 1. The data. A shop tries a new price each day and counts what it sells. Here the days are generated,
# so at the end we can check our answer against the true demand. The network never sees this function.
def true_demand(price: torch.Tensor) -> torch.Tensor:
    return 1000 * torch.sigmoid(2.2 * (2.1 - price))


prices = torch.empty(300, 1).uniform_(0.5, 4.0).round(decimals=2)
sales = torch.normal(true_demand(prices), 10 + 0.08 * true_demand(prices)).clamp(min=0).round()
training, held_out = slice(0, 240), slice(240, 300)


# 2. Train a network with three hidden layers of ten ReLUs. Training works best on numbers near 1, so the
# network scales its input and its output. emlopt reads that scaling along with the layers.
class DemandNetwork(nn.Module):
    def __init__(self, prices: torch.Tensor, sales: torch.Tensor) -> None:
        super().__init__()
        self.price_mean, self.price_scale = prices.mean().item(), prices.std().item()
        self.sales_mean, self.sales_scale = sales.mean().item(), sales.std().item()
        self.layers = nn.Sequential(
            nn.Linear(1, 10),
            nn.ReLU(),
            nn.Linear(10, 10),
            nn.ReLU(),
            nn.Linear(10, 10),
            nn.ReLU(),
            nn.Linear(10, 1),
        )

    def forward(self, price: torch.Tensor) -> torch.Tensor:
        return self.layers((price - self.price_mean) / self.price_scale) * self.sales_scale + self.sales_mean


net = DemandNetwork(prices[training], sales[training])
optimiser = torch.optim.Adam(net.parameters(), lr=0.01, weight_decay=1e-3)
for _ in range(500):
    optimiser.zero_grad()
    loss = nn.functional.mse_loss(net(prices[training]), sales[training]) / net.sales_scale**2
    loss.backward()
    optimiser.step()
net.requires_grad_(False)

# 3. Validate it on days that it has not seen. An R^2 of 1 would be a perfect prediction.
r2 = 1 - nn.functional.mse_loss(net(prices[held_out]), sales[held_out]) / sales[held_out].var(correction=0)
print(f"300 days of generated sales; R^2 on the 60 held-out days: {r2:.3f}\n")

# 4. Embed it. The network becomes a constraint: sales == net(price).
m = pyo.ConcreteModel()
m.price = pyo.Var(bounds=(0.5, 4.0))
m.sales = pyo.Var()
m.demand = emlopt.NeuralNetwork(net, inputs=m.price, outputs=m.sales)
m.revenue = pyo.Objective(expr=m.price * m.sales, sense=pyo.maximize)

# 5. Solve. "optimal" is a proof that the network predicts no higher revenue at any other price.
result = emlopt.solve(m, solver=arguments.solver)
print(result, end="\n\n")

# 6. Compare with the price of the shop's best day, and with the truth.
grid = torch.linspace(0.5, 4.0, 3501)[:, None]
candidates = {
    "best price": m.price.value,
    "best tried price": prices[(prices * sales).argmax()].item(),
    "true optimum": grid[(grid * true_demand(grid)).argmax()].item(),
}
for name, price in candidates.items():
    print(f"{name:<17} {price:.2f}, which truly earns {price * true_demand(torch.tensor(price)):.1f} a day")

if arguments.plot:
    figure = Figure(figsize=(11, 4.5), dpi=150, layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(prices, sales, ".", color="0.7", label="generated days")
    left.plot(grid, net(grid), color="tab:orange", linewidth=2, label="learned")
    left.plot(grid, true_demand(grid), "k--", linewidth=1, label="true")
    left.set(title="Demand", xlabel="price", ylabel="sales a day")
    left.legend()
    right.plot(prices, prices * sales, ".", color="0.7")
    right.plot(grid, grid * net(grid), color="tab:orange", linewidth=2)
    right.plot(grid, grid * true_demand(grid), "k--", linewidth=1)
    right.plot(m.price.value, result.objective, "r*", markersize=15, label=f"best price {m.price.value:.2f}")
    right.set(title="Revenue = price x sales", xlabel="price", ylabel="revenue a day")
    right.legend()
    figure.savefig(arguments.plot)
