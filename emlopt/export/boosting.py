"""What LightGBM and XGBoost have in common: category codes, link functions and probabilities."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from numbers import Real

import numpy as np

from emlopt.export.source import as_label
from emlopt.export.table import Lookup, Table
from emlopt.solvers.errors import UnsupportedError

# A model does not record a code that was too rare to split on, so the neighbours of those it names are taken too.
_SPARE_CODES = 16
_MOST_DENSE_CODES = 512


def likely_codes(named: Collection[int]) -> list[int]:
    """The labels of a column of integer codes, from those that the model names."""
    top = max((code for code in named if code < _MOST_DENSE_CODES), default=0)
    return sorted({*range(top + 1 + _SPARE_CODES), *named})


def with_codes(
    table: Table, labelled: Mapping[int, Sequence[Hashable]], coded: Mapping[int, Sequence[float]]
) -> tuple[Table, dict[int, Lookup]]:
    """The table with a code in place of each category, and the levels of those columns.

    Args:
        labelled: The labels of each pandas category, whose code is its position.
        coded: The labels of each column that is its own code.
    """
    parts, order, levels = [table], list(range(table.width)), {}
    for column in sorted({*labelled, *coded}):
        if column in labelled:
            lookup = table.levels(column, [*labelled[column], None], as_pandas=True)
            position = {as_label(label): code for code, label in enumerate(labelled[column])}
            codes = [float(position.get(value, np.nan)) for value in lookup.values]
        else:
            lookup = table.levels(column, [*coded[column], None])
            codes = [float(value) if isinstance(value, Real) else np.nan for value in lookup.values]
        order[column] = table.width + len(levels)
        parts.append(table.looked_up(lookup, np.array(codes)[:, None]))
        levels[column] = parts[-1].levels(0, ())
    return (Table.beside(parts).take(order) if levels else table), levels


def zero_filled(table: Table) -> str:
    """The table's tensor with 0 for each missing value."""
    writer = table.writer
    return writer.node("Where", writer.node("IsNaN", table.tensor), writer.constant(0.0), table.tensor)


def linked(scores: Table, link: str) -> Table:
    """`link` is an ONNX operator of one input, "Step" or "SignedSquare"."""
    writer, tensor = scores.writer, scores.tensor
    if link == "Step":
        return scores.computed(writer.node("Cast", writer.node("Greater", tensor, writer.constant(0.0)), to=11))
    if link == "SignedSquare":
        return scores.computed(writer.node("Mul", tensor, writer.node("Abs", tensor)))
    return scores if link == "Identity" else scores.computed(writer.node(link, tensor))


def probabilities(scores: Table, link: str, name: str, objective: str) -> Table:
    """A classifier's `predict_proba`. Several scores under a sigmoid are one class each against the rest."""
    writer = scores.writer
    if link not in ("Sigmoid", "Softmax", "Step"):
        raise UnsupportedError(
            f"{name} has the objective {objective!r}, so its `predict_proba` does not give probabilities. "
            "Train it with a logistic or softmax objective, or give its Booster."
        )
    if scores.width > 1:
        return linked(scores, link)
    if link == "Step":
        return scores.computed(writer.dense(linked(scores, link).tensor, [[-1.0, 1.0]], [1.0, 0.0]), 2)
    return linked(scores.computed(writer.dense(scores.tensor, [[0.0, 1.0]], [0.0, 0.0]), 2), "Softmax")
