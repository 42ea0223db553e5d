# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Solutions to 5. When the optimiser exploits the model

# %%
import numpy as np
from lessons import run_lesson

import emlopt

lesson = run_lesson("05_trust")


def report(name, outcome):
    decision, promised, real = outcome
    print(f"{name:<10} at {np.round(decision, 2)}: promised {promised:.1f}, real {real:.1f}")
    return promised


# %% [markdown]
# ## 1. Nested regions
#
# The clusters' hulls lie in the hull, which lies in the box. A smaller feasible set can only lower the maximum, so the
# promises fall in that order. The real profits need not. The box helps least: it keeps the empty corners.

# %%
regions = ("box", "hull", "clusters")
by_region = [report(name, lesson.decide(lesson.net, within=name, data=lesson.seen)) for name in regions]

# %% [markdown]
# ## 2. Optimists and pessimists
#
# The pessimist is for a decision that you must live with. The optimist is for choosing an *experiment*: it goes where
# some member still hopes for a lot, which is where a trial teaches most.

# %%
members = lesson.members_for(lesson.seen, lesson.sales, lesson.worst)
by_mood = [report(how, lesson.decide(emlopt.Ensemble(members, how))) for how in ("max", "mean", "min")]

# %% [markdown]
# ## 3. Random search
#
# Rarely, although two dimensions are its best case. Its chance of a hit falls exponentially with the number of inputs.

# %%
lowest, highest = np.transpose([lesson.PRICE, lesson.ADVERTISING])
price, advertising = np.random.default_rng(0).uniform(lowest, highest, (1000, 14, 2)).T
best_drawn = lesson.profit(price, advertising, lesson.true_sales(price, advertising)).max(axis=0)
wins = (best_drawn > lesson.found.best.objective).mean()
print(f"Random search reaches {best_drawn.mean():.1f} on average, and wins {wins:.1%} of the repeats.")
