"""Constraints that make a classifier predict a given class."""

import math
from itertools import product
from numbers import Real
from typing import Any

from pyomo.core import ConstraintList, Var
from pyomo.core.expr.numvalue import NumericValue

from emlopt.entries import label_position
from emlopt.solvers.errors import InputError

# At a tie the model might predict the other class, so a required class always leads by this much.
SMALLEST_MARGIN = 1e-4


def write_leads(predictor: Any, label: Any, margin: Any) -> None:
    """See `Predictor.require_class`."""
    if not predictor.is_constructed():
        raise InputError(
            f"The Predictor {predictor.name} is not part of a concrete model yet. Call require_class after adding it "
            "to one, or on the result of create_instance()."
        )
    declaration, trained = predictor.declaration, predictor.declaration.trained
    count, rows = trained.scored.output_size - trained.graph.output_size, range(len(declaration.rows))
    classes = trained.export.classes or tuple(range(count))
    labels = list(label) if isinstance(label, list | tuple) or getattr(label, "shape", None) else [label] * len(rows)
    if len(classes) != count or len(labels) != len(rows):
        raise InputError(
            f"{predictor.name} has {len(rows)} rows and {count} scores a row, but there are {len(labels)} labels among "
            f"{len(classes)} classes. Give one label, or one for each row, to a classifier with one target."
        )
    if not (isinstance(margin, NumericValue) or (isinstance(margin, Real) and 0 <= float(margin) < math.inf)):
        raise InputError(
            f"The margin for {predictor.name} is {margin}. Give one number of at least 0, one Param or one Var."
        )
    what = f"The class required of {predictor.name}"
    wanted = {row: label_position(own, classes, what) for row, own in enumerate(labels) if own is not None}
    if predictor.component("encoding") is not None and not declaration.scores:
        predictor.del_component("encoding")
        predictor.placeholder.activate()
    if not declaration.scores:
        predictor.score = Var(rows, classes) if declaration.many else Var(classes)
        flat = list(predictor.score.values())
        declaration.scores = [flat[row * count : (row + 1) * count] for row in rows]
    predictor.del_component("leads")
    predictor.leads = ConstraintList()
    leads = [max(float(margin), SMALLEST_MARGIN) if isinstance(margin, Real) else margin]
    if isinstance(margin, NumericValue) and not margin.is_potentially_variable():
        leads.append(SMALLEST_MARGIN)
    for row, position in wanted.items():
        scores = declaration.scores[row]
        for other, lead in product(scores[:position] + scores[position + 1 :], leads):
            predictor.leads.add(scores[position] - other >= lead)
