"""Point-based value iteration: back up the beliefs of a sampled episode, last first, and keep what improves."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError
from emlopt.solvers.options import require_choice, require_seed, require_time_limit
from emlopt.solvers.pomdp.array_space import ArraySpace
from emlopt.solvers.pomdp.diagram_space import DiagramSpace
from emlopt.solvers.pomdp.flatten import flatten
from emlopt.solvers.pomdp.model import Pomdp
from emlopt.solvers.pomdp.policy import Policy, draw, horizon
from emlopt.solvers.pomdp.space import Belief, Space, Successors
from emlopt.solvers.pomdp.upper import UpperBound
from emlopt.solvers.progress import Progress, Step

# Of the time, for episodes that follow the upper bound; and of the steps of the others, for random actions.
BOUND_SHARE, EXPLORATION = 0.25, 0.1
# Once the lower bound has stood still for half the time.
STALLED_BOUND_SHARE = 0.8
WIDE = 200
REPRESENTATIONS = ("auto", "arrays", "diagrams")


@dataclass(frozen=True, eq=False)
class Solution:
    """The bounds are on the value at the start. `lower_bound` is None where approximation voids it: then simulate."""

    policy: Policy
    lower_bound: float | None
    upper_bound: float
    representation: str
    backups: int
    seconds: float
    history: tuple[Step, ...]


def represent(model: Pomdp, representation: str = "auto", cluster_states: int | None = None) -> Space:
    require_choice("representation", representation, REPRESENTATIONS)
    if representation != "diagrams" and (flat := flatten(model)):
        return ArraySpace(model, flat)
    if representation == "arrays":
        raise InputError(f"The POMDP, with {model.states:,} states, is too large for arrays. Make it smaller.")
    return DiagramSpace(model, cluster_states)


def solve(
    model: Pomdp,
    time_limit: float = 10.0,
    gap: float = 1e-4,
    *,
    representation: str = "auto",
    cluster_states: int | None = None,
    seed: int = 0,
) -> Solution:
    """Improve a policy until the bounds meet, time runs out, or Ctrl-C.

    Args:
        model: From `read_pomdp`, or built in Python.
        time_limit: Seconds of backups. Building the representation comes on top.
        gap: The distance between the bounds, as a share of the value, at which to stop.
        representation: "arrays", "diagrams", or "auto" for arrays where they fit.
        cluster_states: For diagrams: the most joint values of variables that are kept together exactly.
        seed: Fixes the sampled episodes.
    """
    require_time_limit(time_limit, optional=False)
    require_seed(seed)
    started, space = time.perf_counter(), represent(model, representation, cluster_states)
    search, bounding, progress = _Search(space, seed), 0.0, Progress(-1.0, started)
    begun = time.perf_counter()
    search.deadline, gained, reached = begun + time_limit, begun, -math.inf
    with progress.shown(), suppress(KeyboardInterrupt):
        while (now := time.perf_counter()) < search.deadline:
            lower, upper = search.policy.value(space.start), search.upper.value(space.start)
            if space.exact and upper - lower <= max(gap * abs(lower), 1e-9):
                break
            if space.exact:
                progress.update(-lower, -upper)
            if lower > reached + gap * abs(lower):
                gained, reached = now, lower
            stalled = now - gained > (now - begun) / 2
            if space.exact and bounding < (STALLED_BOUND_SHARE if stalled else BOUND_SHARE) * (now - begun):
                search.follow_the_bound((upper - lower) / 2)
                bounding += time.perf_counter() - now
            else:
                search.follow_a_sample()
    most = max(sum(float(table.values.max()) for table in own.rewards) for own in model.actions.values())
    lower, upper = search.policy.value(space.start), search.upper.value(space.start)
    bounds = (lower, upper) if space.exact else (None, most / (1 - model.discount))
    history = progress.history(-lower, -upper) if space.exact else ()
    return Solution(search.policy, bounds[0], bounds[1], space.name, search.backups, progress.seconds, history)


class _Search:
    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.policy, self.upper, self.random = (
            space,
            Policy(space),
            UpperBound(space),
            np.random.default_rng(seed),
        )
        self.discount, self.actions, self.backups, self.deadline = (
            space.model.discount,
            list(space.model.actions),
            0,
            math.inf,
        )

    def _by_action(self, belief: Belief, successors: Successors, values: Floats) -> Floats:
        later = np.bincount(successors.action, successors.chance * values, len(self.actions))
        return np.asarray(self.space.rewards(belief) @ belief.weights + self.discount * later)

    def _best_vectors(self, successors: Successors) -> tuple[Floats, list[Floats]]:
        values, vectors = [], []
        for block, beliefs in successors.groups:
            own = self.policy.vectors(block).values
            # In a wide block, beliefs are mostly zeros.
            used = np.flatnonzero(beliefs.any(axis=0)) if beliefs.shape[1] > WIDE else ()
            scores = beliefs[:, used] @ own[:, used].T if 0 < 4 * len(used) < beliefs.shape[1] else beliefs @ own.T
            vectors.append(best := own[scores.argmax(axis=1)])
            values.append(np.vecdot(best, beliefs))
        return np.concatenate(values), vectors

    def _upper_values(self, successors: Successors) -> Floats:
        return np.concatenate([self.upper.values(*group) for group in successors.groups])

    def backup(self, belief: Belief, successors: Successors) -> None:
        """The best action, followed by the best known vector for each thing that may be seen."""
        values, later = self._best_vectors(successors)
        by_action, self.backups = self._by_action(belief, successors, values), self.backups + 1
        action = int(by_action.argmax())
        if not self.space.exact or by_action[action] > self.policy.value(belief) + 1e-9 * abs(by_action[action]):
            vector = self.space.rewards(belief)[action] + self.discount * self.space.regress(
                belief, action, successors, later
            )
            self.policy.vectors(belief.block).add(vector, action, belief.weights)

    def _back_up(self, path: list[tuple[Belief, Successors]], upper: bool) -> None:
        for belief, successors in reversed(path):
            if time.perf_counter() > self.deadline:
                return
            self.backup(belief, successors)
            if upper:
                self.upper.lower_to(
                    belief, float(self._by_action(belief, successors, self._upper_values(successors)).max())
                )

    def follow_a_sample(self) -> None:
        """Each episode mixes QMDP and the present policy in a share of its own."""
        belief, path, random = self.space.start, list[tuple[Belief, Successors]](), self.random
        trust = random.choice([0.0, 0.5, 0.9, 1.0])
        while len(path) < horizon(self.discount, 0.05) and time.perf_counter() < self.deadline:
            if (
                self.space.exact
                and (self.space.seeing_values(belief.block)[-1] @ belief.weights) < self.policy.value(belief) + 1e-5
            ):
                break
            path.append((belief, successors := self.space.successors(belief)))
            action = self.actions.index(
                self.policy.action(belief) if random.random() < trust else self.policy.qmdp(belief)
            )
            if random.random() < EXPLORATION:
                action = int(random.integers(len(self.actions)))
            belief = successors.belief(draw(successors.chance * (successors.action == action), random))
        self._back_up(path, upper=False)

    def follow_the_bound(self, allowed: float) -> None:
        """Go where the bounds are furthest apart, under the action that the upper one favours."""
        belief, path = self.space.start, list[tuple[Belief, Successors]]()
        while len(path) < horizon(self.discount, 1e-4) and time.perf_counter() < self.deadline:
            path.append((belief, successors := self.space.successors(belief)))
            upper, allowed = self._upper_values(successors), allowed / max(self.discount, 1e-9)
            own = successors.action == self._by_action(belief, successors, upper).argmax()
            excess = own * successors.chance * (upper - self._best_vectors(successors)[0] - allowed)
            if excess.max() <= 0:
                break
            belief = successors.belief(int(excess.argmax()))
        self._back_up(path, upper=True)
