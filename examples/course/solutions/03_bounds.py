# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 3. Why bounds matter

# %%
import numpy as np
import pyomo.environ as pyo
from lessons import run_lesson

import emlopt
from emlopt import plots

lesson = run_lesson("03_bounds")
net = lesson.net


def unstable(layers):
    return sum(int(((lower < 0) & (upper > 0)).sum()) for lower, upper in layers)


# %% [markdown]
# ## 1. Radius and stability
#
# Both counts fall to about zero on small boxes. In between, the LP proves more neurons stable.

# %%
radii = np.geomspace(0.01, 1, 12)
by_intervals = [unstable(lesson.interval_bounds(net, radius)) for radius in radii]
by_lp = [unstable(emlopt.neuron_bounds(lesson.declared(net, radius).net)) for radius in radii]

figure, (axes,) = plots.new_figure()
axes.semilogx(radii, by_intervals, "s-", color=plots.ORANGE, label="intervals")
axes.semilogx(radii, by_lp, "o-", color=plots.BLUE, label="LP")
axes.set(xlabel="radius of the box", ylabel="unstable neurons")
axes.legend()
figure.save("03_solution_radius.png")

# %% [markdown]
# ## 2. Bounds from constraints
#
# No Var's bounds have changed, but together the constraints push every input above 0.6. emlopt infers that before it
# bounds the neurons.

# %%
m = lesson.declared(net)
m.close = pyo.Constraint([1, 2, 3], rule=lambda m, i: (-0.1, m.x[i] - m.x[0], 0.1))
m.high = pyo.Constraint(expr=m.x[0] + m.x[1] >= 1.5)
constrained = unstable(emlopt.neuron_bounds(m.net))
print(f"{constrained} unstable neurons, where the whole box has {by_lp[-1]}")

# %% [markdown]
# ## 3. Bounds from samples
#
# They are not bounds. They cut off inputs that the sample missed, and a neuron that merely *looked* stable is
# treated as linear, so the model is no longer the network. The solver reports `optimal` all the same. Always compare a
# hand-written encoding with `predict`, and with a solve that has valid bounds.

# %%
values, sampled = lesson.points[:20], []
for weights, bias in zip(net.coefs_[:-1], net.intercepts_[:-1], strict=True):
    arguments = values @ weights + bias
    sampled.append((arguments.min(axis=0), arguments.max(axis=0)))
    values = np.maximum(arguments, 0)

m = lesson.by_hand(net, sampled)
wrong = emlopt.solve(m)
predicted = net.predict([[m.x[i].value for i in m.x]])[0]
print(f"{wrong.status} at {wrong.objective:.3f}. The network predicts {predicted:.3f} there.")
print(f"The true optimum is {lesson.automatic.objective:.3f}.")
