# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 9. Decisions over time

# %%
import numpy as np
from lessons import run_lesson

from emlopt.models import hotel, seasonal

lesson = run_lesson("09_over_time")

# %% [markdown]
# ## 1. Rooms to spare
#
# Almost nothing. If a room will be free anyway, selling it costs no later sale. The opportunity cost is then zero, and
# the dynamic price *is* the equilibrium price. Revenue management pays only under scarcity.

# %%
seasons = hotel.draw_seasons(lesson.inn.market, 100, np.random.default_rng(5))
gains = {}
for rooms in (10, 60):
    inn = hotel.Hotel(rooms, lesson.inn.market)
    gains[rooms] = inn.dynamic().revenue(seasons).mean() / inn.equilibrium().revenue(seasons).mean() - 1
    print(f"With {rooms} rooms, the gain is {gains[rooms]:.1%}.")

# %% [markdown]
# ## 2. Hindsight
#
# The exact policy is the best of those that cannot see the future. What is left is the cost of uncertainty, and no
# better algorithm can win it back. A bound from hindsight is valid, but it is not a target.

# %%
exact = lesson.freight.trainer.policy("exact")
with_hindsight = exact.hindsight(lesson.freight.episodes)
print(f"With hindsight {with_hindsight.mean():.1f}, and without {lesson.freight.outcomes['exact'].profits.mean():.1f}.")

# %% [markdown]
# ## 3. The value of information
#
# With one guess the belief never moves, and the POMDP is an ordinary dynamic programme. The mean of its values over all
# guesses is `known_demand`. The policy that has to learn comes within a few per cent of that.

# %%
prices, values = lesson.season.demand.prices, {}
for name, a, b in (("weak", 1.0, -0.25), ("strong", 3.5, -0.15)):
    solved = seasonal.solve_season(seasonal.season_of(5, 12, demand=seasonal.Demand(prices, [a], [b], [1.0])))
    values[name] = solved.solution.lower_bound
    print(f"A {name} demand: first price {solved.seller().price:g}, value {values[name]:.1f}")

learning = lesson.selling.solved
information = learning.known_demand - learning.solution.lower_bound
print(f"Knowing the demand is worth at most {information:.2f}, of {learning.known_demand:.1f}.")
