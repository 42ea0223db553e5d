# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 2. One ReLU by hand

# %%
import pyomo.environ as pyo
from lessons import run_lesson

import emlopt
from emlopt import plots

lesson = run_lesson("02_one_relu")

# %% [markdown]
# ## 1. Too small
#
# Where $a \le 1$ nothing changes. Past it the model is infeasible, so `allowed_range` finds no value. With $x$ free
# there would be no error at all: the solver would search part of the domain, and call the best of that part optimal.

# %%
too_small = {x: lesson.allowed_range(lesson.big_m(-1, 1), x) for x in (0.75, 1.5)}
print(too_small)

# %% [markdown]
# ## 2. Too large
#
# The encoding is right, but its relaxation allows $y = 50$ where the ReLU is 0, against 0.75 with the true bounds. A
# solver's bounds come from that relaxation. Lesson 3 measures what this costs.

# %%
m = lesson.big_m(-100, 100)
exact = lesson.allowed_range(m, 0.5)
m.z.domain = pyo.UnitInterval
relaxed = lesson.allowed_range(m, 0.5)
print(f"With z binary: {exact}. With z fractional: {relaxed}.")
plots.plot_relaxation(-1, 3, big_m=100).save("02_solution_loose.png")

# %% [markdown]
# ## 3. A stable neuron
#
# On $[1, 2]$ the argument is at least 1, so the neuron is always on and $y = 2x - 1$. It needs no binary, and not even
# a variable.

# %%
m = lesson.m.clone()
m.x.setlb(1)
emlopt.formulate(m)
binaries = sum(variable.is_binary() for variable in m.component_data_objects(pyo.Var))
print(f"{binaries} binaries:", m.net.encoding.prediction[0].expr)

# %% [markdown]
# ## 4. The absolute value
#
# One of the two parts is zero, and the other is the size of $a$. So $|a| = y + s$.

# %%
m = lesson.big_m()
m.size = pyo.Objective(expr=m.y + m.s, sense=pyo.maximize)
sizes = {}
for x in (0, 0.25, 0.5, 2):
    m.x.fix(x)
    sizes[x] = emlopt.solve(m).objective
print(sizes)
