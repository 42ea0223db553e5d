# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 8. Job mapping from a simulator
#
# This is the problem for which Lombardi, Milano and Bartolini (2017) named Empirical Model Learning. Jobs heat the
# cores of a chip, and a controller slows a core that gets too hot. Which job should run where? The physics is known,
# but only as a simulator, and a solver cannot look inside one. So we learn a small model of it for each core.

# %%
import numpy as np

import emlopt
from emlopt import plots
from emlopt.models import scc

# %% [markdown]
# ## The simulator
#
# Our chip has 4 by 4 cores, with 3 jobs on each. A job is known by its CPI, its cycles per instruction. A low CPI means
# that it computes a lot, and runs hot. A core's *efficiency* is its mean speed: 1 if it is never slowed. The jobs are
# generated, and the simulator's constants are our own.

# %%
chip = scc.Chip(rows=4, columns=4, slots=3)
workload = scc.generate_workload(chip.jobs, seed=2)


def simulated(cores):
    """The efficiency of each core, if job j runs on `cores[j]`."""
    return scc.simulate(chip, chip.loads(workload.cpi, cores)).efficiency


round_robin = simulated(np.arange(chip.jobs) % chip.cores)
print("Efficiency under round robin:", round_robin.reshape(4, 4).round(2), sep="\n")

# %% [markdown]
# ## Choose features that a solver can compute
#
# One network from all 768 assignment binaries to 16 efficiencies would need a vast number of runs. We know more than
# that: a core's heat comes from its own jobs and from its surroundings. So each core gets four features: the mean and
# the least CPI of its jobs, the mean CPI of its neighbours, and that of all other cores.
#
# Three are linear in the binaries, and a minimum is easy to encode. That is the craft of this method: **the features
# must be both informative and cheap to write as constraints.**
#
# ## Design the runs
#
# With a simulator we choose the training data. Random mappings all look alike, with every core near the average, while
# the optimiser will go for unusual ones. So the runs are a Latin hypercube over hot, cool, even and uneven chips.

# %%
runs = scc.design_runs(chip, count=600)
models = scc.train_models(runs)
print(f"Held-out error {models.error:.4f}, where guessing each core's mean has {models.naive_error:.4f}.")

fresh = scc.design_runs(chip, count=200, seed=1).by_core[5]
figure, (cause, check) = plots.new_figure(2, title="Core 5, on fresh runs")
dots = cause.scatter(fresh[:, 0], fresh[:, 4], 14, np.log(fresh[:, 2]), cmap="coolwarm_r")
cause.set(xscale="log", xlabel="mean CPI of its jobs", ylabel="simulated efficiency")
figure.colorbar(dots, ax=cause, label="log of the neighbours' mean CPI")
check.plot(fresh[:, 4], models.models[5].predict(fresh[:, :4]), ".", color=plots.BLUE)
check.axline((1, 1), slope=1, color=plots.GREY)
check.set(xlabel="simulated efficiency", ylabel="predicted")
figure.save("08_model.png")

# %% [markdown]
# ## The decision model
#
# With a binary $x_{jk}$ for job $j$ on core $k$, we maximise the worst core:
#
# $$\max w \quad \text{subject to} \quad w \le \text{net}_k(\text{features}_k(x)), \quad \sum_k x_{jk} = 1, \quad
# \sum_j x_{jk} = 3.$$
#
# `mapping_model` writes that in Pyomo, with one `Predictor` a core. emlopt sees that it is an assignment, and anneals
# on the true networks before it turns to the MILP. On a toy chip with 6 jobs, it ends with a proof.

# %%
toy = scc.Chip(rows=1, columns=3, slots=2)
toy_models = scc.train_models(scc.design_runs(toy, count=200))
toy_result = emlopt.solve(scc.mapping_model(scc.generate_workload(toy.jobs), toy_models, toy, objective="worst"))
print(toy_result)

# %% [markdown]
# Our chip has 48 jobs, so we give it a time limit.

# %%
m = scc.mapping_model(workload, models, chip, objective="worst")
result = emlopt.solve(m, time_limit=1.5)
first = simulated(scc.cores_of(m, chip.jobs))
print(result)
print(f"\nThe worst core: {round_robin.min():.3f} under round robin, and {first.min():.3f} now.")
print(f"The networks promised {result.objective:.3f}.")

# %% [markdown]
# The status is `feasible`: we have a good mapping and a valid bound, but no proof. There are about $10^{48}$ mappings,
# and in the LP relaxation every core can run a lukewarm blend of all jobs.
#
# ## Close the loop
#
# The promise is a little too high, for the reason of lesson 5. Since we own the simulator, we can run the solution,
# correct each core's model by its error, and solve again. `map_jobs` does that, and keeps the best *simulated* mapping.

# %%
plan = scc.map_jobs(workload, models, "worst", chip=chip, time_limit=3)
for name, mapping in (*plan.baselines.items(), *((f"solve {i}", own) for i, own in enumerate(plan.rounds, 1))):
    promise = "" if mapping.predicted is None else f", promised {mapping.predicted.min():.3f}"
    print(f"{name:<12} {mapping.simulated.min():.3f}{promise}")
plan.plot().save("08_chip.png")

# %% [markdown]
# The baseline `balanced` gives every core the same mean CPI, which sounds ideal. But the cores are not alike: those far
# from the heat sink need cooler jobs. Nobody told the solver that. It is in the learned models.
#
# ## Exercises
#
# 1. Check that claim: compare each core's mean CPI in the plan with `scc.Thermal().to_room(chip)`, its conductance to
#    the heat sink. (`plan.best.cores` has each job's core.)
# 2. Jobs 0 and 1 share data, so they must be on one core. Job 2 must run on the first row. Add both rules.
#    ($x_{jk}$ is `m.assign[j, k]`.)
# 3. Train a regression tree for each core in place of the network, with `scc.train_models(runs, "tree")`. Compare the
#    held-out errors and the simulated worst core.
