"""The policies by name, each trained when it is first asked for."""

from collections.abc import Callable
from functools import cached_property, partial

import emlopt
from emlopt.models.cargo.exact import MOST_ROUTED_STATES, MOST_STATES, ExactPolicy, require_few_states, state_count
from emlopt.models.cargo.fitted import FittedPolicy
from emlopt.models.cargo.instance import Instance
from emlopt.models.cargo.learned_cost import Labels, LearnedCost, label_states
from emlopt.models.cargo.limits import (
    MOST_ROUTED_LOCATIONS,
    MOST_ROUTED_STOPS,
    BookingLimits,
    distance_network,
    learned_model,
)
from emlopt.models.cargo.process import FirstCome, Policy, best_random_policy
from emlopt.models.cargo.routing import require_pyvrp, true_costs
from emlopt.models.cargo.sarsa import Sarsa
from emlopt.models.cargo.tree_search import TreeSearch
from emlopt.solvers.options import require_choice, require_time_limit

# Up to this many states of 10 pick-ups, routing each is no slower than learning the cost.
DEFAULT_IS_EXACT = 6000


class Trainer:
    """Trains each policy when it is first asked for, on episodes of its own. They share one set of labelled states.

    `solver` and `time_limit` are for each plan of booking limits.
    """

    def __init__(
        self, instance: Instance, seed: int = 0, solver: str = "highs", time_limit: float = 2.0, labels: int = 2500
    ) -> None:
        require_pyvrp()
        require_time_limit(time_limit)
        self.instance, self.seed, self._label_count = instance, seed, labels
        self.limits = partial(BookingLimits, instance, solver=solver, time_limit=time_limit)
        self._policies: dict[str, Policy] = {}

    @cached_property
    def labels(self) -> Labels:
        return label_states(self.instance, self._label_count, self.seed)

    @cached_property
    def cost(self) -> LearnedCost:
        return LearnedCost(self.instance, self.labels, self.seed)

    def require(self, name: str) -> None:
        """Refuse at once a policy that is unknown, or too slow for the instance."""
        require_choice("policy", name, POLICIES)
        if name in ("exact", "exact-learned"):
            require_few_states(self.instance, MOST_ROUTED_STATES if name == "exact" else MOST_STATES)
        large = self.instance.locations > MOST_ROUTED_LOCATIONS or self.instance.most_stops > MOST_ROUTED_STOPS
        if name in ("limits", "limits-replanned") and large:
            raise emlopt.InputError(
                f"The routing MILP takes at most {MOST_ROUTED_STOPS} pick-ups on {MOST_ROUTED_LOCATIONS} locations. "
                f"Use 'learned-{name}'."
            )

    def policy(self, name: str = "default") -> Policy:
        """The policy of this name in `POLICIES`."""
        if name not in self._policies:
            self.require(name)
            self._policies[name] = POLICIES[name](self)
        return self._policies[name]


def _default(trainer: Trainer) -> Policy:
    exact = state_count(trainer.instance) * max(trainer.instance.most_stops / 10, 1) ** 2 <= DEFAULT_IS_EXACT
    return trainer.policy("exact") if exact else FittedPolicy(trainer.instance, trainer.labels, trainer.seed)


def _learned_limits(plans: int, trainer: Trainer) -> Policy:
    return trainer.limits(partial(learned_model, network=distance_network(trainer.labels, trainer.seed)), plans)


POLICIES: dict[str, Callable[[Trainer], Policy]] = {
    "default": _default,
    "fcfs": lambda own: FirstCome(own.instance),
    "random": lambda own: best_random_policy(own.instance, own.cost, own.seed),
    "limits": lambda own: own.limits(),
    "limits-replanned": lambda own: own.limits(plans=2),
    "learned-limits": partial(_learned_limits, 1),
    "learned-limits-replanned": partial(_learned_limits, 4),
    "exact": lambda own: ExactPolicy(own.instance, partial(true_costs, own.instance)),
    "exact-learned": lambda own: ExactPolicy(own.instance, own.cost),
    "sarsa": lambda own: Sarsa(own.instance, own.cost, own.seed),
    "mcts-random": lambda own: TreeSearch(own.policy("random"), own.cost, seed=own.seed),
    "mcts-sarsa": lambda own: TreeSearch(own.policy("sarsa"), own.cost, seed=own.seed),
}
