# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 1. Oranges: learn, validate, embed, solve
#
# What should an orange cost? The revenue is price times sales, but nobody can write down how the sales depend on the
# price. Empirical Model Learning fills that hole in four steps: **learn** the missing function from data, **validate**
# it, **embed** it in an optimisation model as a constraint, and **solve**.
#
# Run this file as a script, or open it as a notebook. Either way it saves its pictures in the working folder.

# %%
import numpy as np
import pyomo.environ as pyo
from sklearn.metrics import r2_score

import emlopt
from emlopt import plots

# %% [markdown]
# ## The data
#
# A shop tries a new price each day and counts what it sells. Our days are generated, so at the end we can judge the
# answer against the true demand. The network never sees that function.


# %%
def true_sales(price):
    return 1000 / (1 + np.exp(2.2 * (price - 2.1)))


random = np.random.default_rng(0)
prices = random.uniform(0.5, 4, 300).round(2)
sales = random.normal(true_sales(prices), 10 + 0.08 * true_sales(prices)).clip(0).round()

# %% [markdown]
# ## Learn and validate
#
# We train three layers of ten neurons on 240 days, and keep 60 days back. Each neuron is a *ReLU*: a weighted sum of
# its inputs, cut off at zero. A score on the training days would only show that the network can memorise.
#
# `fit_network` returns an ordinary scikit-learn `MLPRegressor`; a torch module or a
# boosted forest would do as well.

# %%
training, held_out = slice(0, 240), slice(240, 300)
net = emlopt.fit_network(prices[training], sales[training], layers=(10, 10, 10))
r2 = r2_score(sales[held_out], net.predict(prices[held_out, None]))
print(f"R² on the held-out days: {r2:.3f}")

grid = np.linspace(0.5, 4, 3501)
figure, (axes,) = plots.new_figure(title="Demand for oranges, from generated days")
axes.plot(prices[training], sales[training], ".", color=plots.GREY, label="training days")
axes.plot(prices[held_out], sales[held_out], ".", color=plots.GREEN, label="held-out days")
axes.plot(grid, net.predict(grid[:, None]), color=plots.BLUE, linewidth=2, label="network")
axes.set(xlabel="price", ylabel="sales a day")
axes.legend()
figure.save("01_demand.png")

# %% [markdown]
# ## Embed
#
# The decision problem is
#
# $$\max \; p \cdot s \quad \text{subject to} \quad s = \text{net}(p), \quad 0.5 \le p \le 4.$$
#
# Only one line of the Pyomo model is new. The bounds on the price matter twice: the encoding needs them (lesson 2), and
# outside them the network has seen no data (lesson 5).

# %%
m = pyo.ConcreteModel()
m.price = pyo.Var(bounds=(0.5, 4))
m.sales = pyo.Var()
m.demand = emlopt.NeuralNetwork(net, inputs=m.price, outputs=m.sales)
m.revenue = pyo.Objective(expr=m.price * m.sales, sense=pyo.maximize)
m.demand

# %% [markdown]
# ## Solve
#
# `optimal` is a proof: the network predicts no higher revenue than `bound` at any price, and the solution is within
# 0.01 % of that. `max error` compares the solution with the network's own `predict`.

# %%
result = emlopt.solve(m)
best_price = m.price.value
print(result)
print(f"The best price is {best_price:.2f}, which sells {m.sales.value:.0f} oranges a day.")
plots.plot_slice(m.demand).save("01_solution.png")

# %% [markdown]
# ## Was it a good decision?
#
# The proof is about the network, not about the world. Here we know the world, so we can compare three prices: ours,
# that of the shop's best day, and the true optimum. The best day is partly just the luckiest one. The network averages
# over neighbouring days, which is why it is worth having even with a single decision.

# %%
candidates = {
    "emlopt": best_price,
    "best day": prices[(prices * sales).argmax()],
    "true optimum": grid[(grid * true_sales(grid)).argmax()],
}
figure, (axes,) = plots.new_figure(title="Revenue")
axes.plot(prices, prices * sales, ".", color=plots.GREY, label="days")
axes.plot(grid, grid * net.predict(grid[:, None]), color=plots.BLUE, linewidth=2, label="network")
axes.plot(grid, grid * true_sales(grid), "k--", linewidth=1, label="truth")
for (name, price), colour in zip(candidates.items(), (plots.ORANGE, plots.GREEN, "black"), strict=True):
    print(f"{name:<13} {price:.2f} truly earns {price * true_sales(price):.1f} a day")
    axes.axvline(price, color=colour, linestyle=":", label=name)
axes.set(xlabel="price", ylabel="revenue a day")
axes.legend()
figure.save("01_revenue.png")

# %% [markdown]
# With one decision, a grid over the prices would have found the same answer. A model earns its keep when there are many
# decisions and constraints: a grid of 100 prices for each of 10 products has $10^{20}$ points.
#
# ## Exercises
#
# 1. An orange costs the shop 0.60. Maximise the margin in place of the revenue. Which way do you expect the price to
#    move?
# 2. Go back to the revenue. Only 500 oranges arrive each day. Add that constraint, and solve again.
# 3. Drop it, and allow prices from 0.5 to 20. What does the network predict at 20? Add the constraint that sales are
#    at least 0, and find the highest price that the model now allows. Would you trust either figure?
