"""Comparing an import with the library's own predictions on the user's kind of table."""

import numpy as np

from emlopt.graph.evaluate import evaluate
from emlopt.importers.source import as_label
from emlopt.importers.trained import load_model


def graph_predictions(model, table):
    """What the imported graph gives for each row of an array or DataFrame, which may hold labels and NaN."""
    rows = np.asarray(table, dtype=object).tolist()
    trained, results = load_model(model, len(rows[0])), []
    for row in rows:
        one_hots = []
        for category in trained.export.categories:
            chosen = category.labels.index(as_label(row[category.column]))
            one_hots += np.eye(len(category.labels))[chosen].tolist()
            row[category.column] = category.numbers[chosen]
        missing = tuple(i for i, value in enumerate(row) if as_label(value) is None)
        point = [0.0 if i in missing else float(value) for i, value in enumerate(row)] + one_hots
        results.append(evaluate(trained.without(missing).graph, np.array([point]))[0])
    return np.array(results)
