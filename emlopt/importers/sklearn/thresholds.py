"""scikit-learn's classifiers that decide by a threshold of their own. Their outputs are those of the one inside."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.special import logit

from emlopt.importers.class_rule import ClassRule
from emlopt.importers.sklearn.dispatch import in_step, predicts, write_estimator
from emlopt.importers.table import Table

_MOST_VOTES = 10_000


@predicts("FixedThresholdClassifier")
def _fixed(classifier: Any, table: Table) -> Table:
    return _thresholded(classifier, classifier.threshold, classifier.pos_label, table)


@predicts("TunedThresholdClassifierCV")
def _tuned(classifier: Any, table: Table) -> Table:
    return _thresholded(classifier, classifier.best_threshold_, classifier._curve_scorer._get_pos_label(), table)


def _thresholded(classifier: Any, threshold: Any, positive_label: Any, table: Table) -> Table:
    """The positive class is predicted where its response is at least the threshold."""
    member = getattr(classifier, "estimator_", classifier.estimator)
    with in_step("estimator"):
        outputs = write_estimator(member, table)
    positive = 1 if positive_label is None else list(member.classes_).index(positive_label)
    gives_probabilities = hasattr(member, "predict_proba")
    on_probability = gives_probabilities and classifier.response_method != "decision_function"
    threshold = 0.5 * on_probability if threshold == "auto" else float(threshold)
    positive_wins_tie = True
    if not gives_probabilities:
        scores, shift = Table.beside([outputs.constants(0.0), outputs]), threshold
    elif outputs.scores is not None and not on_probability:
        scores, shift = outputs.scores, threshold * outputs.score_unit
    elif not on_probability:
        obstacle = f"has a threshold on the decision function of a {type(member).__name__}, which emlopt cannot read"
        return replace(outputs, rule=ClassRule(obstacle=obstacle))
    elif outputs.scores is not None and 0 < threshold < 1:
        scores, shift = outputs.scores, logit(threshold)
    else:
        # Two probabilities add up to 1, so the lead is twice the distance from the threshold.
        scores, shift = outputs, 2 * float(np.clip(threshold, -1, 2)) - 1
        # A threshold from a grid can lie one rounding step above a share of votes, which then falls short of it.
        share = float(Fraction((shift + 1) / 2).limit_denominator(_MOST_VOTES))
        positive_wins_tie = not 0 < threshold - share < 1e-12
    scores = scores.apply("Sub", shift * np.eye(2)[positive])
    tie_goes_to_last = positive_wins_tie == (positive == 1)
    return replace(outputs, rule=ClassRule(scores.tensor, "last" if tie_goes_to_last else "first", has_threshold=True))
