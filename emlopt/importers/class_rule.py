"""How a classifier's `predict` chooses among its classes, which is not always by the highest output."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from emlopt.solvers.arrays import Bools


@dataclass(frozen=True)
class ClassRule:
    """The class with the highest score is predicted.

    Attributes:
        scores: The ONNX tensor of the scores, if they are not those that the reader finds behind the outputs.
        tie: Which of two classes with equal scores wins, if that is known.
        is_multilabel: Instead, each label whose score is above 0 is predicted.
        has_threshold: The scores are shifted by a decision threshold, which the outputs do not show.
        obstacle: Why no class can be required, as the rest of a sentence that starts with the model's name.
    """

    scores: str | None = None
    tie: Literal["first", "last"] | None = None
    is_multilabel: bool = False
    has_threshold: bool = False
    obstacle: str | None = None


HIGHEST_SCORE = ClassRule(tie="first")
NO_CLASSES = ClassRule(obstacle="predicts a number, not a class")


@dataclass(frozen=True)
class Membership:
    """A classifier's `predict`, as a truth value for each row and class."""

    predict: Callable[[Any], Any]
    classes: tuple[Hashable, ...]

    def __call__(self, table: Any) -> Bools:
        predicted = self.predict(table)
        predicted = predicted.toarray() if issparse(predicted) else np.asarray(predicted)
        if predicted.ndim == 2 and predicted.shape[1] > 1:
            return np.asarray(predicted > 0)
        return np.column_stack([predicted.ravel() == label for label in self.classes])
