"""scikit-learn's numeric transformers.

Scalers take the library's own steps in its own order, because a later tree's thresholds are pulled back through them.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from emlopt.importers.sklearn.categories import lookup_rows
from emlopt.importers.sklearn.dispatch import as_dense, inverts, refusal, transforms
from emlopt.importers.source import as_label
from emlopt.importers.table import Lookup, Origin, Table

_SCALERS = ("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler")
_ARITHMETIC: dict[str, Any] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Clip": np.clip}
_OPPOSITES = {"Add": "Sub", "Sub": "Add", "Mul": "Div", "Div": "Mul"}
_FUNCTIONS: dict[Any, Callable[[Table], Table]] = {
    None: lambda table: table,
    np.exp: lambda table: table.apply("Exp"),
    np.expm1: lambda table: table.apply("Exp").apply("Sub", 1.0),
    np.negative: lambda table: table.apply("Neg"),
    np.square: lambda table: table.apply("Mul", table),
    np.tanh: lambda table: table.apply("Tanh"),
    expit: lambda table: table.apply("Sigmoid"),
}


def by_column(table: Table, operator: str, *operands: Any) -> Table:
    """Arithmetic with a number for each column, after which a function of a category is still known as one."""

    def moved(column: int, origin: Origin) -> Origin:
        if not isinstance(origin, Lookup):
            return None
        numbers = (operand[column] if np.ndim(operand) else operand for operand in operands)
        values = _ARITHMETIC[operator](np.array(origin.values, dtype=np.float64), *numbers)
        return Lookup(origin.column, tuple(map(as_label, values.tolist())))

    origins = tuple(moved(column, origin) for column, origin in enumerate(table.origins))
    return replace(table.apply(operator, *operands), origins=origins, sparse=table.sparse)


def _scaling_steps(scaler: Any) -> list[tuple[str, Any]]:
    if hasattr(scaler, "min_"):
        return [("Mul", scaler.scale_), ("Add", scaler.min_)]
    centre = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    return [(operator, by) for operator, by in (("Sub", centre), ("Div", scaler.scale_)) if by is not None]


@transforms(*_SCALERS)
def _scaler(scaler: Any, table: Table) -> Table:
    if table.is_float32 and all(isinstance(origin, Lookup) for origin in table.origins):
        return _scaled_in_float32(scaler, table)
    for operator, by in _scaling_steps(scaler):
        reciprocal = table.sparse and operator == "Div"
        table = by_column(table, "Mul", 1 / by) if reciprocal else by_column(table, operator, by)
    return _clipped(table, *getattr(scaler, "feature_range", (-1, 1))) if getattr(scaler, "clip", False) else table


def _scaled_in_float32(scaler: Any, table: Table) -> Table:
    """Asks the scaler itself about an encoder's values, since a tree's threshold may lie right on a rounded one."""
    levels = [table.levels(column, ()) for column in range(table.width)]
    rows = lookup_rows(levels, [np.nan] * table.width).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):
        scaled = as_dense(scaler.transform(csr_array(rows) if table.sparse else rows))
    parts = [table.looked_up(own, scaled[: len(own.values), [column]]) for column, own in enumerate(levels)]
    return replace(Table.beside(parts), sparse=table.sparse, is_float32=True)


def _clipped(table: Table, low: float, high: float) -> Table:
    """A missing value goes round the Clip."""
    writer = table.writer
    gaps = writer.node("IsNaN", table.tensor)
    filled = replace(table, tensor=writer.node("Where", gaps, writer.constant(low), table.tensor))
    clipped = by_column(filled, "Clip", low, high)
    return replace(clipped, tensor=writer.node("Where", gaps, table.tensor, clipped.tensor))


@inverts(*_SCALERS)
def _inverse_scaler(scaler: Any, table: Table) -> Table:
    for operator, by in reversed(_scaling_steps(scaler)):
        table = table.apply(_OPPOSITES[operator], by)
    return table


def _function(transformer: Any, function: Any, arguments: Any, table: Table) -> Table:
    write = next((write for known, write in _FUNCTIONS.items() if known is function), None)
    if write is None or (function is not None and arguments):
        names = ", ".join(known.__name__ for known in _FUNCTIONS if known is not None)
        cause = f"calls `{getattr(function, '__name__', function)}`{' with arguments' if arguments else ''}"
        raise refusal(transformer, cause, f"Use one of {names}, or apply it outside the model.")
    return write(table)


@transforms("FunctionTransformer")
def _function_transformer(transformer: Any, table: Table) -> Table:
    return _function(transformer, transformer.func, transformer.kw_args, table)


@inverts("FunctionTransformer")
def _inverse_function(transformer: Any, table: Table) -> Table:
    return _function(transformer, transformer.inverse_func, transformer.inv_kw_args, table)


@transforms("IncrementalPCA", "PCA")
def _principal_components(pca: Any, table: Table) -> Table:
    # In the precision that it was fitted in, as the library has it.
    offset = np.reshape(pca.mean_, (1, -1)) @ pca.components_.T
    table = table.linear(pca.components_.T, -offset[0])
    if not pca.whiten:
        return table
    deviations = np.sqrt(pca.explained_variance_)
    return table.apply("Div", np.maximum(deviations, np.finfo(deviations.dtype).eps))


@transforms("GaussianRandomProjection", "TruncatedSVD")
def _projection(projection: Any, table: Table) -> Table:
    return table.linear(as_dense(projection.components_).T)


@transforms("CCA", "PLSCanonical", "PLSRegression")
def _latent_scores(pls: Any, table: Table) -> Table:
    return table.apply("Sub", pls._x_mean).apply("Div", pls._x_std).linear(pls.x_rotations_)


@transforms("LinearDiscriminantAnalysis")
def _discriminants(lda: Any, table: Table) -> Table:
    centred = table.apply("Sub", lda.xbar_) if lda.solver == "svd" else table
    return centred.linear(lda.scalings_[:, : lda._max_components])


@transforms("GenericUnivariateSelect", "SelectFdr", "SelectFpr", "SelectFwe", "SelectKBest", "SelectPercentile")
@transforms("RFE", "RFECV", "SelectFromModel", "SequentialFeatureSelector", "VarianceThreshold")
def _selector(selector: Any, table: Table) -> Table:
    return table.take(selector.get_support(indices=True).tolist())


@transforms("PolynomialFeatures")
def _polynomial(polynomial: Any, table: Table) -> Table:
    """One product node for each degree: the monomials of the degree below, times one more column."""
    wanted = [tuple(np.repeat(np.arange(table.width), powers).tolist()) for powers in polynomial.powers_]
    blocks = [table.constants(1.0), table]
    position: dict[tuple[int, ...], int] = {(): 0} | {(column,): 1 + column for column in range(table.width)}
    for degree in range(2, max(map(len, wanted)) + 1):
        monomials = list(dict.fromkeys(factors[:degree] for factors in wanted if len(factors) >= degree))
        lower = Table.beside(blocks).take([position[factors[:-1]] for factors in monomials])
        blocks.append(lower.apply("Mul", table.take([factors[-1] for factors in monomials])))
        position |= {factors: place for place, factors in enumerate(monomials, len(position))}
    return Table.beside(blocks).take([position[factors] for factors in wanted])
