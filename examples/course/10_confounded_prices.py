# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 10. When prices followed demand
#
# In lesson 1 the seller tried prices at random. Real managers do not: they charge more when they expect a good week. A
# model then learns what *went with* a price, while a decision needs what a price *does*. This lesson shows such
# confounded prices, the wrong plan that they give, and its cure.

# %%
import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt import plots
from emlopt.models.pricing import plan_prices

# %% [markdown]
# ## A manager who knows the good weeks
#
# The shop is generated, so we know the truth. Each of eight products sells `200 (2 - price / 10)` units in an ordinary
# week, which earns most at a price of 10. The manager sees how `busy` a week will be, and sets all prices by that, give
# or take a little. The sales file has no column for it. The last week was busy, so today's prices are high.

# %%
WEEKS, PRODUCTS = 120, 8


def demand(price):
    return 200 * (2 - price / 10)


def revenue(price):
    return np.mean(price * demand(price))


def history(follows=0.6, spread=0.06):
    """Prices and units, with a line for each week and a column for each product, and how busy the weeks were."""
    random = np.random.default_rng(0)
    busy = np.append(random.uniform(-0.4, 0.4, WEEKS - 1), 0.3)[:, None]
    price = (10 * np.exp(follows * busy + random.normal(0, spread, (WEEKS, PRODUCTS)))).round(2)
    return price, random.poisson(np.exp(busy) * demand(price)), busy


price, units, busy = history()
correlation = np.corrcoef(price.ravel(), units.ravel())[0, 1]
print(f"The correlation of price and units is {correlation:+.2f}.")

# %% [markdown]
# ## The wrong plan
#
# We do as in lesson 1. The network fits well, and would pass any test on held-out weeks, because those have the same
# manager. The solver proves the optimum of what it was given.

# %%
net = emlopt.fit_network(price.ravel(), units.ravel(), (10, 10))
m = pyo.ConcreteModel()
m.price, m.units = pyo.Var(bounds=(price.min(), price.max())), pyo.Var()
m.learned = emlopt.Predictor(net, m.price, m.units)
m.revenue = pyo.Objective(expr=m.price * m.units, sense=pyo.maximize)
result, today = emlopt.solve(m), price[-1]
promised = result.objective / np.mean(today * net.predict(today[:, None])) - 1
delivered = revenue(m.price.value) / revenue(today) - 1
print(f"A price of {m.price.value:.2f} is {result.status}. It promises {promised:+.0%}, and delivers {delivered:+.0%}.")

grid = np.linspace(price.min(), price.max(), 200)
figure, (axes,) = plots.new_figure(title="What went with a price, and what a price does")
dots = axes.scatter(price, units, 6, np.broadcast_to(busy, price.shape), cmap="coolwarm")
for week, label in ((-0.3, "true demand in three kinds of week"), (0, None), (0.3, None)):
    axes.plot(grid, np.exp(week) * demand(grid), "--", color="0.2", label=label)
axes.plot(grid, net.predict(grid[:, None]), color=plots.ORANGE, linewidth=3, label="the network")
axes.set(xlabel="price", ylabel="units")
axes.legend()
figure.colorbar(dots, label="how busy the week was")
figure.save("10_confounded.png")

# %% [markdown]
# Within any one kind of week, demand falls with the price. The network runs across the kinds. A trust region is no
# help here, since the plan is within the data, and neither are more rows.
#
# ## The cure: compare like with like
#
# Whatever made a week busy did so for all products. So take each week's mean off the logarithms of both price and
# units. What is left of the price is the manager's whim, which is as good as an experiment. The slope of one residual
# on the other is the elasticity, here -1 at a price of 10. Double machine learning is the same step, with any learner
# in place of the means.


# %%
def within_weeks(values):
    return np.log(values) - np.log(values).mean(axis=1, keepdims=True)


slope = np.polyfit(within_weeks(price).ravel(), within_weeks(units).ravel(), 1)[0]
figure, (axes,) = plots.new_figure(title=f"Within a week, the elasticity is {slope:.2f}")
axes.scatter(within_weeks(price), within_weeks(units), 6, plots.GREY)
axes.axline((0, 0), slope=slope, color=plots.ORANGE, linewidth=3)
axes.set(xlabel="log price, less the week's mean", ylabel="log units, less the week's mean")
figure.save("10_residuals.png")

# %% [markdown]
# `plan_prices` does this, and also takes out trends, seasons and the other columns. It keeps the doubt about each
# estimate, and moves a price only as far as a gain is likely.


# %%
def plan_for(price, units):
    week, product = np.indices(price.shape).reshape(2, -1)
    sales = {"week": week, "product": product, "price": price.ravel(), "units": units.ravel()}
    return plan_prices(sales, "price", "units", by="product")


plan = plan_for(price, units)
planned = np.array([row["price"] for row in plan.rows])
true_gain = revenue(planned) / revenue(today) - 1
print(plan, f"\nThe true gain is {true_gain:+.1%}.")
plan.plot().save("10_plan.png")

# %% [markdown]
# Note the validation: this model forecasts *worse* than the plain mean, and far worse than the network would. The
# network reads the week off the price. That makes a good forecast, and a bad decision.

# %% [markdown]
# ## Exercises
#
# 1. Regress log units on log price, with no controls, as `follows` goes from 0 to 0.6. When does the sign turn?
# 2. Make the manager more exact: lower `spread` from 0.1 to 0.01. What becomes of the interval of the elasticity?
# 3. Let each product have good weeks of its own, which the manager also sees. Does the cure still work? What would?
