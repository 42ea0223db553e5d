# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 9. Decisions over time
#
# Until now we decided once. In the three problems of this lesson, customers come one by one, and each answer uses up
# something that a later customer might have paid more for. The solution is a *policy*, and all three policies rest on
# one idea:
#
# $$\text{gain of a sale} = \text{its revenue} - \underbrace{\big(V(\text{state before}) - V(\text{state after})\big)}_
# {\text{opportunity cost}}$$
#
# where $V$ is what the rest of the season is worth. They differ in which part nobody can write down.
#
# | | Decision | State | What is learned | From |
# | --- | --- | --- | --- | --- |
# | Hotel | A price | Free rooms on each night | The policy's parameters | A simulator |
# | Cargo | Accept or reject | Units accepted at each location | The final cost of routing | A routing solver |
# | Season | A price | Stock, time, and a belief | The demand itself | Each sale, as it happens |
#
# All data is generated. The cargo part needs emlopt's extra `cargo`.

# %%
import numpy as np

from emlopt import plots
from emlopt.models import cargo, hotel, seasonal

# %% [markdown]
# ## Hotel: tune a policy on a simulator
#
# A stay takes rooms on several nights, so the true state is far too large for dynamic programming. `dynamic` solves
# each night as if it were alone. `learned` corrects that value by six parameters, which a black-box optimiser tunes on
# simulated seasons. `grid` is the best constant price. `median` is the price that half of the guests accept,
# `equilibrium` the best one if rooms never ran out, and `factored` a tuned product of rules of thumb.
#
# Every policy meets the same guests. So the *gain* of one over another is known much more precisely than either mean.

# %%
inn = hotel.Hotel(rooms=10, market=hotel.Market(requests=hotel.Market().requests / 2))
rooms = hotel.compare_policies(inn, seasons=100, budget=60)
print(rooms.earnings.table())

# %% [markdown]
# ## Cargo: learn the cost at the end
#
# Requests for pick-ups arrive, and what we accept must be routed afterwards. One more unit at a place that we visit
# anyway is almost free, and the first one at a remote place is not. `exact` routes every possible final state.
# `exact-learned` is the same dynamic programme with a random forest in place of the router, and `fcfs` accepts all.

# %%
fleet = cargo.generate_instance(locations=3, seed=1)
freight = cargo.compare_policies(fleet, ["fcfs", "exact", "exact-learned"], episodes=300)
print(freight.earnings.table())

# %% [markdown]
# ## Season: learn while selling
#
# Here not even the demand is known. A customer buys with probability $e^{a + bp} / (1 + e^{a + bp})$, and the state
# includes a *belief* about $a$ and $b$, which Bayes' rule updates after each customer. That makes a partially
# observable Markov decision process, or POMDP. A price now earns money, uses up stock, *and* reveals something.
# `myopic` sees only the first of the three, and `certainty equivalent` the first two.

# %%
season = seasonal.season_of(stock=5, rounds=12)
selling = seasonal.compare_policies(season, episodes=150, seed=2, time_limit=1)
print(selling.earnings.table())
selling.plot().save("09_season.png")

# %% [markdown]
# ## Side by side: the opportunity cost at work
#
# Capacity is worth more when little of it is left, and less when little time is. The hotel's price and the seller's
# follow both. The carrier keeps its room for well-paid requests, and takes the cheap ones only near the end.

# %%
figure, (left, middle, right) = plots.new_figure(3, panel=(4.2, 3.8))

free = np.arange(1, 11)
for days_ahead in (40, 15, 3):
    quotes = [rooms.policies["learned"].quote(60, days_ahead, nights=1, rooms=1, free=own) for own in free]
    left.plot(free, quotes, "o-", label=f"{days_ahead} days ahead")
left.set(title="Hotel", xlabel="free rooms", ylabel="price")
left.legend()

episodes, accepted = freight.episodes, freight.outcomes["exact"].accepted
has_room = accepted.cumsum(axis=1) - accepted < fleet.vehicles * fleet.capacity
for location in np.argsort(-fleet.revenue):
    asked = (episodes == location) & has_room
    shares = (accepted & asked).sum(axis=0) / asked.sum(axis=0).clip(1)
    middle.plot(shares, "o-", label=f"revenue {fleet.revenue[location]:g}")
middle.set(title="Cargo", xlabel="period", ylabel="share accepted while there is room")
middle.legend()

for name, every in (("every customer buys", 1), ("every third buys", 3), ("nobody buys", 99)):
    seller, asked = selling.solved.seller(), []
    while seller.price is not None:
        asked.append(seller.price)
        seller.record(sold=len(asked) % every == 0)
    right.plot(np.arange(len(asked)) + 1, asked, "o-", label=name)
right.set(title="Season", xlabel="round", ylabel="price")
right.legend()
figure.save("09_policies.png")

# %% [markdown]
# ## Side by side: what looking ahead is worth
#
# For each problem, a policy that ignores the future beside one that prices it.

# %%
pairs = {
    "Hotel": (rooms.earnings, "equilibrium", "learned"),
    "Cargo": (freight.earnings, "fcfs", "exact-learned"),
    "Season": (selling.earnings, "myopic", "pomdp"),
}
figure, panels = plots.new_figure(3, panel=(4.2, 2.8))
for axes, (title, (earnings, blind, wise)) in zip(panels, pairs.items(), strict=True):
    low, high = earnings.gain(wise, over=blind)
    print(f"{title:<7}{blind} earns {earnings.samples[blind].mean():,.1f}, and {wise} {low:,.1f} to {high:,.1f} more")
    plots.draw_samples(axes, {name: earnings.samples[name] for name in (blind, wise)}, earnings.what)
    axes.set_title(title)
    axes.locator_params("x", nbins=4)
figure.save("09_gains.png")

# %% [markdown]
# ## Exercises
#
# 1. Give the hotel 60 rooms in the same market. How much does `dynamic` now gain over `equilibrium`, the best price
#    when rooms never run out? Explain it by the opportunity cost.
# 2. How much would the carrier earn if it knew all requests beforehand? Why can no policy reach that?
#    (`freight.trainer.policy("exact")` has a method `hindsight(episodes)`.)
# 3. Tell the seller the truth: give `season_of` a `demand=seasonal.Demand(prices, [a], [b], [1.0])`, and call
#    `solve_season`, for a weak and for a strong demand. Compare the first prices and the values. What is the
#    information worth on average? (See `selling.solved.known_demand`.)
