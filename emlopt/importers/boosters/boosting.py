"""What LightGBM and XGBoost have in common: category codes, link functions and probabilities."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
from onnx import TensorProto

from emlopt.importers.class_rule import NO_CLASSES, ClassRule
from emlopt.importers.source import as_label
from emlopt.importers.table import Lookup, Raw, Table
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
    parts, order = [table], list(range(table.width))
    levels: dict[int, Lookup] = {}
    for column in sorted({*labelled, *coded}):
        if column in labelled:
            labels, origin = [*labelled[column], None], table.origins[column]
            if isinstance(origin, Raw):
                # `levels` would make Python integers of NumPy's, and XGBoost insists on the type it was trained on.
                table.writer.declare(origin.column, labels, as_pandas=True)
            lookup = table.levels(column, labels, as_pandas=True)
            position = {as_label(label): code for code, label in enumerate(labelled[column])}
            codes = [float(position.get(value, np.nan)) for value in lookup.values]
        else:
            lookup = table.levels(column, [*coded[column], None])
            codes = [float(value) if isinstance(value, Real) else np.nan for value in lookup.values]
        order[column] = table.width + len(levels)
        parts.append(table.looked_up(lookup, np.array(codes)[:, None]))
        levels[column] = parts[-1].levels(0, ())
    return (Table.beside(parts).take(order) if levels else table), levels


def zero_filled(table: Table) -> Table:
    """The table with 0 for each missing value."""
    return table.apply("IsNaN").apply("Where", 0.0, table)


def linked(scores: Table, link: str) -> Table:
    """`link` is an ONNX operator of one input, "Step" or "SignedSquare"."""
    if link == "Step":
        return scores.computed(scores.writer.node("Cast", scores.apply("Greater", 0.0).tensor, to=TensorProto.DOUBLE))
    if link == "SignedSquare":
        return scores.apply("Mul", scores.apply("Abs"))
    if link == "Softmax":
        return scores.softmax()
    return scores if link == "Identity" else scores.apply(link)


def predictions(scores: Table, link: str, gives_log_odds: bool) -> Table:
    """The `predict` of a Booster or a regressor. `gives_log_odds` says that scores without a link stand for classes."""
    outputs = linked(scores, link)
    if link == "Step" and scores.width == 1:
        return replace(outputs, rule=ClassRule(outputs.apply("Sub", 0.5).tensor, "first"))
    is_number = scores.width == 1 and link != "Sigmoid" and not gives_log_odds
    return replace(outputs, rule=NO_CLASSES) if is_number else outputs


def probabilities(scores: Table, link: str, name: str, objective: str) -> Table:
    """A classifier's `predict_proba`. Several scores under a sigmoid are one class each against the rest."""
    if link not in ("Sigmoid", "Softmax", "Step"):
        raise UnsupportedError(
            f"{name} has the objective {objective!r}, so its `predict_proba` does not give probabilities. "
            "Train it with a logistic or softmax objective, or give its Booster."
        )
    if scores.width > 1:
        return linked(scores, link)
    return linked(scores, link).linear(np.array([[-1.0, 1.0]]), [1.0, 0.0]) if link == "Step" else scores.softmax()
