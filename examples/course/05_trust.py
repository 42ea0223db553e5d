# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 5. When the optimiser exploits the model
#
# A test score measures the *average* error, on points like the training data. An optimiser does not draw such points.
# It searches for the one where the prediction is highest, and that is often where the error is. This lesson shows the
# damage, and three remedies: stay near the data, ask several models, and go and look.

# %%
import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt import plots

# The many solves below need the compiled searches. A new installation takes about 40 s over this, once.
emlopt.compile_now()

# %% [markdown]
# ## A history with a blind spot
#
# A firm chooses a price and an advertising budget. In the past the two went up together, so its 80 generated days lie
# along a diagonal. Nobody has ever tried a high price with little advertising.

# %%
PRICE, ADVERTISING = (1, 5), (0, 4)


def true_sales(price, advertising):
    return 120 * (1 - 0.6 * np.exp(-advertising)) / (1 + np.exp(1.6 * (price - 2.2 - 0.25 * advertising)))


def profit(price, advertising, sales):
    return price * sales - 12 * advertising


def history(seed):
    random = np.random.default_rng(seed)
    level = random.random(80)
    seen = np.column_stack([1.5 + 2 * level, 0.8 + 2.4 * level]) + random.normal(0, 0.2, (80, 2))
    return seen, true_sales(*seen.T) * random.normal(1, 0.1, 80)


def decision_model():
    m = pyo.ConcreteModel()
    m.price, m.advertising, m.sales = pyo.Var(bounds=PRICE), pyo.Var(bounds=ADVERTISING), pyo.Var()
    m.profit = pyo.Objective(expr=profit(m.price, m.advertising, m.sales), sense=pyo.maximize)
    return m


def decide(model, **trust):
    """The decision, the profit that the model promises for it, and the real one."""
    m = decision_model()
    m.learned = emlopt.Predictor(model, [m.price, m.advertising], m.sales, **trust)
    promised, decision = emlopt.solve(m).objective, (m.price.value, m.advertising.value)
    return decision, promised, profit(*decision, true_sales(*decision))


# %% [markdown]
# ## Two remedies that need no new data
#
# **A trust region.** `within=seen` keeps the inputs in the convex hull of the training data. That is a few linear
# constraints. With `data=` alone, the result only reports that the solution has left the hull. `"box"` is the
# range of each input, and `"clusters"` the union of the hulls of eight clusters of the data.
#
# **An ensemble.** Networks that are trained on resamples of the data agree where there is data, and differ where there
# is none. Maximising the *worst* member keeps the optimiser out of places where only one of them is hopeful.


# %%
def members_for(seen, sales, seed):
    resamples = np.random.default_rng(seed).integers(len(seen), size=(4, len(seen)))
    return [emlopt.fit_network(seen[rows], sales[rows], (10, 10), seed=i) for i, rows in enumerate(resamples)]


def study(seed):
    seen, sales = history(seed)
    net = emlopt.fit_network(seen, sales, (10, 10), seed=seed)
    return net, {
        "one network": decide(net),
        "within the hull": decide(net, within=seen),
        "worst of 4": decide(emlopt.Ensemble(members_for(seen, sales, seed), "min")),
    }


studies = [study(seed) for seed in range(6)]
gaps = {}
print(f"{'means of 6 histories':<22}{'promised':>9}{'real':>7}{'distance':>10}")
for name in studies[0][1]:
    promised, real = np.transpose([outcomes[name][1:] for _, outcomes in studies])
    gaps[name] = np.abs(promised - real).mean()
    print(f"{name:<22}{promised.mean():>9.1f}{real.mean():>7.1f}{gaps[name]:>10.1f}")

# %% [markdown]
# One history proves little, which is why the table has six. The picture shows the one on which the lone network was
# fooled most. Near the data its map is right. Elsewhere it is a guess, and the optimiser went to the best guess.

# %%
worst = int(np.argmax([outcomes["one network"][1] - outcomes["one network"][2] for _, outcomes in studies]))
(net, outcomes), (seen, sales) = studies[worst], history(worst)
price, advertising = np.meshgrid(np.linspace(*PRICE, 201), np.linspace(*ADVERTISING, 201))
predicted = net.predict(np.column_stack([price.ravel(), advertising.ravel()])).reshape(price.shape)
maps = {"What the network believes": predicted, "The truth": true_sales(price, advertising)}
true_best = profit(price, advertising, maps["The truth"]).max()

figure, panels = plots.new_figure(2)
for axes, (title, units) in zip(panels, maps.items(), strict=True):
    levels = np.linspace(0, 220, 12)
    shades = axes.contourf(price, advertising, profit(price, advertising, units), levels, cmap="Blues", extend="both")
    axes.plot(*seen.T, ".", color="0.15", markersize=3, label="history")
    for (name, (decision, _, _)), marker in zip(outcomes.items(), "*os", strict=True):
        axes.plot(*decision, marker, color=plots.ORANGE, markeredgecolor="white", ms=13, clip_on=False, label=name)
    axes.set(title=title, xlabel="price", ylabel="advertising")
figure.colorbar(shades, ax=panels, label="profit")
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
figure.save("05_maps.png")

# %% [markdown]
# Both remedies make the promise more honest. Neither makes the decision better for certain: if the true optimum is
# outside the data, caution cannot find it.
#
# ## The third remedy: go and look
#
# If a simulator or an experiment can score a decision, alternate: train, solve, try the solution, and add the outcome
# to the data. Now the optimiser's knack for finding errors works for us, since each error that it finds is corrected.
# `refine` runs that loop, and its answer is always a decision that was really tried. A trial with no promise is
# one that explores: the first few, and any for which the model had no new decision to propose. Here it starts
# afresh, without the history, and each solve stays in a box around the best trial so far.

# %%
m = decision_model()
found = emlopt.refine(lambda x: true_sales(*x), m, inputs=[m.price, m.advertising], outputs=m.sales, budget=14)
print(f"After 14 trials: {found.best.objective:.1f}. The true optimum is {true_best:.1f}.")

calls = np.arange(len(found.history)) + 1
figure, (axes,) = plots.new_figure(title="Refinement")
axes.plot(calls, [trial.objective for trial in found.history], "o", color=plots.BLUE, label="real")
axes.plot(calls, [trial.promised for trial in found.history], "x", color=plots.ORANGE, label="promised")
axes.axhline(true_best, color=plots.GREY, linestyle="--", label="true optimum")
axes.set(xlabel="trial", ylabel="profit", xticks=calls[1::2])
axes.legend()
figure.save("05_refinement.png")

# %% [markdown]
# ## Exercises
#
# 1. On the history in the picture, compare `within="box"`, `"hull"` and `"clusters"` (each with `data=seen`). Why must
#    the promises come in the order that they do?
# 2. Combine the ensemble by `"max"`, `"mean"` and `"min"`. When would you *want* the optimist?
# 3. Draw 14 decisions at random, and keep the best. Over 1,000 repeats, how often does that beat `refine`?
