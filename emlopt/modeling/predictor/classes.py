"""Constraints that make a classifier predict a given class."""

import math
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
from pyomo.core import ConstraintList, NonNegativeIntegers, Param, Var
from pyomo.core.expr.numvalue import NumericValue

from emlopt.graph.steps import is_stepwise, smallest_nonzero_sum, tree_terms
from emlopt.importers.trained import TrainedModel
from emlopt.modeling.predictor.entries import label_position
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError

# With this margin, the class is just predicted.
SMALLEST_MARGIN = 0.0
# Where scores vary continuously, a smaller lead could be lost to the model's rounding.
_CONTINUOUS_LEAD = 1e-4
# For trees with too many sums of leaves to list: ten times a solver's tolerance.
_STEP_LEAD = 1e-5
# A constraint on steps is scaled until the least step is this large, far above a solver's tolerance.
_VISIBLE_STEP = 1e-3
# As a share of the least step, how far below 0 rounding may leave a tie.
_TIE_ROOM = 1e-4


def write_leads(predictor: Any, label: Any, margin: Any) -> None:
    """See `Predictor.require_class`."""
    if not predictor.is_constructed():
        raise InputError(
            f"The Predictor {predictor.name} is not part of a concrete model yet. Call require_class after adding it "
            "to one, or on the result of create_instance()."
        )
    declaration, trained = predictor.declaration, predictor.declaration.trained
    if obstacle := trained.export.rule.obstacle:
        raise InputError(
            f"{trained.name} {obstacle}, so no class can be required of {predictor.name}. Constrain its outputs."
        )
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
    wanted = {row: label_position(label, classes, what) for row, label in enumerate(labels) if label is not None}
    if predictor.component("encoding") is not None and not declaration.scores:
        predictor.del_component("encoding")
        predictor.placeholder.activate()
    if not declaration.scores:
        predictor.score = Var(rows, classes) if declaration.many else Var(classes)
        flat = list(predictor.score.values())
        declaration.scores = [flat[row * count : (row + 1) * count] for row in rows]
    predictor.del_component("leads")
    predictor.del_component("required")
    predictor.leads = ConstraintList()
    # A margin that is a decision may be 0 or less, and then no class is promised.
    is_decision = isinstance(margin, NumericValue) and margin.is_potentially_variable()
    promised = {} if is_decision else wanted
    predictor.required = Param(list(promised), initialize=promised, within=NonNegativeIntegers)
    least = {position: _least_leads(trained, position) for position in set(wanted.values())}
    for row, position in wanted.items():
        scores = declaration.scores[row]
        for rival, (least_lead, scale) in least[position].items():
            lead = scores[position] if rival is None else scores[position] - scores[rival]
            if not isinstance(margin, Real):
                predictor.leads.add(lead >= margin)
            if not is_decision:
                needed = max(float(margin), least_lead) if isinstance(margin, Real) and margin else least_lead
                predictor.leads.add(scale * lead >= scale * needed)


def _least_leads(trained: TrainedModel, position: int) -> dict[int | None, tuple[float, float]]:
    """For each rival, the lead at which `predict` prefers this class, and a scale for that constraint.

    A label of a multi-label model has one rival, None, whose score is 0.
    """
    rule, graph, outputs = trained.export.rule, trained.scored, trained.graph.output_size
    rivals = (
        [None] if rule.is_multilabel else [rival for rival in range(graph.output_size - outputs) if rival != position]
    )
    leads: dict[int | None, tuple[float, float]] = dict.fromkeys(rivals, (_CONTINUOUS_LEAD, 1.0))
    for rival in rivals if rule.tie else ():
        weights = np.zeros(graph.output_size)
        weights[outputs + position] = 1
        if rival is not None:
            weights[outputs + rival] = -1
        terms = tree_terms(graph, weights)
        if terms is None and not is_stepwise(graph):
            continue
        step = _least_step(terms)
        wins_tie = rival is not None and (position < rival) == (rule.tie == "first")
        leads[rival] = -_TIE_ROOM * step if wins_tie else step, max(1.0, _VISIBLE_STEP / step)
    return leads


def _least_step(terms: list[Floats] | None) -> float:
    """A lead between a tie and the least true lead of a sum of trees."""
    if terms is None:
        return _STEP_LEAD
    if (smallest := smallest_nonzero_sum(terms)) is not None:
        return min(smallest / 2, _CONTINUOUS_LEAD)
    return _STEP_LEAD * min(1.0, sum(float(np.abs(term).max()) for term in terms))


def misclassified_rows(predictor: Any, rows: list[int], points: Floats, trained: TrainedModel) -> list[int]:
    """Those of the `rows` that the user's own object does not assign their required class.

    `points` has the graph's flat inputs, with one line for each of the rows. `trained` is their model as it is now.
    """
    required, leads = predictor.component("required"), predictor.component("leads")
    if required is None or leads is None or not len(required):
        return []
    # Every row has equally many constraints, and one that the user has switched off promises nothing.
    is_active = np.reshape([constraint.active for constraint in leads.values()], (len(required), -1))
    promised = set(compress(required.keys(), map(all, is_active)))
    predicted = zip(rows, trained.predicted_classes(points), strict=True)
    return [row for row, is_predicted in predicted if row in promised and not is_predicted[required[row]]]
