# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 10. When prices followed demand

# %%
import numpy as np
from lessons import run_lesson

lesson = run_lesson("10_confounded_prices")

# %% [markdown]
# ## 1. A little following is enough
#
# The weeks move the units far more than the manager's whim does. So the slope has already turned when prices follow
# the weeks by a tenth.

# %%
slopes = {}
for follows in (0, 0.02, 0.05, 0.1, 0.6):
    price, units, _ = lesson.history(follows)
    slopes[follows] = np.polyfit(np.log(price).ravel(), np.log(units).ravel(), 1)[0]
    print(f"follows {follows:<5} slope {slopes[follows]:+.2f}")

# %% [markdown]
# ## 2. A perfect manager teaches nothing
#
# Only the part of the price that the weeks do not explain is evidence. As it shrinks, the interval widens.

# %%
widths = {}
for spread in (0.1, 0.03, 0.01):
    row = lesson.plan_for(*lesson.history(spread=spread)[:2]).rows[0]
    widths[spread] = row["elasticity_high"] - row["elasticity_low"]
    print(f"spread {spread:<5} elasticity from {row['elasticity_low']:.2f} to {row['elasticity_high']:.2f}")

# %% [markdown]
# ## 3. What no column holds
#
# It fails, since the other products now say nothing about a product's good week. No method can mend that from this
# file. Record what the manager knew, such as the forecast, as a column. Or set some prices at random.

# %%
random = np.random.default_rng(0)
busy = random.uniform(-0.4, 0.4, lesson.price.shape)
price = 10 * np.exp(0.4 * busy + random.normal(0, 0.05, busy.shape))
units = random.poisson(np.exp(busy) * lesson.demand(price))
fooled = np.polyfit(lesson.within_weeks(price).ravel(), lesson.within_weeks(units).ravel(), 1)[0]
print(f"Within a week, the elasticity seems to be {fooled:+.2f}.")
