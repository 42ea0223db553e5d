"""Exporting and running a model that predicts from a table: scikit-learn, LightGBM and XGBoost."""

import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from emlopt.importers.class_rule import ClassRule, Membership
from emlopt.importers.source import Category, Export, Layout, Tensors, as_label
from emlopt.importers.table import Table, TableWriter


def export_table(
    write: Callable[[Table], Table],
    predict: Callable[[Any], Any],
    width: int,
    names: Sequence[str],
    layout: Layout,
    classifier: Any = None,
) -> Export:
    """`write` adds the model's nodes. `predict` is its own code, for an array or a DataFrame, and can be pickled."""
    writer = TableWriter(width, layout)
    outputs = write(writer.table)
    model = writer.finish(outputs.tensor)
    categories = tuple(writer.categories.values())
    runner = _TableRunner(predict, tuple(names), categories, frozenset(writer.missing_as_none))
    widths = tuple((str(name), 1) for name in names)
    export = Export(model, runner, widths, categories, rule=outputs.rule, readings=tuple(writer.readings))
    if classifier is None:
        return export
    if np.ndim(classifier.classes_[0]):
        return replace(export, rule=ClassRule(obstacle="predicts a class for each of several targets"))
    classes = tuple(map(as_label, classifier.classes_))
    classify = replace(runner, predict=Membership(classifier.predict, classes))
    # A multi-label classifier does not choose among its classes.
    names_outputs = not outputs.rule.is_multilabel and len(classes) == max(outputs.width, 2)
    return replace(export, classes=classes if names_outputs else None, classify=classify)


@dataclass(frozen=True)
class _TableRunner:
    predict: Callable[[Any], Any]
    names: tuple[str, ...]
    categories: tuple[Category, ...]
    missing_as_none: frozenset[int]

    def __call__(self, inputs: Tensors, outputs: Sequence[str]) -> list[NDArray[Any]]:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            predicted = self.predict(self._table(*inputs.values()))
        # A classifier with several outputs gives a list of arrays.
        parts = predicted if isinstance(predicted, list) else [predicted]
        return [part.toarray() if issparse(part) else np.asarray(part) for part in parts]

    def _labels(self, category: Category, one_hot: NDArray[Any]) -> list[Any]:
        missing = None if category.column in self.missing_as_none else np.nan
        return [missing if (label := category.labels[i]) is None else label for i in one_hot.argmax(axis=1)]

    def _table(self, numbers: NDArray[Any], *one_hots: NDArray[Any]) -> Any:
        chosen = {
            category: self._labels(category, one_hot)
            for category, one_hot in zip(self.categories, one_hots, strict=True)
        }
        numeric = {category for category in chosen if category.is_numeric and None not in chosen[category]}
        if not self.names and not any(category.as_pandas for category in chosen):
            table = numbers.astype(float if len(numeric) == len(chosen) else object)
            for category, labels in chosen.items():
                table[:, category.column] = labels
            return table
        import pandas as pd

        columns: dict[Any, Any] = dict(enumerate(numbers.T))
        for category, labels in chosen.items():
            if category.as_pandas:
                known = [label for label in category.labels if label is not None]
                columns[category.column] = pd.Categorical(labels, categories=known)
            else:
                columns[category.column] = pd.Series(labels, dtype=None if category in numeric else object)
        return pd.DataFrame(columns).set_axis(self.names or range(len(columns)), axis=1)
