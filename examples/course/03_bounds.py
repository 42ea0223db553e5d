# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 3. Why bounds matter
#
# Any big M that is large enough gives a correct model. But the solver proves optimality from the LP relaxation, and the
# relaxation is only as good as the bounds. We solve one network with three sets of bounds, and count the work.

# %%
import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt import plots

random = np.random.default_rng(0)
points = random.uniform(-1, 1, (600, 4))
heights = np.sin(5 * points[:, 0]) * np.cos(3 * points[:, 1]) + np.sin(3 * points[:, 2] * points[:, 3])
net = emlopt.fit_network(points, heights, layers=(8, 8, 8, 8, 8), penalty=0.003)
INPUTS = range(4)

# %% [markdown]
# ## What a loose bound does to one neuron
#
# The argument of this neuron truly lies between -1 and 3. The shaded region is what the relaxation allows.

# %%
plots.plot_relaxation(-1, 3, big_m=[5, 20]).save("03_relaxation.png")

# %% [markdown]
# ## Three ways to get bounds
#
# **Guess** one large M for all neurons.
#
# **Interval arithmetic** takes each input of a layer at whichever end of its range makes the sum largest. That is exact
# in the first layer. In later ones it assumes that all neurons can be at their worst at once, which they cannot, since
# they depend on the same few inputs.
#
# **An LP for each neuron** maximises and minimises its argument over the relaxation of the layers before it. This is
# what emlopt does.


# %%
def interval_bounds(net, radius=1.0):
    lower, upper, layers = np.full(len(INPUTS), -radius), np.full(len(INPUTS), radius), []
    for weights, bias in zip(net.coefs_[:-1], net.intercepts_[:-1], strict=True):
        middle, reach = (lower + upper) / 2 @ weights + bias, (upper - lower) / 2 @ np.abs(weights)
        layers.append((middle - reach, middle + reach))
        lower, upper = np.maximum(layers[-1], 0)
    return layers


def declared(net, radius=1.0):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(INPUTS, bounds=(-radius, radius))
    m.net = emlopt.NeuralNetwork(net, m.x)
    m.height = pyo.Objective(expr=m.net.output, sense=pyo.maximize)
    return m


bounds = {
    "M = 1000": [(np.full(8, -1000.0), np.full(8, 1000.0))] * 5,
    "intervals": interval_bounds(net),
    "LP": emlopt.neuron_bounds(declared(net).net),
}
for name, layers in bounds.items():
    print(f"{name:<10} mean width by layer:", *(f"{(upper - lower).mean():8.1f}" for lower, upper in layers))

# %% [markdown]
# ## The same MILP with each
#
# This is lesson 2's big-M encoding with $s = y - a$ put in, once for every neuron. A neuron whose bounds have one sign
# is *stable*, and needs no binary. The model holds no `NeuralNetwork`, so HiGHS gets just these constraints.


# %%
def by_hand(net, layers, domain=pyo.Binary):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(INPUTS, bounds=(-1, 1))
    m.y, m.z, m.rows = pyo.VarList(domain=pyo.NonNegativeReals), pyo.VarList(domain=domain), pyo.ConstraintList()

    def relu(a, lower, upper):
        if lower >= 0 or upper <= 0:
            return a if lower >= 0 else 0.0
        y, z = m.y.add(), m.z.add()
        for row in (y >= a, y <= upper * z, y - a <= -lower * (1 - z)):
            m.rows.add(row)
        return y

    values = list(m.x.values())
    for weights, bias, (lower, upper) in zip(net.coefs_, net.intercepts_, layers, strict=False):
        arguments = [pyo.sum_product(column, values, index=range(len(values))) for column in weights.T] + bias
        values = [relu(*neuron) for neuron in zip(arguments, lower, upper, strict=True)]
    m.height = pyo.Objective(expr=np.dot(values, net.coefs_[-1][:, 0]) + net.intercepts_[-1][0], sense=pyo.maximize)
    return m


results, relaxations = {}, {}
print(f"{'bounds':<10}{'binaries':>9}{'relaxation':>12}{'optimum':>9}{'nodes':>7}{'seconds':>9}")
for name, layers in bounds.items():
    relaxations[name] = emlopt.solve(by_hand(net, layers, pyo.UnitInterval)).objective
    m = by_hand(net, layers)
    results[name] = result = emlopt.solve(m, method="milp")
    print(f"{name:<10}{len(m.z):>9}{relaxations[name]:>12.2f}{result.objective:>9.3f}", end="")
    print(f"{result.nodes:>7}{result.seconds:>9.2f}")

# %% [markdown]
# The optimum is the same each time. The relaxation is not, and the solver has to close the distance between the two by
# cuts and branching. HiGHS's presolve repairs some of a lazy M by itself, so the nodes differ less than the relaxations
# do. A count of nodes is also erratic, so expect the trend on other networks, and not the ratio.
#
# In the picture, a good solution comes early. Nearly all of the time goes into the *proof*: bringing the bound down.

# %%
plots.plot_history(results).save("03_history.png")

# %% [markdown]
# ## Smaller boxes make neurons stable
#
# The other way to tighten is to shrink the inputs' box. On a small enough box no neuron changes sign, and the network
# is linear.

# %%
plots.plot_neurons(declared(net).net).save("03_whole_box.png")

# %%
plots.plot_neurons(declared(net, radius=0.2).net).save("03_small_box.png")

# %% [markdown]
# That suggests another algorithm. With few inputs, branch on *them* and not on the neurons: every cut of the box
# tightens all neurons at once. `solve` does this by itself when the problem's shape suits it. (The first solve after
# installing uses the MILP, while that search compiles in the background.)

# %%
automatic = emlopt.solve(declared(net))
print(automatic)

# %% [markdown]
# ## Exercises
#
# 1. Plot the number of unstable neurons against the radius of the box, from 0.01 to 1, for intervals and for LP bounds.
# 2. Bounds also come from constraints. Keep the box, add $|x_i - x_0| \le 0.1$ for the other inputs and
#    $x_0 + x_1 \ge 1.5$, and count the unstable neurons.
# 3. Take as bounds the least and greatest argument of each neuron on 20 of the training points. These are tighter than
#    all of ours. What goes wrong?
