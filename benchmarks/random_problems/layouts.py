"""Drawing a problem's variables, and how its models hang together."""

from collections.abc import Callable

import numpy as np

from benchmarks.random_problems.learners import CODES, LABELS, LEARNERS, Request
from benchmarks.random_problems.problem import (
    Choice,
    Constraint,
    Embedding,
    Entry,
    Learner,
    Polynomial,
    Problem,
    Scale,
    Variable,
)

UNIT = Scale(0.0, 1.0)
# A month in seconds since 1970: a huge centre with a narrow spread.
TIMESTAMP = Scale(1.6e9, 1.3e6)

# An input, and the scale that its model is trained for.
Input = tuple[Polynomial, Scale]


class Draft:
    """A problem while it is drawn. Its first model is of `kind`."""

    def __init__(self, random: np.random.Generator, kind: str) -> None:
        self.random = random
        self.problem = Problem()
        self.kind = kind
        self.ties = self.happens(0.3, "ties")
        self.discrete = self.happens(0.15)
        self.scaled = self.happens(0.55)

    def happens(self, chance: float, feature: str | None = None) -> bool:
        happened = bool(self.random.random() < chance)
        if happened and feature:
            self.problem.features.add(feature)
        return happened

    def between(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def some(self, numbers: list[int], most: int) -> list[int]:
        return [int(number) for number in self.random.permutation(numbers)[: self.between(1, most)]]

    def scale(self) -> Scale:
        if not self.scaled:
            return UNIT
        if self.happens(0.06):
            return TIMESTAMP
        spread = 10.0 ** self.between(-3, 7)
        return Scale(spread * float(self.random.choice([0, 0, 1, -2, 10, 99])), spread)

    def add(self, variable: Variable) -> int:
        self.problem.variables.append(variable)
        return len(self.problem.variables) - 1

    def integer(self, lower: int, upper: int) -> int:
        return self.add(Variable(Scale((lower + upper) / 2, (upper - lower) / 2), lower, upper, integer=True))

    def decision(self) -> int:
        scale = self.scale()
        if self.happens(0.1):
            value = scale.centre + scale.spread * self.between(-2, 2) / 2
            return self.add(Variable(scale, value, value, role="fixed" if self.happens(0.6) else "bounded"))
        if self.discrete or self.happens(0.25):
            lower = self.between(-4, 2)
            width = self.between(1, 6) * (1000 if self.scaled and not self.discrete and self.happens(0.3) else 1)
            return self.integer(0, 1) if self.happens(0.3) else self.integer(lower, lower + width)
        lowest = scale.centre - scale.spread
        highest = scale.centre + scale.spread
        return self.add(Variable(scale, lowest, highest, role="constrained" if self.happens(0.15) else "bounded"))

    def group(self, size: int, implicit: bool = False) -> list[int]:
        binaries = [self.integer(0, 1) for _ in range(size)]
        self.problem.groups.append(binaries)
        self.problem.constraints.append(Constraint(Polynomial.linear(dict.fromkeys(binaries, 1), -1), True, implicit))
        return binaries

    def combination(self, numbers: list[int]) -> Polynomial:
        """A linear function of these variables, each of which moves it by about 1 around 0."""
        total = Polynomial()
        for number in numbers:
            centre, spread = self.problem.variables[number].scale
            weight = self.between(1, 2) if self.ties else self.random.uniform(0.2, 1.5)
            total += Polynomial.linear({number: 1}, -centre) * (self.random.choice([-1, 1]) * weight / spread)
        return total

    def plain(self, number: int) -> Input:
        return Polynomial.linear({number: 1}), self.problem.variables[number].scale

    def input(self, number: int, others: list[int]) -> Input:
        """The variable itself, an expression of it and others, or a ladder of prices in its place."""
        scale = self.scale()
        if self.happens(0.22, "expression as input"):
            numbers = list(dict.fromkeys([number, *self.some(others, 2)]))
            return self.combination(numbers) * (scale.spread / len(numbers)) + scale.centre, scale
        if self.problem.variables[number].role != "output" and self.happens(0.1, "price ladder"):
            prices = scale.centre + scale.spread * np.linspace(-1, 1, self.between(2, 5))
            return Polynomial.linear(dict(zip(self.group(len(prices)), prices, strict=True))), scale
        return self.plain(number)

    def embed(self, rows: list[list[Input]], learner: Learner | None = None) -> Embedding:
        scales = [scale for _, scale in rows[0]]
        if learner is None:
            drawn = "relu" if self.happens(0.25) else str(self.random.choice(list(LEARNERS)))
            kind = drawn if self.problem.embeddings else self.kind
            learner = LEARNERS[kind](Request(self.random, scales, self.scale(), self.ties))
        entries = [[*(entry for entry, _ in row), *self._category(learner)] for row in rows]
        return self.attach(learner, scales, entries)

    def attach(self, learner: Learner, scales: list[Scale], rows: list[list[Entry]]) -> Embedding:
        outputs = [[self.add(Variable(scale, role="output")) for scale in learner.output_scales] for _ in rows]
        self.problem.embeddings.append(Embedding(learner, scales, rows, outputs))
        return self.problem.embeddings[-1]

    def _category(self, learner: Learner) -> list[Entry]:
        if learner.labels == CODES:
            return [self.plain(self.integer(0, len(CODES) - 1))[0]]
        if learner.labels and self.happens(0.25):
            return [str(self.random.choice(LABELS))]
        return [Choice(self.group(len(LABELS), implicit=True))] if learner.labels else []


def _one_row(draft: Draft, least: int = 1, most: int = 4) -> list[int]:
    decisions = [draft.decision() for _ in range(draft.between(least, most))]
    draft.embed([[draft.input(number, decisions) for number in decisions]])
    return decisions


def _shared_decisions(draft: Draft) -> None:
    decisions = _one_row(draft, 2, 4)
    for _ in range(draft.between(1, 2)):
        draft.embed([[draft.input(number, decisions) for number in draft.some(decisions, 3)]])


def _shared_model(draft: Draft) -> None:
    """Two Predictors of one trained object, with all inputs but the first in common."""
    decisions = [draft.decision() for _ in range(draft.between(1, 3))]
    row = [draft.plain(number) for number in decisions]
    first = draft.embed([row])
    twin = draft.add(draft.problem.variables[decisions[0]])
    draft.embed([[draft.plain(twin), *row[1:]]], first.learner)


def _chain(draft: Draft) -> None:
    decisions = _one_row(draft, 1, 2)
    for _ in range(draft.between(1, 3)):
        state = draft.problem.embeddings[-1].outputs[0][-1]
        controls = [draft.plain(draft.decision())] if draft.happens(0.6) else []
        draft.embed([[draft.input(state, decisions), *controls]])


def _many_rows(draft: Draft) -> None:
    """Each row has decisions of its own and a constant, which may be the same in all."""
    kinds = [draft.decision() for _ in range(draft.between(1, 3))]
    alike = draft.happens(0.3)
    rows = []
    for row in range(draft.between(3, 10)):
        decisions = [draft.add(draft.problem.variables[number]) for number in kinds] if row else kinds
        constant = Polynomial(constant=0.5 if alike else draft.random.uniform(-1, 1))
        rows.append([*map(draft.plain, decisions), (constant, UNIT)])
    draft.embed(rows)


def _assignment(draft: Draft) -> None:
    """Six jobs go on machines, each of which is a row whose inputs are its two loads."""
    machines = draft.between(2, 3)
    jobs = [draft.group(machines) for _ in range(6)]
    demands = draft.random.integers(1, 6, (2, len(jobs)))
    rows = []
    for placed in zip(*jobs, strict=True):
        loads = [Polynomial.linear(dict(zip(placed, demand, strict=True))) for demand in demands]
        rows.append([(load, Scale(8.0, 8.0)) for load in loads])
    draft.embed(rows)


LAYOUTS: dict[str, Callable[[Draft], object]] = {
    "one row": _one_row,
    "chain": _chain,
    "many rows": _many_rows,
    "shared decisions": _shared_decisions,
    "wide row": lambda draft: _one_row(draft, 9, 12),
    "shared model": _shared_model,
    "assignment": _assignment,
}
