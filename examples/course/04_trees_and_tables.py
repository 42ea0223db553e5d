# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 4. Trees and pipelines on a table
#
# Most business data is a table with numbers and labels, and the model of choice for it is a pipeline that ends in
# boosted trees. Some of its columns are *context*, which we cannot change, and some are *decisions*. One of our
# decisions is a category.
#
# This lesson needs pandas.

# %%
import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import emlopt
from emlopt import plots

# %% [markdown]
# ## The table
#
# A chain of kiosks sells ice cream. Each generated row is one kiosk on one day. A flyer does most in town, and a
# tasting does most at the beach.

# %%
PROMOTION_COST = {"none": 0, "flyer": 40, "tasting": 90}
LIFT = {"beach": (1, 1.05, 1.5), "park": (1, 1.2, 1.3), "town": (1, 1.35, 1.25)}

random, days = np.random.default_rng(0), 3000
table = pd.DataFrame(
    {
        "place": random.choice(list(LIFT), days),
        "temperature": random.uniform(12, 34, days).round(),
        "price": random.uniform(1.5, 5, days).round(2),
        "promotion": random.choice(list(PROMOTION_COST), days),
    }
)
lift = [LIFT[place][list(PROMOTION_COST).index(kind)] for place, kind in zip(table.place, table.promotion, strict=True)]
sold = random.poisson(14 * table.temperature * lift / (1 + np.exp(1.4 * (table.price - 3))))
print(table.assign(sold=sold).head())

# %%
labels = make_column_transformer((OneHotEncoder(), ["place", "promotion"]), remainder="passthrough")
pipeline = make_pipeline(labels, GradientBoostingRegressor(n_estimators=80, max_depth=4, random_state=0))
pipeline.fit(table[:2400], sold[:2400])
print(f"R² on the held-out days: {pipeline.score(table[2400:], sold[2400:]):.3f}")

# %% [markdown]
# ## One kiosk
#
# The whole pipeline goes into the model, and the inputs go by column name. Context is a constant: a number or a label.
# A category that is a decision is a dict of binaries, and emlopt adds the constraint that exactly one is 1.
#
# A tree is encoded by a binary for each split, "is the price at most $t$?", and a share for each leaf. The splits on
# the place and the temperature are settled by the constants, so most of each tree is never written.

# %%
one = pyo.ConcreteModel()
one.price = pyo.Var(bounds=(1.5, 5))
one.promote = pyo.Var(list(PROMOTION_COST), domain=pyo.Binary)
promotion = {kind: one.promote[kind] for kind in PROMOTION_COST}
one.sold = emlopt.Predictor(pipeline, {"place": "beach", "temperature": 28, "price": one.price, "promotion": promotion})
spent = sum(cost * one.promote[kind] for kind, cost in PROMOTION_COST.items())
one.profit = pyo.Objective(expr=(one.price - 0.8) * one.sold.output - spent, sense=pyo.maximize)

print(emlopt.solve(one))
plots.plot_slice(one.sold).save("04_slices.png")

# %% [markdown]
# ## The optimum sits on a cliff
#
# A sum of trees is a staircase. On each step a higher price sells the same, so the best price is always at the very
# edge of a step. A solver's tolerance is enough to land on the wrong side, and then the model's "optimal" prediction is
# not the pipeline's. emlopt moves the solution onto the right side in the pipeline's own arithmetic, and checks it.

# %%
chosen = next(kind for kind in PROMOTION_COST if one.promote[kind].value)
nearby = pd.DataFrame({"price": one.price.value + np.array([0, 1e-6])})
nearby = nearby.assign(place="beach", temperature=28, promotion=chosen)[table.columns]
at_optimum, just_past = pipeline.predict(nearby)
print(f"The solution says {one.sold.output.value:.2f} at a price of {one.price.value:.8f}.")
print(f"The pipeline says {at_optimum:.2f} there, and {just_past:.2f} at a price that is 0.000001 higher.")

# %% [markdown]
# Real customers do not react to a millionth. The cliff is an artefact of the trees, and part of the promised profit
# with it.
#
# ## Many kiosks, tied together
#
# A list of rows declares the model once for each kiosk. A budget for promotions and a limit on the stock tie them, so
# that no kiosk can be optimised alone.

# %%
kiosks = pd.DataFrame({"place": ["beach", "beach", "park", "park", "town", "town"]})
kiosks["temperature"] = [31, 24, 27, 18, 29, 21]


def chain_model(model):
    m = pyo.ConcreteModel()
    m.kiosks = pyo.Set(initialize=list(kiosks.index))
    m.price = pyo.Var(m.kiosks, bounds=(1.5, 5))
    m.promote = pyo.Var(m.kiosks, list(PROMOTION_COST), domain=pyo.Binary)
    rows = [{**kiosks.loc[k], "price": m.price[k], "promotion": m.promote[k, :]} for k in m.kiosks]
    m.sold = emlopt.Predictor(model, rows)
    m.spent = pyo.Expression(expr=sum(PROMOTION_COST[kind] * m.promote[k, kind] for k, kind in m.promote))
    m.budget = pyo.Constraint(expr=m.spent <= 200)
    m.stock = pyo.Constraint(expr=sum(m.sold.output[k] for k in m.kiosks) <= 1000)
    margins = sum((m.price[k] - 0.8) * m.sold.output[k] for k in m.kiosks)
    m.profit = pyo.Objective(expr=margins - m.spent, sense=pyo.maximize)
    return m


def plan_of(m):
    promotions = [kind for k, kind in m.promote if m.promote[k, kind].value]
    return kiosks.assign(price=[m.price[k].value for k in m.kiosks], promotion=promotions)


m = chain_model(pipeline)
result = emlopt.solve(m)
plan = plan_of(m)
print(result, plan.assign(sold=pipeline.predict(plan)).round(2), sep="\n\n")
plots.plot_slice(m.sold, row=4).save("04_town.png")

# %% [markdown]
# ## Exercises
#
# 1. There is only one team for tastings, and kiosks in the same kind of place must ask the same price. Add both rules.
#    What do they cost?
# 2. In the model `one`, allow only the prices 2.00, 2.50, ..., 4.50. (A dict `{price: binary}` works for numbers too.)
#    How much lower is the promised profit, and why?
# 3. Put a small neural network at the end of the pipeline. What has to change in the Pyomo model? Score each plan with
#    the *other* model.
