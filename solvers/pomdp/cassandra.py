"""Cassandra's POMDP file format. The model has one variable, `state`, and one `observation`."""

import math

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.pomdp.model import Action, Pomdp, Table, distribution_fault
from emlopt.solvers.pomdp.tokens import Tokens

MOST_ENTRIES, MOST_NAMES, MOST_WRITES = 40_000_000, 10_000, 1_000_000_000
AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
KEYWORDS = {"discount", "values", "states", "actions", "observations", "start", *AXES}


class _Reader:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.sign, self.writes = tokens, 1.0, 0
        self.discount: float | None = None
        self.start: Floats | None = None
        self.names: dict[str, dict[str, int]] = {}
        self.arrays: dict[str, Floats] = {}
        # The line that last wrote to each row of T and O.
        self.lines: dict[str, Floats] = {}

    def read(self) -> Pomdp:
        tokens = self.tokens
        while tokens.peek():
            if (word := tokens.take()) not in KEYWORDS:
                raise tokens.error(f"{word[:40]!r} starts no statement", f"Start each with one of {sorted(KEYWORDS)}.")
            way = tokens.take() if word == "start" and tokens.peek() in ("include", "exclude") else ""
            tokens.expect(":")
            if word in AXES:
                self._entry(word)
            elif word == "start":
                self._start(way)
            elif word == "discount":
                self.discount = tokens.number()
                if not 0 <= self.discount <= 1:
                    raise tokens.error(f"the discount is {self.discount}", "Give one from 0 to 1.")
            elif word == "values":
                self.sign = -1.0 if tokens.skip("cost") else 1.0
                if self.sign > 0:
                    tokens.expect("reward")
            else:
                self._declare(word)
        return self._model()

    def _words(self) -> list[str]:
        words = []
        while self.tokens.peek() and not (
            self.tokens.peek() in KEYWORDS and self.tokens.peek(1) in (":", "include", "exclude")
        ):
            words.append(self.tokens.take())
        return words

    def _declare(self, kind: str) -> None:
        words = self._words()
        if counted := len(words) == 1 and words[0].isascii() and words[0].isdigit():
            words = [str(number) for number in range(int(min(float(words[0]), MOST_NAMES + 1)))]
        if not 0 < len(words) <= MOST_NAMES:
            raise self.tokens.error(
                f"there are no {kind}, or more than the limit of {MOST_NAMES:,}", "Factor a large model in SPUDD."
            )
        if kind in self.names or len(set(words)) < len(words) or (not counted and {":", "*"} & set(words)):
            raise self.tokens.error(f"the {kind} are declared twice, or have a repeated or reserved name")
        self.names[kind] = {word: position for position, word in enumerate(words)}

    def _size(self, kind: str) -> int:
        if kind not in self.names:
            raise self.tokens.error(f"the {kind} are not declared yet", f"Put `{kind}:` before this.")
        return len(self.names[kind])

    def _index(self, kind: str, word: str) -> int:
        size = self._size(kind)
        position = self.names[kind].get(
            word, int(word) if word.isascii() and word.isdigit() and len(word) < 9 else size
        )
        if position >= size:
            raise self.tokens.error(f"{word[:40]!r} is unknown among the {kind}")
        return position

    def _start(self, way: str) -> None:
        tokens, size = self.tokens, self._size("states")
        if not way and tokens.skip("uniform"):
            self.start = None
        elif (
            not way
            and tokens.at_number()
            and (tokens.at_number(1) or not tokens.peek().isdigit() or (size == 1 and tokens.peek() == "1"))
        ):
            self.start = np.array([tokens.number() for _ in range(size)])
            if fault := distribution_fault(self.start):
                raise tokens.error(f"the start {fault[1]}")
        else:
            named = np.isin(np.arange(size), [self._index("states", word) for word in self._words()])
            self.start = 1.0 * (named != (way == "exclude"))
            if not self.start.any():
                raise tokens.error("the start has no state")

    def _array(self, letter: str, shape: tuple[int, ...]) -> Floats:
        """Rewards get an axis for the next state or the observation only once they depend on it."""
        known = self.arrays.get(letter, np.zeros((1,) * len(shape)))
        if known.shape != (shape := tuple(map(max, shape, known.shape))) or letter not in self.arrays:
            if math.prod(shape) > MOST_ENTRIES:
                raise self.tokens.error(
                    f"{letter} has over the limit of {MOST_ENTRIES:,} entries", "Factor the model in SPUDD."
                )
            self.arrays[letter], self.lines[letter] = np.array(np.broadcast_to(known, shape)), np.zeros(shape[:2])
        return self.arrays[letter]

    def _entry(self, letter: str) -> None:
        tokens, axes, where = self.tokens, AXES[letter], list[int | slice]()
        sizes = [self._size(kind) for kind in axes]
        while not where or (len(where) < len(axes) and tokens.skip(":")):
            where.append(slice(None) if (word := tokens.take()) == "*" else self._index(axes[len(where)], word))
        flat = [
            letter == "R" and 2 <= axis < len(where) and isinstance(where[axis], slice) for axis in range(len(axes))
        ]
        array, shape = (
            self._array(letter, tuple(1 if own else size for own, size in zip(flat, sizes, strict=True))),
            sizes[len(where) :],
        )
        lines: tuple[int, ...] = ()
        if shape and letter != "R" and tokens.skip("uniform"):
            values: Floats | float = 1 / shape[-1]
        elif letter == "T" and len(shape) == 1 and tokens.skip("reset"):
            values = 1 / shape[0] if self.start is None else self.start / self.start.sum()
        elif len(shape) == 2 and shape[0] == shape[1] and tokens.skip("identity"):
            values = np.eye(shape[0])
        else:
            numbers, lines = zip(*((tokens.number(), tokens.line) for _ in range(math.prod(shape))), strict=True)
            values = np.reshape(numbers, shape)
        array[tuple(where)], self.writes = values, self.writes + array[tuple(where)].size
        if self.writes > MOST_WRITES:
            raise tokens.error(f"the wildcards write over the limit of {MOST_WRITES:,} entries", "Use fewer.")
        self.lines[letter][tuple(where[:2])] = (
            lines[:: shape[-1]] if lines and len(where) == 1 and letter != "R" else tokens.line
        )

    def _model(self) -> Pomdp:
        for what, missing in (("discount", self.discount is None), *((own, own not in self.arrays) for own in "TO")):
            if missing:
                raise self.tokens.error(f"the file ends with no `{what}:`", "Add it.")
        actions, states, observations = (list(self.names[kind]) for kind in AXES["O"])
        for letter in "TO":
            if fault := distribution_fault(self.arrays[letter]):
                row = (
                    f"the row of {letter} for the action {actions[fault[0][0]]!r} and the state {states[fault[0][1]]!r}"
                )
                raise self.tokens.error(f"{row} {fault[1]}", line=int(self.lines[letter][fault[0]]))
        built = {}
        for name, moves, sights, reward in zip(
            actions,
            self.arrays["T"],
            self.arrays["O"],
            self._array("R", (len(actions), len(states), 1, 1)),
            strict=True,
        ):
            moves, sights = (own / own.sum(axis=1, keepdims=True) for own in (moves, sights))
            expected = (
                moves * (np.einsum("sto,to->st", reward, sights) if reward.shape[2] > 1 else reward[..., 0])
            ).sum(axis=1)
            tables = {
                "state": Table(["state", "state'"], moves),
                "observation": Table(["state'", "observation'"], sights),
            }
            built[name] = Action(tables, [Table(["state"], self.sign * expected)])
        start = [] if self.start is None else [Table(["state"], self.start)]
        return Pomdp({"state": states}, {"observation": observations}, built, start, self.discount or 0.0)


def read_cassandra(text: str, name: str = "The model") -> Pomdp:
    """From text in Cassandra's format. `name` starts the messages."""
    tokens = Tokens(text, name, r":|[^\s:]+", "#")
    with tokens.naming_the_line():
        return _Reader(tokens).read()
