"""What a model leaves open about its columns, and how its user's rows and data settle that.

LightGBM keeps the labels of its pandas categories in order, but not which columns they were. Each way to place the
lists of labels, in order, on columns whose values could be their codes is a possible reading of the model.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import NamedTuple, TypeAlias

from emlopt.solvers.errors import InputError

# The column of each list of labels.
Placement: TypeAlias = tuple[int, ...]


class Domain(NamedTuple):
    """The values that a Var or an expression can take."""

    lower: float
    upper: float
    is_integer: bool


@dataclass
class Given:
    """What the user gave for one column."""

    # Constants, and the keys of choices. None is a missing value.
    labels: dict[Hashable, None] = field(default_factory=dict)
    domains: set[Domain] = field(default_factory=set)
    has_category_dtype: bool = False

    @property
    def has_text(self) -> bool:
        return _has_text(self.labels)


class Candidate(NamedTuple):
    """A column whose training values could be the codes of a list of labels."""

    # The least and the greatest of those values.
    span: tuple[float, float]
    # Whether any prediction depends on the column.
    is_used: bool
    # Decides only which reading is imported first.
    likelihood: int


@dataclass(frozen=True, eq=False)
class Readings:
    """For each list of labels, its candidates by column. In a pipeline, `inputs` says which input each column is."""

    name: str
    labels: Sequence[Sequence[Hashable]]
    candidates: Sequence[dict[int, Candidate]]
    inputs: dict[int, int]

    def likeliest(self, among: Collection[int] | None = None) -> Placement | None:
        fitting = [
            [column for column in own if among is None or self.inputs[column] in among] for own in self.candidates
        ]
        return _best(fitting, lambda k, column: self.candidates[k][column].likelihood)

    def is_ambiguous(self) -> bool:
        first = _best(self.candidates, lambda _, column: -column)
        return first != _best(self.candidates, lambda _, column: column)

    def settled(self, by_input: Sequence[Given], names: Sequence[str]) -> set[int]:
        """The inputs that are categories, going by what was given. If several readings fit, all must predict alike."""
        given = {column: by_input[place] for column, place in self.inputs.items()}
        fitting = [
            [column for column, candidate in own.items() if _fits(labels, candidate, given[column])]
            for labels, own in zip(self.labels, self.candidates, strict=True)
        ]
        # These columns are known to be categories.
        known = {
            column
            for own in self.candidates
            for column in own
            if given[column].has_category_dtype or given[column].has_text
        }
        chosen = _best(fitting, lambda _, column: column in known)
        if chosen is None or not known.issubset(chosen):
            raise InputError(
                f"{self.name} was trained on {len(self.labels)} pandas categories, with the labels "
                f"{[list(labels[:8]) for labels in self.labels]}, and the inputs do not fit those. Give each category "
                "one of its labels, and give no other column text or the dtype `category`."
            )

        def difference(k: int, column: int) -> int:
            matters = _matters(self.labels[k], self.candidates[k][column], given[column])
            return (2 * len(chosen) + 1) * (column in known) + matters * (-1 if chosen[k] == column else 1)

        rival = _best(fitting, difference)
        assert rival is not None
        if sum(map(difference, range(len(rival)), rival)) > sum(map(difference, range(len(chosen)), chosen)):
            first, second = ([names[self.inputs[column]] for column in own] for own in (chosen, rival))
            raise InputError(
                f"{self.name} does not record which of its columns were the pandas categories: {first} and {second} "
                "both fit, and predict differently. Give the training DataFrame, with its dtypes, as `data`."
            )
        return {self.inputs[column] for column in chosen}


def _has_text(labels: Iterable[Hashable]) -> bool:
    return any(label is not None and not isinstance(label, Real) for label in labels)


def _numbers(labels: Iterable[object]) -> list[float]:
    return [float(label) for label in labels if isinstance(label, Real)]


def _fits(labels: Sequence[Hashable], candidate: Candidate, given: Given) -> bool:
    if given.has_text or _has_text(labels):
        has_number = bool(given.domains) or any(isinstance(own, Real) and own not in labels for own in given.labels)
        return _has_text(labels) and not has_number
    if given.has_category_dtype:
        return True
    numbers = _numbers(labels)
    are_whole = all(number.is_integer() for number in numbers)
    for value in set(_numbers(given.labels)).difference(numbers):
        # Any other number might be a label that the model has not seen.
        if candidate.span[0] <= value <= candidate.span[1] or (are_whole and not value.is_integer()):
            return False
    for domain in given.domains:
        reached = sum(domain.lower <= number <= domain.upper for number in numbers)
        if reached < (2 if domain == (0, 1, True) else 1):
            return False
    return True


def _matters(labels: Sequence[Hashable], candidate: Candidate, given: Given) -> bool:
    """Whether reading the column as these labels, and not as numbers, changes a prediction or a Var's values."""
    are_their_codes = list(labels) == list(range(len(labels)))
    if any(label is not None and label not in labels for label in given.labels):
        return True
    if not given.domains:
        return candidate.is_used and not are_their_codes
    stays_among_them = all(own.is_integer and own.lower >= 0 and own.upper < len(labels) for own in given.domains)
    return not (are_their_codes and stays_among_them)


def _best(columns: Sequence[Iterable[int]], score: Callable[[int, int], int]) -> Placement | None:
    """One of its columns for each list, in increasing order, with the highest total score, by dynamic programming."""
    paths: list[tuple[int, Placement]] = [(0, ())]
    for k, own in enumerate(columns):
        extended = []
        for column in own:
            if before := [(total, path) for total, path in paths if not path or path[-1] < column]:
                total, path = max(before)
                extended.append((total + score(k, column), (*path, column)))
        paths = extended
    return max(paths)[1] if paths else None
