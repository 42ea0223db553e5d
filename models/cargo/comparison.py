"""`compare_policies`: policies on the same episodes, under the true cost of routing."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

import emlopt
from emlopt.models.cargo.exact import ExactPolicy
from emlopt.models.cargo.instance import NO_REQUEST, Instance, generate_instance
from emlopt.models.cargo.process import Policy, play
from emlopt.models.cargo.routing import Tour, route_all
from emlopt.models.cargo.trainer import POLICIES, Trainer
from emlopt.models.earnings import Earnings
from emlopt.models.report import Report
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.options import require_choice, require_count, require_seed
from emlopt.solvers.progress import show_count

if TYPE_CHECKING:
    from emlopt.plots import Picture

MOST_EPISODES = 100_000


@dataclass(frozen=True, eq=False)
class Outcome:
    """For each episode: whether each period's request was accepted, the routes, and the profit."""

    accepted: Bools
    tours: list[Tour]
    profits: Floats


def evaluate(policy: Policy, episodes: Ints) -> Outcome:
    """Play the episodes, and route what was accepted."""
    played = play(policy, episodes)
    tours = route_all(policy.instance, played.states)
    costs = np.array([tour.cost for tour in tours])
    return Outcome(played.accepted, tours, played.states @ policy.instance.revenue - costs)


@dataclass(frozen=True, eq=False)
class Comparison(Report):
    """The first policy is the baseline.

    Attributes:
        trainer: It holds the instance and the trained policies.
        episodes: The location of each period's request.
        outcomes: By policy.
        skipped: The policies that the instance does not allow, and why.
    """

    trainer: Trainer
    episodes: Ints
    outcomes: dict[str, Outcome]
    skipped: dict[str, str]

    @property
    def earnings(self) -> Earnings:
        """The profits, and each policy's gain over the first."""
        return Earnings("profit", {name: own.profits for name, own in self.outcomes.items()}, next(iter(self.outcomes)))

    def __str__(self) -> str:
        instance, requests = self.trainer.instance, max((self.episodes != NO_REQUEST).sum(), 1)
        accepted = {name: f"accepts {own.accepted.sum() / requests:.0%}" for name, own in self.outcomes.items()}
        parts = [
            f"{instance.locations} {'generated ' * instance.generated}locations, {instance.periods} periods, "
            f"{len(self.episodes)} episodes",
            self.earnings.table(accepted),
        ]
        if isinstance(policy := self.trainer.policy(self.earnings.baseline), ExactPolicy):
            parts.append(f"The exact programme expects {policy.value:.4f}.")
        if "cost" in vars(self.trainer):
            error, naive = self.trainer.cost.error, self.trainer.cost.naive_error
            parts.append(
                f"The learned distance is off by {error:.2f} on held-out states, and their mean by {naive:.2f}."
            )
        return "\n\n".join(parts + [f"{name} was left out. {cause}" for name, cause in self.skipped.items()])

    def to_dict(self) -> dict[str, Any]:
        name, first = next(iter(self.outcomes.items()))
        data = {"policy": name, "mean_profit": first.profits.mean(), **self.earnings.to_dict(), "skipped": self.skipped}
        if isinstance(policy := self.trainer.policy(name), ExactPolicy):
            data["expected_profit"] = policy.value
        played = zip(first.accepted.tolist(), first.tours, first.profits.tolist(), strict=True)
        return data | {"episodes": [{"accepted": own, "routes": tour.routes, "profit": p} for own, tour, p in played]}

    def plot(self) -> "Picture":
        """The profits, and the routes of the first policy in the first episode."""
        from emlopt.models.cargo.plot import plot_comparison

        return plot_comparison(self)


def compare_policies(
    instance: Instance | None = None,
    policies: str | Sequence[str] = "default",
    *,
    episodes: int | Ints = 200,
    seed: int = 0,
    solver: str = "highs",
    time_limit: float = 2.0,
) -> Comparison:
    """Train policies on episodes of their own, and play them on the same others.

    Args:
        instance: By default a generated one.
        policies: One or more names from `POLICIES`. Any but the first is left out if the instance does not allow it.
        episodes: How many to draw, or those from `read_episodes`.
        seed: Fixes the generated instance, the training and the drawn episodes.
        solver: As for `emlopt.solve`.
        time_limit: Seconds for each plan of booking limits.
    """
    require_seed(seed)
    names = [policies] if isinstance(policies, str) else list(dict.fromkeys(policies)) or ["default"]
    for name in names:
        require_choice("policy", name, POLICIES)
    instance = instance or generate_instance(seed=seed)
    if isinstance(episodes, Integral | int | float):
        require_count("The number of episodes", episodes, 1, MOST_EPISODES)
        # A stream that neither training nor a policy draws from.
        episodes = instance.draw(int(episodes), np.random.default_rng([seed, 9]))
    given = np.asarray(episodes)
    if (
        not (given.size and given.dtype.kind == "i" and given.shape[1:] == (instance.periods,))
        or not np.isin(given, np.arange(NO_REQUEST, instance.locations)).all()
    ):
        raise emlopt.InputError(
            "The episodes do not fit the instance. Give their number, or what `read_episodes` returns."
        )
    trainer, outcomes, skipped = Trainer(instance, seed, solver, time_limit), {}, {}
    for done, name in enumerate(names, 1):
        try:
            outcomes[name] = evaluate(trainer.policy(name), given)
        except emlopt.EmloptError as error:
            if not outcomes:
                raise
            skipped[name] = str(error)
        show_count(done, len(names))
    return Comparison(trainer, given, outcomes, skipped)
