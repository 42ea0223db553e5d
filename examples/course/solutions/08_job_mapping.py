# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 8. Job mapping from a simulator

# %%
import numpy as np
import pyomo.environ as pyo
from lessons import run_lesson

import emlopt
from emlopt import plots
from emlopt.models import scc

lesson = run_lesson("08_job_mapping")
chip, workload = lesson.chip, lesson.workload

# %% [markdown]
# ## 1. What the solver found out
#
# The better a core is cooled, the hotter its jobs. A rank correlation suits the CPI, since a few jobs have a very high
# one.

# %%
cooling = scc.Thermal().to_room(chip)
mean_cpi = chip.loads(workload.cpi, lesson.plan.best.cores).mean(axis=1)
correlation = np.corrcoef(cooling.argsort().argsort(), mean_cpi.argsort().argsort())[0, 1]

figure, (axes,) = plots.new_figure(title=f"Rank correlation {correlation:.2f}")
axes.semilogy(cooling, mean_cpi, "o", color=plots.BLUE)
axes.set(xlabel="conductance to the heat sink", ylabel="mean CPI of the core's jobs")
figure.save("08_solution_cooling.png")

# %% [markdown]
# ## 2. Side constraints
#
# A heuristic that was written for this chip would need new code for each rule. The model needs a line.

# %%
m = scc.mapping_model(workload, lesson.models, chip, "worst")
m.together = pyo.Constraint(range(chip.cores), rule=lambda m, k: m.assign[0, k] == m.assign[1, k])
m.first_row = pyo.Constraint(expr=sum(m.assign[2, k] for k in range(chip.columns)) == 1)
emlopt.solve(m, time_limit=1.5)
cores = scc.cores_of(m, chip.jobs)
print(f"Jobs 0, 1 and 2 are on the cores {cores[:3]}. The worst core has {lesson.simulated(cores).min():.3f}.")

# %% [markdown]
# ## 3. Trees
#
# Efficiency is a smooth function, which a tree's steps fit less well. The optimiser also goes for the edge of each
# step, where the prediction is most flattering (lesson 4), so the promise is further from the truth.

# %%
trees = scc.train_models(lesson.runs, "tree")
m = scc.mapping_model(workload, trees, chip, "worst")
promised = emlopt.solve(m, time_limit=1.5).objective
by_trees = lesson.simulated(scc.cores_of(m, chip.jobs)).min()
print(f"Trees:    error {trees.error:.4f}, promised {promised:.3f}, simulated {by_trees:.3f}")
promised, by_networks = lesson.result.objective, lesson.first.min()
print(f"Networks: error {lesson.models.error:.4f}, promised {promised:.3f}, simulated {by_networks:.3f}")
