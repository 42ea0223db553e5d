# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 1. Oranges

# %%
import pyomo.environ as pyo
from lessons import run_lesson

import emlopt

lesson = run_lesson("01_oranges")

# %% [markdown]
# ## 1. Margin
#
# Each orange that is no longer sold now saves its cost, so a rise in price hurts less. The price goes up.

# %%
m = lesson.m.clone()
m.revenue.deactivate()
m.margin = pyo.Objective(expr=(m.price - 0.6) * m.sales, sense=pyo.maximize)
margin = emlopt.solve(m).objective
price_for_margin = m.price.value
print(f"The price moves from {lesson.best_price:.2f} to {price_for_margin:.2f}, for a margin of {margin:.1f}.")

# %% [markdown]
# ## 2. Supply
#
# The constraint is on the network's *output*. The solver finds the price at which demand just falls to the supply,
# which amounts to inverting the network.

# %%
m = lesson.m.clone()
m.supply = pyo.Constraint(expr=m.sales <= 500)
emlopt.solve(m)
price_for_supply = m.price.value
print(f"At {price_for_supply:.2f}, the shop sells {m.sales.value:.0f}.")

# %% [markdown]
# ## 3. Far from the data
#
# A ReLU network ends in a straight line, so far from the data it predicts negative sales, or ever more of them. Which
# of the two is an accident of the training. The solver is right about the network in both cases, and the network is
# right about nothing out there. Keep the bounds within the data; lesson 5 has better tools.

# %%
m = lesson.m.clone()
m.price.setub(20)
m.sales.setlb(0)
m.revenue.set_value(m.price)
highest_price = emlopt.solve(m).objective
print(f"At 20 the network predicts {lesson.net.predict([[20]])[0]:.0f} oranges.")
print(f"The highest price with sales of at least 0 is {highest_price:.2f}.")
