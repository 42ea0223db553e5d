# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 4. Trees and pipelines on a table

# %%
import pyomo.environ as pyo
from lessons import run_lesson
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import emlopt

lesson = run_lesson("04_trees_and_tables")
COSTS = lesson.PROMOTION_COST

# %% [markdown]
# ## 1. Business rules
#
# They are ordinary constraints. The pipeline is not trained again, and the objective can only fall.

# %%
m = lesson.chain_model(lesson.pipeline)
m.one_team = pyo.Constraint(expr=sum(m.promote[:, "tasting"]) <= 1)
m.same_price = pyo.Constraint([0, 2, 4], rule=lambda m, k: m.price[k] == m.price[k + 1])
with_rules = emlopt.solve(m).objective
plan_with_rules = lesson.plan_of(m)
print(plan_with_rules.round(2), f"The rules cost {lesson.result.objective - with_rules:.1f}.", sep="\n")

# %% [markdown]
# ## 2. A ladder of prices
#
# The ladder's prices fall anywhere on their steps, so its promise is lower and more honest. Part of the difference is
# the cliff's, and part is the coarser choice.

# %%
m, ladder = pyo.ConcreteModel(), [2.0, 2.5, 3.0, 3.5, 4.0, 4.5]
m.ask, m.promote = pyo.Var(ladder, domain=pyo.Binary), pyo.Var(list(COSTS), domain=pyo.Binary)
inputs = {"place": "beach", "temperature": 28, "price": dict(m.ask.items()), "promotion": m.promote}
m.sold = emlopt.Predictor(lesson.pipeline, inputs)
m.price = pyo.Expression(expr=sum(price * m.ask[price] for price in ladder))
spent = sum(cost * m.promote[kind] for kind, cost in COSTS.items())
m.profit = pyo.Objective(expr=(m.price - 0.8) * m.sold.output - spent, sense=pyo.maximize)
on_ladder = emlopt.solve(m).objective
print(f"{pyo.value(m.price):.2f} promises {on_ladder:.1f}, and the free price {pyo.value(lesson.one.profit):.1f}.")

# %% [markdown]
# ## 3. Another model
#
# Nothing changes in the Pyomo model. Each plan looks best to the model that chose it, because it has found that model's
# bumps. The other model's score is the fairer estimate, and lesson 5 builds on that idea.

# %%
columns = make_column_transformer((OneHotEncoder(), ["place", "promotion"]), remainder=StandardScaler())
network = MLPRegressor(hidden_layer_sizes=(16,), learning_rate_init=0.02, random_state=0)
smooth = make_pipeline(columns, TransformedTargetRegressor(network, transformer=StandardScaler()))
smooth.fit(lesson.table[:2400], lesson.sold[:2400])
m = lesson.chain_model(smooth)
promised = emlopt.solve(m).objective

scores = {}
for chooser, plan in (("trees", lesson.plan), ("network", lesson.plan_of(m))):
    for judge, model in (("trees", lesson.pipeline), ("network", smooth)):
        sold = model.predict(plan)
        scores[chooser, judge] = (plan.price - 0.8) @ sold - plan.promotion.map(COSTS).sum()
        print(f"The plan of the {chooser}, by the {judge}: {scores[chooser, judge]:.0f} from {sold.sum():.0f} sold")
