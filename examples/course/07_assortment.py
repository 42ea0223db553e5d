# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 7. Assortment: separate against joint estimation
#
# So far we have first trained a model for accuracy, and then optimised over it. But we do not care about accuracy. We
# care about the decision. This lesson trains a model *through* the optimiser, and asks when that pays.
#
# It needs emlopt's extra `torch`.

# %%
import numpy as np
import torch

from emlopt import plots
from emlopt.models import assortment

# %% [markdown]
# ## The decision
#
# A retailer chooses the items to offer. It wants the most revenue $r$, with a mean satisfaction $s$ of at least 0.9:
#
# $$\max \sum_i r_i x_i \quad \text{subject to} \quad \sum_i (0.9 - s_i)\, x_i \le 0, \quad x_i \in \{0, 1\}.$$
#
# That is a knapsack in which pleasing items have a negative weight: they make room for others. Our retailer is
# generated, so we know the true $r$ and $s$ of its new items, and can solve for the best offer.

# %%
retailer = assortment.generate_retailer(seed=0)
truth = assortment.Knapsack(retailer.revenue, retailer.satisfaction, 0.9)
best, relaxation = truth.solve(), truth.relax()
worth = relaxation.prices[0]
print(f"The best offer has {best.chosen.sum()} items and earns {best.revenue:.0f}.")
print(f"The LP's bound is {relaxation.bound:.0f}, and its dual value {worth:.1f}.")

figure, (axes,) = plots.new_figure(title="The best offer")
for shown, colour, label in ((best.chosen, plots.BLUE, "offered"), (~best.chosen, plots.GREY, "left out")):
    axes.plot(retailer.satisfaction[shown], retailer.revenue[shown], ".", color=colour, markersize=3, label=label)
satisfaction = np.linspace(retailer.satisfaction.min(), 0.897, 200)
axes.plot(satisfaction, worth * (0.9 - satisfaction), color=plots.ORANGE, label="the margin")
axes.set(xlabel="satisfaction", ylabel="revenue", yscale="log")
axes.legend()
figure.save("07_margin.png")

# %% [markdown]
# The LP's dual value $\lambda$ is the price of satisfaction, and an item is offered if $r_i > \lambda\,(0.9 - s_i)$.
# **Only errors near that margin change the decision.** A blockbuster is offered whether we predict 50 or 500 for it.
# Yet that is the kind of error on which ordinary training spends a small network.
#
# ## A gradient through the optimiser
#
# To train on the decision, we need its derivative by the predictions. But the decision is a step function: flat almost
# everywhere. An entropy term in the LP smooths the step into a sigmoid. `KnapsackLayer` goes forward through the exact
# LP, and backward through the smoothed one. Here the value of one item of five is varied.

# %%
values = torch.tensor([0.0, 2.0, 3.0, 4.0, 1.0]).repeat(200, 1)
values[:, 0] = torch.linspace(0, 6, 200)
weights = torch.ones(1, 5)

figure, (axes,) = plots.new_figure(title="Room for two items")
for smoothing, colour in ((0.0, "black"), (0.2, plots.BLUE), (0.8, plots.ORANGE)):
    shares = assortment.KnapsackLayer(smoothing, exact=False)(values, weights, capacity=2.0)
    axes.plot(values[:, 0], shares[:, 0], color=colour, label=f"smoothing {smoothing:g}")
axes.set(xlabel="value of the first item", ylabel="its share in the solution")
axes.legend()
figure.save("07_smoothing.png")

# %% [markdown]
# ## Separate against joint
#
# Both methods get the same history and the same tiny networks, of 4 neurons. *Separate* fits revenue and satisfaction
# by their prediction error. *Joint* goes on from there, with the realised revenue of the offer as its loss. *Regret* is
# the share of the best offer's revenue that is lost.


# %%
def contest(layers):
    learned = assortment.learn(
        retailer.history, retailer.features, 0.9, ["separate", "joint"], assortment.Training(layers)
    )
    print(f"{'':<10}{'regret':>8}{'true satisfaction':>19}{'error of the revenue':>22}")
    regrets = {}
    for name, items in learned.items():
        chosen = items.offer(0.9).chosen
        regrets[name], error = retailer.regret(chosen, 0.9), np.abs(items.revenue - retailer.revenue).mean()
        print(f"{name:<10}{regrets[name]:>8.2%}{retailer.satisfaction[chosen].mean():>19.4f}{error:>22.2f}")
    return learned, regrets


learned, regrets = contest(layers=(4,))

# %% [markdown]
# Compare the first column with the last. The better decision does not come from predicting better on average. It comes
# from being right about the items that matter. In the picture, a mistake is costly if it is far from the margin.

# %%
figure, panels = plots.new_figure(2)
for axes, (name, items) in zip(panels, learned.items(), strict=True):
    wrong = items.offer(0.9).chosen != best.chosen
    axes.plot(retailer.satisfaction, retailer.revenue, ".", color="0.85", markersize=3)
    axes.plot(retailer.satisfaction[wrong], retailer.revenue[wrong], ".", color=plots.BLUE, label="decided wrongly")
    axes.plot(satisfaction, worth * (0.9 - satisfaction), color=plots.ORANGE, label="the margin")
    axes.set(
        title=f"{name}: regret {regrets[name]:.1%}", xlabel="true satisfaction", ylabel="true revenue", yscale="log"
    )
panels[0].legend()
figure.save("07_mistakes.png")

# %% [markdown]
# Both offers keep the true threshold, and that is no accident. An optimiser favours items whose satisfaction is
# overestimated, as in lesson 5. So `offer` measures the errors on held-out items, and moves its working threshold.
#
# One retailer is one sample. The manual's page on assortment has the figures for twenty.
#
# ## Exercises
#
# 1. Skip the safeguard. Add noise with mean 0 and deviation 0.05 to the true satisfactions, and solve a `Knapsack` on
#    those. The estimates are unbiased. Does the offer meet the threshold in truth?
# 2. Give both methods 32 neurons. What happens to the advantage of joint training, and why?
# 3. With the true numbers, raise the threshold to 0.901. Predict the loss of revenue from $\lambda$, and then solve.
