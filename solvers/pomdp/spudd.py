"""The part of the SPUDD format that Symbolic Perseus reads."""

from functools import reduce

import numpy as np

from emlopt.solvers.pomdp.diagrams import ONE, ZERO, Diagrams
from emlopt.solvers.pomdp.model import ROUNDING, Action, Pomdp, Table, distribution_fault
from emlopt.solvers.pomdp.tokens import Tokens

DEEPEST, MOST_VARIABLES, MOST_VALUES, MOST_ENTRIES = 150, 100, 1000, 50_000_000
LARGEST_JOINT_START = 2**16


class _Reader:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.normalise, self.entries = tokens, False, 0
        self.variables = self._declarations("variables", {})
        self.observations = self._declarations("observations", self.variables)
        self.values = {own: values for name, values in self.variables.items() for own in (name, f"{name}'")}
        self.values |= {f"{name}'": values for name, values in self.observations.items()}
        self.diagrams = Diagrams({name: len(values) for name, values in self.values.items()})
        self.named: dict[str, int] = {}
        # `xv` sets x' to the value v.
        self.setters = {
            f"{name[:-1]}{value}": (name, value)
            for name, values in self.values.items()
            if name.endswith("'")
            for value in values
        }
        self._tables: dict[int, Table] = {}
        self.start_fault: Exception | None = None

    def _declarations(self, keyword: str, earlier: dict[str, list[str]]) -> dict[str, list[str]]:
        tokens, found = self.tokens, dict[str, list[str]]()
        tokens.expect("(")
        tokens.expect(keyword)
        while tokens.skip("("):
            name, *values = [*iter(tokens.take, ")")] or [""]
            if (
                not values
                or name in found | earlier
                or len(set(values)) < len(values)
                or "'" in name
                or {"(", "[", "]"} & {name, *values}
            ):
                raise tokens.error(f"the variable {name[:40]!r} is declared twice, or its name or values are unusable")
            found[name] = values
            if len(found) + len(earlier) > MOST_VARIABLES or len(values) > MOST_VALUES:
                raise tokens.error(
                    f"there are over {MOST_VARIABLES} variables, or {MOST_VALUES} values of one",
                    "Those are the limits.",
                )
        tokens.expect(")")
        return found

    def _setting(self, name: str, value: str) -> int:
        return self.diagrams.branch(name, [ONE if own == value else ZERO for own in self.values[name]])

    def _name(self, word: str) -> int:
        if word in self.named:
            return self.named[word]
        if word in self.setters:
            return self._setting(*self.setters[word])
        if word.startswith("SAME") and (name := word[4:]) in self.variables:
            return self.diagrams.branch(name, [self._setting(f"{name}'", value) for value in self.values[name]])
        raise self.tokens.error(f"the name {word[:40]!r} is unknown", "Define it before it is used.")

    def _terms(self, depth: int = 0) -> list[int]:
        """Diagrams that add up to the expression. A large sum is far smaller in parts."""
        tokens, diagrams = self.tokens, self.diagrams
        if depth > DEEPEST:
            raise tokens.error(f"the nesting is deeper than the limit of {DEEPEST}", "Name the parts with `dd`.")
        if tokens.skip("["):
            if (sign := tokens.take()) not in ("+", "*", "#"):
                raise tokens.error(f"{sign[:40]!r} stands where +, * or # should")
            name, parts = tokens.take() if sign == "#" else "", [self._terms(depth + 1)]
            while not tokens.skip("]"):
                parts.append(self._terms(depth + 1))
            if sign == "+":
                return [term for part in parts for term in part]
            product = reduce(diagrams.multiply, (reduce(diagrams.add, part) for part in parts))
            return [self._normalised(product, name) if name else product]
        tokens.expect("(")
        if tokens.peek(1) == ")":
            root = diagrams.constant(tokens.number()) if tokens.at_number() else self._name(tokens.take())
        else:
            root = self._branch(tokens.take(), depth)
        tokens.expect(")")
        return [root]

    def _diagram(self, depth: int = 0) -> int:
        return reduce(self.diagrams.add, self._terms(depth))

    def _known(self, name: str) -> list[str]:
        if name not in self.values:
            raise self.tokens.error(f"the variable {name[:40]!r} is unknown")
        return self.values[name]

    def _branch(self, name: str, depth: int) -> int:
        tokens, values, children = self.tokens, self._known(name), dict[str, int]()
        while tokens.skip("("):
            if (value := tokens.take()) not in values or value in children:
                raise tokens.error(f"the value {value[:40]!r} of {name} is unknown or repeated")
            children[value] = self._diagram(depth + 1)
            tokens.expect(")")
        for value in (value for value in values if value not in children):
            raise tokens.error(f"the branch on {name} lacks the value {value!r}", "Add it.")
        return self.diagrams.branch(name, [children[value] for value in values])

    def _normalised(self, root: int, name: str) -> int:
        self._known(name)
        return self.diagrams.divide(root, self.diagrams.sum_out(root, name))

    def _table(self, root: int) -> Table:
        if root not in self._tables:
            self._tables[root] = table = self.diagrams.to_table(root)
            self.entries += table.values.size
            if self.entries > MOST_ENTRIES or not np.isfinite(table.values).all():
                raise self.tokens.error(f"a number overflows, or the tables pass the limit of {MOST_ENTRIES:,} entries")
        return self._tables[root]

    def _start(self) -> list[Table]:
        diagrams, line, root = self.diagrams, self.tokens.line, self._diagram()
        if not set(names := diagrams.support(root)) <= set(self.variables):
            raise self.tokens.error("init depends on a next step", "Remove the primes.", line)
        total = float(self._table(reduce(diagrams.sum_out, self.variables, root)).values)
        # Only later can the file say that it is unnormalised.
        self.start_fault = (
            None
            if abs(total - 1) <= ROUNDING * min(len(self.variables), 3)
            else self.tokens.error(f"init sums to {total:.6g}, not 1", line=line)
        )
        if np.prod([len(self.values[name]) for name in names], dtype=float) <= LARGEST_JOINT_START:
            return [self._table(root)]
        marginals = [reduce(diagrams.sum_out, [own for own in names if own != name], root) for name in names]
        product = reduce(diagrams.multiply, [self._normalised(*pair) for pair in zip(marginals, names, strict=True)])
        difference = diagrams.add(
            diagrams.divide(root, reduce(diagrams.sum_out, names, root)),
            diagrams.multiply(product, diagrams.constant(-1)),
        )
        squares = (
            float(self._table(reduce(diagrams.sum_out, names, diagrams.multiply(own, own))).values)
            for own in (difference, product)
        )
        if next(squares) > 1e-12 * next(squares):
            raise self.tokens.error(
                f"init has over {LARGEST_JOINT_START:,} states, and is no product of marginals", line=line
            )
        return list(map(self._table, marginals))

    def _action(self, name: str) -> Action:
        tokens, tables, rewards = self.tokens, dict[str, Table](), list[Table]()
        while (word := tokens.take()) != "endaction":
            if word == "cost":
                rewards += [Table(own.names, -own.values) for own in self._rewards()]
            elif word not in ("observe", "endobserve"):
                line, values = tokens.line, self._known(f"{word}'")
                if word in tables:
                    raise tokens.error(f"the action {name!r} has {word!r} twice")
                root = self._diagram()
                tables[word] = table = self._table(self._normalised(root, f"{word}'") if self.normalise else root)
                chances = table.along([*(own for own in table.names if own != f"{word}'"), f"{word}'"])
                if chances.size // chances.shape[-1] * len(values) > MOST_ENTRIES / 10:
                    raise tokens.error(
                        f"the distribution of {word!r} is over the limit of {MOST_ENTRIES // 10:,} entries", line=line
                    )
                if word in self.variables and {f"{own}'" for own in self.observations}.intersection(table.names):
                    raise tokens.error(f"the state variable {word!r} depends on an observation", line=line)
                if fault := distribution_fault(chances * np.ones(len(values))):
                    raise tokens.error(f"the distribution of {word!r} in the action {name!r} {fault[1]}", line=line)
        for missing in (own for own in (*self.variables, *self.observations) if own not in tables):
            raise tokens.error(f"the action {name!r} has no distribution of {missing!r}", "Add it.")
        return Action(tables, rewards)

    def _rewards(self) -> list[Table]:
        tables = list(map(self._table, self._terms()))
        for name in {name for table in tables for name in table.names} - set(self.variables):
            raise self.tokens.error(f"a reward or cost depends on {name}", "Make it depend on the present state alone.")
        return tables

    def read(self) -> Pomdp:
        tokens, actions, start, rewards = self.tokens, dict[str, Action](), list[Table](), list[Table]()
        numbers: dict[str, float] = {}
        while tokens.peek():
            match word := tokens.take():
                case "unnormalised" | "unnormalized":
                    self.normalise = True
                case "init":
                    start = self._start()
                case "dd":
                    name = tokens.take()
                    self.named[name] = self._diagram()
                    tokens.expect("enddd")
                case "action":
                    if (name := tokens.take()) in actions:
                        raise tokens.error(f"the action {name[:40]!r} is declared twice")
                    actions[name] = self._action(name)
                case "reward":
                    rewards += self._rewards()
                case "discount" | "tolerance":
                    numbers[word] = tokens.number()
                    if not 0 <= numbers.get("discount", 0) <= 1:
                        raise tokens.error(f"the discount is {numbers[word]}", "Give one from 0 to 1.")
                case _:
                    raise tokens.error(f"{word[:40]!r} starts no statement that emlopt knows")
        if "discount" not in numbers:
            raise tokens.error("the file ends with no `discount`", "Add it.")
        if self.start_fault and not self.normalise:
            raise self.start_fault
        actions = {name: Action(own.tables, [*own.rewards, *rewards]) for name, own in actions.items()}
        return Pomdp(self.variables, self.observations, actions, start, numbers["discount"])


def read_spudd(text: str, name: str = "The model") -> Pomdp:
    """From the SPUDD text that Symbolic Perseus reads. `name` starts the messages."""
    tokens = Tokens(text, name, r"[()\[\]]|[^\s()\[\]]+", "//")
    with tokens.naming_the_line():
        return _Reader(tokens).read()
