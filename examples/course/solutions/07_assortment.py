# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 7. Assortment

# %%
import numpy as np
from lessons import run_lesson

from emlopt.models import assortment

lesson = run_lesson("07_assortment")
retailer = lesson.retailer

# %% [markdown]
# ## 1. The winner's curse
#
# No. The offer meets the threshold exactly by the estimates, and misses it in truth, every time. The estimates are
# unbiased over all items, but not over those that were chosen *because of* their estimates.

# %%
random, true_means = np.random.default_rng(0), []
for _ in range(10):
    estimates = random.normal(retailer.satisfaction, 0.05)
    chosen = assortment.Knapsack(retailer.revenue, estimates, 0.9).rounded().chosen
    true_means.append(retailer.satisfaction[chosen].mean())
print(f"In ten tries, the true satisfaction is from {min(true_means):.4f} to {max(true_means):.4f}.")

# %% [markdown]
# ## 2. A network that is large enough
#
# The advantage shrinks, or vanishes. Joint training decides where a limited model should be wrong. A model that can
# learn the truth has no such choice to make, since the truth gives the best decision too.

# %%
_, regrets = lesson.contest(layers=(32,))

# %% [markdown]
# ## 3. The price of satisfaction
#
# The step adds 0.001 to the weight of each offered item, and a unit of weight costs $\lambda$.

# %%
predicted_loss = lesson.worth * 0.001 * lesson.best.chosen.sum()
loss = lesson.best.revenue - assortment.Knapsack(retailer.revenue, retailer.satisfaction, 0.901).solve().revenue
print(f"The dual value predicts a loss of {predicted_loss:.1f}, and the solve finds {loss:.1f}.")
