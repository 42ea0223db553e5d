"""Several trained models as one: their mean, their least or greatest, or a quantile."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.builder import GraphBuilder
from emlopt.graph.tensor import Tensor, add, joined, scale, subtract, symbolic
from emlopt.importers.class_rule import ClassRule
from emlopt.importers.layout import Given
from emlopt.importers.source import Category, InputShape
from emlopt.importers.trained import TrainedModel, load_model
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.errors import InputError

_QUANTILES = {"min": 0.0, "median": 0.5, "max": 1.0}


class Ensemble:
    """A model for `Predictor`, made of models that have the same inputs and outputs.

    Args:
        members: Trained models of any kinds that a Predictor takes.
        combine: "mean", "min", "max", "median", or a quantile from 0 to 1 as in `numpy.quantile`, for each output.
            The worst member is "min" for an output that should be high, and "max" for one that should be low.
    """

    def __init__(self, members: Iterable[object], combine: str | float = "mean") -> None:
        if isinstance(members, str) or not isinstance(members, Iterable) or not (members := tuple(members)):
            raise InputError("An Ensemble has no members. Give a list of trained models.")
        named = isinstance(combine, str) and combine in ("mean", *_QUANTILES)
        if not (named or (isinstance(combine, Real) and 0 <= float(combine) <= 1)):
            raise InputError(
                f"An Ensemble cannot combine by {combine!r}. Give 'mean', a quantile from 0 to 1, or for the worst "
                "member 'min' where the output should be high and 'max' where it should be low."
            )
        self.members = members
        self.quantile = _QUANTILES.get(combine) if isinstance(combine, str) else float(combine)
        self._loaded: dict[tuple[int, str], TrainedModel] = {}

    def load(self, input_count: int, input_shape: InputShape) -> TrainedModel:
        members = tuple(load_any(member, input_count, input_shape, only_if_torch=True) for member in self.members)
        known = self._loaded.get(key := (input_count, repr(input_shape)))
        if not isinstance(known, _Combined) or known.members != members:
            known = self._loaded[key] = _combine(members, self.quantile)
        return known


def load_any(model: Any, input_count: int, input_shape: InputShape, only_if_torch: bool = False) -> TrainedModel:
    if isinstance(model, Ensemble):
        return model.load(input_count, input_shape)
    return load_model(model, input_count, None if only_if_torch and not hasattr(model, "forward") else input_shape)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Combined(TrainedModel):
    members: tuple[TrainedModel, ...]
    quantile: float | None

    @property
    def is_coarse(self) -> bool:
        return any(member.is_coarse for member in self.members)

    def refreshed(self) -> TrainedModel:
        return self._with(member.refreshed() for member in self.members)

    @cached_property
    def open_columns(self) -> frozenset[int]:
        return frozenset[int]().union(*(member.open_columns for member in self.members))

    def settled(self, given: Sequence[Given]) -> TrainedModel:
        return self._with(member.settled(given) for member in self.members)

    @property
    def layout(self) -> tuple[Any, ...]:
        return tuple(member.layout for member in self.members)

    def laid_out(self, saved: tuple[Any, ...]) -> TrainedModel:
        return self._with(member.laid_out(own) for member, own in zip(self.members, saved, strict=True))

    def _with(self, current: Iterable[TrainedModel]) -> TrainedModel:
        members = tuple(current)
        return self if members == self.members else _combine(members, self.quantile)

    def _lacking(self, missing: tuple[int, ...]) -> TrainedModel:
        return _combine(tuple(member.without(missing) for member in self.members), self.quantile)


@dataclass(frozen=True, eq=False)
class _Each:
    """The members' own predictions or roundings, combined. `sources` give their inputs, with -1 for a zero."""

    functions: tuple[Any, ...]
    sources: tuple[Ints, ...]
    quantile: float | None

    def __call__(self, points: Floats) -> Floats:
        padded = np.pad(points, [(0, 0), (0, 1)])
        each = [function(padded[:, source]) for function, source in zip(self.functions, self.sources, strict=True)]
        return np.asarray(np.mean(each, axis=0) if self.quantile is None else np.quantile(each, self.quantile, axis=0))


def _combine(members: tuple[TrainedModel, ...], quantile: float | None) -> TrainedModel:
    first, names = members[0], _shared_names(members)
    categories = _shared_categories(members)
    place = {(c.column, label): 0 for c in categories for label in c.labels}
    place = {key: first.width + position for position, key in enumerate(place)}
    builder, sources, outputs = GraphBuilder(first.width + len(place)), [], []
    for member in members:
        own = [place.get((c.column, label), -1) for c in member.export.categories for label in c.labels]
        sources.append(source := np.array([*range(first.width), *own], dtype=np.int64))
        given = np.flatnonzero(source >= 0)
        selection = csr_array((np.ones(len(given)), (given, source[given])), (len(source), builder.input_size))
        outputs.append(builder.inline(member.graph, selection))
    output = symbolic(_mean(outputs) if quantile is None else _quantile(builder, list(outputs), quantile))
    # A class is required by the combined outputs. One probability is that of the second class.
    against = np.full(int(output.size == 1), first.cut)
    return _Combined(
        f"The ensemble of {len(members)} models",
        builder.finish(output),
        builder.finish(joined([output, against, output])),
        names,
        _Each(tuple(member.predict for member in members), tuple(sources), quantile),
        _Each(tuple(member.rounding for member in members), tuple(sources), 1.0),
        replace(first.export, categories=categories, rule=_shared_rule(members), classify=None),
        first.request,
        first._source,
        None,
        None,
        members=members,
        quantile=quantile,
    )


def _shared_rule(members: tuple[TrainedModel, ...]) -> ClassRule:
    rules = [member.export.rule for member in members]
    if any(rule.obstacle or rule.is_multilabel or rule.has_threshold for rule in rules):
        return ClassRule(obstacle="has a member that does not predict the class of its highest output")
    return ClassRule(tie="first" if all(rule.tie for rule in rules) else None)


def _shared_names(members: tuple[TrainedModel, ...]) -> tuple[tuple[str, int], ...] | None:
    # An exporter's name for a whole tensor says nothing about the order of the columns.
    named = [m.input_names for m in members if m.input_names and (len(m.input_names) > 1 or m.export.input_names)]
    shapes = [(member.width, member.graph.output_size) for member in members]
    classes = [member.export.classes for member in members if member.export.classes]
    for what, values in (("numbers of inputs and outputs", shapes), ("input names", named), ("classes", classes)):
        for other in (value for value in values if value != values[0]):
            raise InputError(
                f"The members of an Ensemble differ in their {what}: {values[0]} and {other}. "
                "Train all on the same columns."
            )
    return named[0] if named else None


def _shared_categories(members: tuple[TrainedModel, ...]) -> tuple[Category, ...]:
    """With the labels that every member knows."""
    shared: dict[int, Category] = {}
    for category in (category for member in members for category in member.export.categories):
        known = shared.setdefault(category.column, category)
        shared[category.column] = replace(
            known,
            labels=tuple(label for label in known.labels if label in category.labels),
            unseen=(*known.unseen, *category.unseen),
        )
    return tuple(shared.values())


def _mean(values: Iterable[Tensor]) -> Tensor:
    total, *others = values
    for other in others:
        total = add(total, other)
    return scale(total, 1 / (1 + len(others)))


def _quantile(builder: GraphBuilder, values: list[Tensor], quantile: float) -> Tensor:
    """Sort with one ReLU for each comparison, leaving out those that the quantile does not depend on."""
    position = quantile * (len(values) - 1)
    below, above = math.floor(position), math.ceil(position)
    needed, comparisons = {below, above}, []
    for pair in reversed(list(_sorting_network(len(values)))):
        if needed.intersection(pair):
            needed.update(pair)
            comparisons.append(pair)
    for i, j in reversed(comparisons):
        excess = builder.relu(subtract(values[i], values[j]))
        values[i], values[j] = subtract(values[i], excess), add(values[j], excess)
    return add(scale(values[below], 1 - (position - below)), scale(values[above], position - below))


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's merge exchange."""
    top = 1 << max(count - 1, 1).bit_length() - 1
    bit = top
    while bit:
        span, match, distance = top, 0, bit
        while distance:
            yield from ((i, i + distance) for i in range(count - distance) if i & bit == match)
            distance, span, match = span - bit, span // 2, bit
        bit //= 2
