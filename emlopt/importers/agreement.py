"""Comparing an exported graph with the predictions of the model that it came from."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from emlopt.graph.evaluate import evaluate
from emlopt.graph.forest import LEAF
from emlopt.graph.nodes import Graph, Trees
from emlopt.graph.splits import plain_features
from emlopt.importers.native import Native
from emlopt.importers.rounding import Rounding, disturbed_graphs, rounding_unit
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.errors import InputError, UnsupportedError

# The range of the training data is unknown.
_SCALES = np.repeat([0.0, 1e-4, 1e-2, 1.0, 10.0, 1e2, 1e4, 1e6], [1, 3, 4, 12, 6, 6, 4, 4])
# Probes must agree with room to spare, so that rounding does not fail a solution later.
_COMFORTABLE = 0.25
_THRESHOLD_PROBES = 40
_CHUNK_ENTRIES = 2**23


def probe_points(native: Native, graph: Graph) -> Floats:
    random = np.random.default_rng(0)
    points = random.standard_normal((len(_SCALES), graph.input_size)) * _SCALES[:, None]
    points[::3] = np.abs(points[::3])
    if graph.has(Trees):
        points = np.vstack([points, _beside_thresholds(graph, random)])
    return native.representable(points)


def _beside_thresholds(graph: Graph, random: np.random.Generator) -> Floats:
    """Points whose inputs are each on a threshold of a tree, or the next float past it."""
    points = random.standard_normal((_THRESHOLD_PROBES, graph.input_size))
    for node in graph.nodes:
        if not isinstance(node, Trees):
            continue
        forest, (source, sign) = node.forest, plain_features(graph, node)
        splits = np.flatnonzero((forest.feature != LEAF) & (np.abs(forest.threshold) < 1e30))
        splits = splits[sign[forest.feature[splits]] != 0]
        for point in points if len(splits) else ():
            chosen = random.choice(splits, 4 * len(source))
            past = np.nextafter(forest.threshold[chosen], np.inf)
            values = np.where(random.random(len(chosen)) < 0.5, forest.threshold[chosen], past)
            point[source[forest.feature[chosen]]] = values * sign[forest.feature[chosen]]
    return points


def misfit(predicted: Floats, points: Floats, rounding: Rounding) -> Floats:
    """The error of each output, as a share of what rounding explains."""
    with np.errstate(all="ignore"):
        rows = _CHUNK_ENTRIES // sum(node.size for node in rounding.graph.nodes)
        error = np.empty(predicted.shape)
        for chunk in chunks(len(points), rows):
            error[chunk] = np.abs(predicted[chunk] - evaluate(rounding.graph, points[chunk]))
        share = error / (rounding(points) + np.finfo(np.float64).tiny)
    # At the large scales the model's own precision may overflow.
    overflowed = ~(np.abs(predicted) < 1e30) & (np.abs(points).max(axis=1, keepdims=True) > 0)
    return np.where(overflowed, 0.0, np.nan_to_num(share, nan=np.inf))


def check_export(model: onnx.ModelProto, graph: Graph, native: Native) -> tuple[Native, Rounding]:
    """How to run the model and how far it may round, such that it agrees with the graph."""
    points = probe_points(native, graph)
    rounding = Rounding(graph, rounding_unit(model))
    batched = None
    with suppress(InputError):
        batched = native(points)
        # A model that branches on its whole input may take another branch for one row than for the batch.
        lone = points[[points.sum(axis=1).argmin()]]
        if not misfit(native(lone), lone, rounding).max() <= 1:
            batched = None
        elif (worst := float(misfit(batched, points, rounding).max())) <= _COMFORTABLE:
            return native, rounding.after_seeing(worst)

    by_row = replace(native, takes_batches=False)
    predicted = by_row(points)
    # A disturbed input of a comparison could take its other side, which would excuse any error.
    if misfit(predicted, points, rounding).max() > _COMFORTABLE and not graph.has_jumps:
        rounding = replace(rounding, disturbed=disturbed_graphs(model, native.name, rounding.unit, native.missing))
    if batched is not None and misfit(batched, points, rounding).max() <= 1:
        return native, rounding
    for row, output in np.argwhere(misfit(predicted, points, rounding) > 1):
        point = np.array2string(points[row], precision=4, threshold=8, separator=", ", max_line_width=200)
        raise UnsupportedError(
            f"{native.name} disagrees with its export: at {point} it predicts {predicted[row, output]:.9g}, and "
            f"the export {evaluate(graph, points)[row, output]:.9g}. It does something that the export lacks, "
            "such as branching on its input, drawing random numbers or computing in NumPy: remove that."
        )
    return by_row, rounding
