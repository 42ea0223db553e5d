# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 6. Classifiers

# %%
import pyomo.environ as pyo
from lessons import run_lesson

import emlopt

lesson = run_lesson("06_classifiers")
FEATURES = lesson.FEATURES

# %% [markdown]
# ## 1. A margin of safety
#
# The outputs follow `classes_`, so "approved" is output 0. The sigmoid costs no approximation here: a probability of at
# least 0.9 is the same as log-odds of at least $\log 9$.

# %%
m = lesson.counterfactual_model()
m.sure = pyo.Constraint(expr=m.verdict.output[0] >= 0.9)
safer_effort = emlopt.solve(m).objective
safer = [m.x[f].value for f in FEATURES]
print(f"Change the {lesson.advice(m)}: an effort of {safer_effort:.1f}, against {lesson.effort:.1f}.")

# %% [markdown]
# ## 2. One change
#
# A feature's range is a natural big M for its change.

# %%
m = lesson.counterfactual_model()
m.verdict.require_class("approved")
m.x["loan"].fix(lesson.applicant["loan"])
m.changed = pyo.Var(list(FEATURES), domain=pyo.Binary)
m.only_if = pyo.Constraint(
    list(FEATURES), rule=lambda m, f: m.up[f] + m.down[f] <= (FEATURES[f][1] - FEATURES[f][0]) * m.changed[f]
)
m.short = pyo.Constraint(expr=sum(m.changed.values()) <= 1)
emlopt.solve(m)
single = [m.x[f].value for f in FEATURES]
print(f"Change the {lesson.advice(m)}.")

# %% [markdown]
# ## 3. The robust radius
#
# Solve once for each other digit. Only a smaller radius than the best so far is of interest, so each solve gets that as
# its limit. The box is then small, and most solves end at once as `infeasible`.

# %%
radius, nearest = lesson.attack.bound, 8
for digit in (0, 1, 2, 4, 5, 6, 7, 9):
    result = emlopt.solve(lesson.attack_model(digit, most=radius))
    if result.status == "optimal":
        radius, nearest = result.bound, digit
print(f"Within {radius:.4f}, no other digit leads. Just past that, a {nearest} does.")
