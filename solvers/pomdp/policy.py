"""A policy as sets of alpha vectors, with belief monitoring and evaluation by simulation."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import InputError
from emlopt.solvers.pomdp.space import Belief, Space

# An approximate vector may be too high away from its own belief, so only so many of the latest are kept.
MOST_APPROXIMATE = 300
LONGEST_EPISODE = 3000


class Vectors:
    """Those of one block. Each that was added has the belief that it was made for."""

    def __init__(self, values: Floats, actions: Ints, exact: bool) -> None:
        self.values, self.actions, self.first, self._exact = values, actions.tolist(), len(values), exact
        self._room, self._beliefs = values, list[Floats]()

    def add(self, value: Floats, action: int, belief: Floats) -> None:
        if len(self.values) == len(self._room):
            self._prune()
        self._room[len(self.values)], self.values = value, self._room[: len(self.values) + 1]
        self.actions.append(action)
        self._beliefs.append(belief)

    def restore(self, values: Floats, actions: list[int]) -> None:
        """Add stored vectors. Their beliefs are gone, so none can be added after them."""
        self.values = self._room = np.vstack([self.values, values])
        self.actions += actions
        self._beliefs += [np.zeros(0)] * len(actions)

    def _prune(self) -> None:
        added = np.arange(len(self._beliefs))[-MOST_APPROXIMATE:]
        if self._exact and self._beliefs:
            best = np.unique((np.array(self._beliefs) @ self.values.T).argmax(axis=1)) - self.first
            added = best[best >= 0]
        kept = np.append(np.arange(self.first), self.first + added)
        self._room = np.vstack([self.values[kept], np.empty((len(added) // 4 + 8, self.values.shape[1]))])
        self.values, self.actions = self._room[: len(kept)], [self.actions[line] for line in kept.tolist()]
        self._beliefs = [self._beliefs[line] for line in added.tolist()]


class Policy:
    """Alpha vectors over the beliefs. Ask for an `action`, and `update` the belief with what was seen."""

    def __init__(self, space: Space) -> None:
        self.space, self.blocks, self._actions = space, dict[int, Vectors](), list(space.model.actions)

    def vectors(self, block: int) -> Vectors:
        if block not in self.blocks:
            self.blocks[block] = Vectors(*self.space.first_values(block), self.space.exact)
        return self.blocks[block]

    @property
    def start(self) -> Belief:
        return self.space.start

    def value(self, belief: Belief) -> float:
        return float((self.vectors(belief.block).values @ belief.weights).max())

    def action(self, belief: Belief) -> str:
        own = self.vectors(belief.block)
        return str(self._actions[own.actions[int((own.values @ belief.weights).argmax())]])

    def qmdp(self, belief: Belief) -> str:
        """The best action if the state were seen from the next step on."""
        return self._actions[int((self.space.seeing_values(belief.block)[:-1] @ belief.weights).argmax())]

    def update(self, belief: Belief, action: str, seen: Mapping[str, object]) -> Belief:
        """The belief after an action and the value of each observation."""
        code, known = 0, self.space.model.seen
        if (
            action not in self._actions
            or seen.keys() != known.keys()
            or any(seen[name] not in known[name] for name in known)
        ):
            raise InputError(
                f"The action {action!r} or the observation {seen} is unknown. Give one of the model's, "
                f"with a value of each of {list(known)}."
            )
        for name, values in known.items():
            code = code * len(values) + values.index(seen[name])
        successors = self.space.successors(belief, number := self._actions.index(action))
        for line in np.flatnonzero(
            (successors.action == number) & (successors.observation == code) & (successors.chance > 0)
        ):
            return successors.belief(int(line))
        raise InputError(
            f"The observation {seen} is impossible after {action!r}, given all before it. Check it, or the model."
        )

    def marginals(self, belief: Belief) -> dict[str, dict[object, float]]:
        variables = self.space.model.variables.items()
        return {
            name: dict(zip(values, self.space.marginal(belief, name).tolist(), strict=True))
            for name, values in variables
        }

    def simulate(self, episodes: int = 200, seed: int = 0, choose: Callable[[Belief], str] | None = None) -> Floats:
        """An estimate of the value from each episode: of this policy, or of `choose`.

        One seed is the same luck. An episode ends after 3,000 steps, and its last rate of reward stands for the rest.
        """
        run = self._by_losses if self.space.exact else self._by_rewards
        return np.array(
            [run(choose or self.action, np.random.default_rng([seed, episode])) for episode in range(episodes)]
        )

    def _by_rewards(self, choose: Callable[[Belief], str], random: np.random.Generator) -> float:
        """On true states, so that approximate beliefs cannot flatter the result."""
        model, belief, rewards = self.space.model, self.start, list[float]()
        state = model.draw_start(random)
        for _ in range(horizon(model.discount, 3e-3)):
            state, seen, reward = model.step(state, action := choose(belief), random)
            belief = self.update(belief, action, seen)
            rewards.append(reward)
        return _discounted(rewards, model.discount)

    def _by_losses(self, choose: Callable[[Belief], str], random: np.random.Generator) -> float:
        """The value with the state seen, less what each action loses of it. That varies far less than the rewards."""
        space, belief, discount = self.space, self.start, self.space.model.discount
        total = float(space.seeing_values(belief.block)[-1] @ belief.weights)
        losses = list[float]()
        for _ in range(horizon(discount, 1e-4)):
            seeing, action = space.seeing_values(belief.block) @ belief.weights, self._actions.index(choose(belief))
            if (
                np.abs(seeing).max() < 1e-6
                and not space.rewards(belief).any()
                and self.vectors(belief.block).values.min() > -1e-6
            ):
                return total - _discounted(losses, discount)
            losses.append(seeing[-1] - seeing[action])
            successors = space.successors(belief, action)
            belief = successors.belief(draw(successors.chance * (successors.action == action), random))
        if discount == 1 or len(losses) < LONGEST_EPISODE:
            # An episode that is cut off does not earn what was still to come.
            total -= discount ** len(losses) * float(space.seeing_values(belief.block)[-1] @ belief.weights)
        return total - _discounted(losses, discount)


def _discounted(amounts: list[float], discount: float) -> float:
    """Where the longest episode ends before the discount has, the mean of its second half goes on for ever."""
    total = float(discount ** np.arange(len(amounts)) @ amounts)
    if discount < 1 and len(amounts) == LONGEST_EPISODE:
        total += discount**LONGEST_EPISODE / (1 - discount) * float(np.mean(amounts[LONGEST_EPISODE // 2 :]))
    return total


def horizon(discount: float, share: float) -> int:
    """The steps after which only this share of the discounted rewards is left."""
    return (
        min(math.ceil(math.log(share) / math.log(max(discount, 1e-9))), LONGEST_EPISODE)
        if discount < 1
        else LONGEST_EPISODE
    )


def draw(chances: Floats, random: np.random.Generator) -> int:
    totals = chances.cumsum()
    return int(totals.searchsorted(random.random() * totals[-1], "right"))
