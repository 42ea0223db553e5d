# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 2. One ReLU by hand
#
# A MILP solver knows linear constraints and integer variables. A network is linear but for its activations, so all that
# we need is a way to write $y = \max(a, 0)$. We take the smallest network there is:
#
# $$a = 2x - 1, \qquad y = \max(a, 0), \qquad 0 \le x \le 2.$$
#
# Its argument $a$ lies between $L = -1$ and $U = 3$.

# %%
import numpy as np
import onnx.parser
import pyomo.environ as pyo

import emlopt
from emlopt import plots

LOWER, UPPER = -1, 3

# %% [markdown]
# ## A test for any encoding
#
# An encoding is right if, with $x$ fixed, it leaves $y$ exactly one value. So we fix $x$, and both minimise and
# maximise $y$. Testing one direction only is the classic mistake.


# %%
def allowed_range(m, x):
    m = m.clone()
    m.x.fix(x)
    m.goal = pyo.Objective(expr=m.y)
    least = emlopt.solve(m).objective
    m.goal.sense = pyo.maximize
    return least, emlopt.solve(m).objective


def show(m):
    for x in (0.25, 0.5, 1.5):
        print(f"x = {x}: the ReLU is {max(2 * x - 1, 0):g}, and the constraints allow y in {allowed_range(m, x)}")


# %% [markdown]
# ## First try: split the argument
#
# Write $a$ as a positive part $y$ less a negative part $s$. That gives $y \ge a$ and $y \ge 0$. It is enough when the
# objective pushes $y$ down, since the ReLU is convex. But nothing stops $y$ and $s$ from growing together.


# %%
def split(lower=LOWER, upper=UPPER):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 2))
    m.y, m.s = pyo.Var(bounds=(0, upper)), pyo.Var(bounds=(0, -lower))
    m.split = pyo.Constraint(expr=m.y - m.s == 2 * m.x - 1)
    return m


show(split())

# %% [markdown]
# ## Big-M
#
# What is missing is that at most one of $y$ and $s$ may be nonzero. A binary $z$ says which:
#
# $$y \le U z, \qquad s \le -L \,(1 - z).$$
#
# With $z = 1$ the neuron is on: $s = 0$, so $y = a$. With $z = 0$ it is off: $y = 0$. The constants $U$ and $-L$ are
# the "big Ms". They must be large enough never to bind on the side that is in use.


# %%
def big_m(lower=LOWER, upper=UPPER):
    m = split(lower, upper)
    m.z = pyo.Var(domain=pyo.Binary)
    m.if_active = pyo.Constraint(expr=m.y <= upper * m.z)
    m.if_inactive = pyo.Constraint(expr=m.s <= -lower * (1 - m.z))
    return m


show(big_m())

# %% [markdown]
# A solver starts by letting $z$ be any number from 0 to 1. That *LP relaxation* allows the triangle below. The solver
# then branches on $z$, and each branch is one of the triangle's two blue sides.

# %%
relaxed = big_m()
relaxed.z.domain = pyo.UnitInterval
show(relaxed)
plots.plot_relaxation(LOWER, UPPER).save("02_triangle.png")

# %% [markdown]
# ## SOS1
#
# Some solvers take "at most one of these is nonzero" as it stands. That is a *special ordered set of type 1*. It needs
# no binary and no big M, and therefore no bounds. Gurobi and SCIP have it. HiGHS does not, and emlopt says so.

# %%
ordered = split()
ordered.pair = pyo.SOSConstraint(rule=lambda m: [m.y, m.s], sos=1)
try:
    show(ordered)
except emlopt.UnsupportedError as error:
    print(error)

# %% [markdown]
# We can do by hand what those solvers do: branch into one LP with $y = 0$ and one with $s = 0$. For each $x$, every
# branch that is feasible gives the ReLU's value.

# %%
off, on = split(), split()
off.y.fix(0)
on.s.fix(0)
inputs = np.linspace(0, 2, 9)
figure, (axes,) = plots.new_figure(title="The two branches")
for name, branch, style in (("branch y = 0", off, "s"), ("branch s = 0", on, "o")):
    axes.plot(inputs, [allowed_range(branch, x)[1] for x in inputs], f"{style}-", label=name)
axes.set(xlabel="x", ylabel="y")
axes.legend()
figure.save("02_branches.png")

# %% [markdown]
# ## What `formulate` wrote
#
# Now the same network as a trained model, here in ONNX's text form. `formulate` writes its encoding into the Pyomo
# model as ordinary components. Find our $y$ (`relu1`), $s$ (`relu1_negative`) and $z$ (`relu1_active`) in the output,
# and the big Ms that nobody typed.

# %%
network = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["" : 20]>
    neuron (double[N, 1] x) => (double[N, 1] y) <double[1, 1] weight = {2}, double[1] bias = {-1}> {
        a = Gemm(x, weight, bias)
        y = Relu(a)
    }""")

m = pyo.ConcreteModel()
m.x, m.y = pyo.Var(bounds=(0, 2)), pyo.Var()
m.net = emlopt.NeuralNetwork(network, inputs=m.x, outputs=m.y)
emlopt.formulate(m)
for constraint in m.net.encoding.component_data_objects(pyo.Constraint):
    print(f"{constraint.local_name:<22}", str(constraint.expr).replace("net.encoding.", ""))

# %% [markdown]
# `input_box` is the one extra. The big Ms hold only for $0 \le x \le 2$, so the encoding pins that box. If you widened
# the bounds of $x$ and forgot to formulate again, you would still never get a false prediction.
#
# The model is now a plain MILP, which any Pyomo solver takes. With `relu="sos1"`, the binary and its two constraints
# give way to one ordered set.

# %%
m.goal = pyo.Objective(expr=m.y - m.x, sense=pyo.maximize)
pyo.SolverFactory("highs").solve(m)
print(f"Pyomo's own interface to HiGHS: x = {m.x.value:g}, y = {m.y.value:g}\n")

emlopt.formulate(m, relu="sos1")
for component in m.net.encoding.component_objects((pyo.Var, pyo.Constraint, pyo.SOSConstraint)):
    print(f"{component.ctype.__name__:<14}{component.local_name}")

# %% [markdown]
# ## Exercises
#
# 1. Someone guesses $U = 1$. Test `big_m(-1, 1)` at $x = 0.75$ and at $x = 1.5$. How does a big M that is too small
#    show itself, and why is that dangerous in a larger model?
# 2. Now guess $L = -100$ and $U = 100$. Is the encoding still right? What does its LP relaxation allow at $x = 0.5$?
# 3. Restrict $x$ to $[1, 2]$ and formulate again. How many binaries are there, and why?
# 4. Encode $|2x - 1|$ with the same variables and no further binary.
