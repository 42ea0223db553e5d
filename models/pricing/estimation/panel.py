"""The Gaussian posterior of a linear mixed model on a panel of products and periods.

These are Henderson's mixed model equations. Each product's own coefficients touch no other product's, so they are
eliminated in batches, and only the Schur complement over the shared coefficients is factorised.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, Self

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array

from emlopt.solvers.arrays import Bools, Floats, Ints

# The most numbers in one batch of the products' couplings to the shared coefficients.
BATCH = 3_000_000
# Past this many periods, neighbouring ones share an effect, since the work grows with the cube of their number.
MOST_PERIOD_EFFECTS = 1500
PERIODS = "periods"


@dataclass(frozen=True, eq=False)
class Term:
    """Columns whose coefficients have one normal prior around zero.

    Attributes:
        scope: "own" has coefficients for each product, and the others one set for all. The columns of "time" have a
            line for each period, and not for each row. "periods" needs no columns: it is an effect for each period.
        spread: The prior's standard deviation, or the first guess at it.
        belief: How many coefficients' worth of evidence that guess counts for. None keeps the spread as it is.
    """

    scope: Literal["own", "shared", "time", "periods"]
    columns: Floats
    spread: float
    belief: float | None = 0.0


@dataclass(frozen=True, eq=False)
class Posterior:
    """By term: the coefficients' `means`, their `draws` on a last axis, and the degrees of freedom `spent` on them."""

    fitted: Floats
    means: dict[str, Floats]
    draws: dict[str, Floats]
    spent: dict[str, float]


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some products' equations, whitened by their own Cholesky factors, of which `root` holds the inverses."""

    products: Ints
    root: Floats
    coupling: Floats
    moments: Floats


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows are sorted by product. An own term has a line of coefficients even for a product with no rows."""

    product: Ints
    period: Ints
    products: int
    periods: int
    terms: Mapping[str, Term]

    def __getitem__(self, rows: Bools) -> Self:
        terms = {
            name: replace(term, columns=term.columns[rows]) if term.scope in ("own", "shared") else term
            for name, term in self.terms.items()
        }
        return replace(self, product=self.product[rows], period=self.period[rows], terms=terms)

    def size(self, name: str) -> int:
        """How many of a term's coefficients the rows can tell anything about."""
        term = self.terms[name]
        if term.scope == "periods":
            return len(np.unique(self._bin[self.period]))
        return int(term.columns.shape[1]) * (len(self._present) if term.scope == "own" else 1)

    def effect(self, name: str, coefficients: Floats) -> Floats:
        """What one term adds to each row."""
        term = self.terms[name]
        if term.scope == "own":
            return np.asarray(np.einsum("ij,ij->i", term.columns, coefficients[self.product]))
        if term.scope == "periods":
            return coefficients[self._bin[self.period]]
        values = term.columns @ coefficients
        return values[self.period] if term.scope == "time" else values

    def posterior(
        self,
        response: Floats,
        weight: Floats,
        variances: Mapping[str, float],
        drawn: tuple[str, ...] = (),
        draws: int = 0,
        random: np.random.Generator | None = None,
    ) -> Posterior:
        """Each row's `weight` is one over the variance of its noise. The terms in `drawn` get so many joint `draws`."""
        own, shared = self._places("own"), self._places("shared", "time", "periods")
        own_prior, shared_prior = (
            np.array([variances[name] for name, place in places.items() for _ in range(place.start, place.stop)])
            for places in (own, shared)
        )
        precision, moments = self._shared_equations(response, weight)
        precision[np.diag_indices_from(precision)] += 1 / shared_prior
        batches: list[_Batch] = []
        for batch in self._batches(response, weight, own_prior):
            coupling = batch.coupling.reshape(-1, len(moments))
            precision -= coupling.T @ coupling
            moments -= coupling.T @ batch.moments.ravel()
            batches = [batch] if len(batch.products) == len(self._present) else []
        root = dtrtri(cholesky(precision, lower=True), lower=True)[0].T
        shared_mean, shared_variance = root @ (root.T @ moments), (root**2).sum(axis=1)

        def noise(*shape: int) -> Floats:
            # Each draw is followed by its mirror image, so that their mean is exact.
            half = random.standard_normal((*shape, draws // 2)) if random else np.empty((*shape, 0))
            return np.concatenate([half, -half], axis=-1)

        shared_noise = noise(len(root))
        own_mean, own_variance = np.zeros((self.products, len(own_prior))), np.zeros(len(own_prior))
        own_draws = {
            name: noise(self.products, own[name].stop - own[name].start) * variances[name] ** 0.5
            for name in drawn
            if name in own
        }
        for batch in batches or self._batches(response, weight, own_prior):
            back = batch.root.transpose(0, 2, 1)
            own_mean[batch.products] = (back @ (batch.moments - batch.coupling @ shared_mean)[..., None])[..., 0]
            through_shared = (back @ batch.coupling).reshape(-1, len(root)) @ root
            through_shared = through_shared.reshape(batch.coupling.shape)
            own_variance += (back**2).sum(axis=(0, 2)) + np.einsum("ijk,ijk->j", through_shared, through_shared)
            own_noise = noise(*batch.moments.shape)
            for name, values in own_draws.items():
                deviations = back[:, own[name]] @ own_noise - through_shared[:, own[name]] @ shared_noise
                values[batch.products] = own_mean[batch.products, own[name], None] + deviations

        means = {name: own_mean[:, at] for name, at in own.items()} | {n: shared_mean[at] for n, at in shared.items()}
        spent = {name: float((len(self._present) - own_variance / own_prior)[at].sum()) for name, at in own.items()}
        spent |= {name: float((1 - shared_variance / shared_prior)[at].sum()) for name, at in shared.items()}
        shared_draws = {n: means[n][:, None] + root[shared[n]] @ shared_noise for n in drawn if n in shared}
        fitted = np.sum([self.effect(name, coefficients) for name, coefficients in means.items()], axis=0)
        return Posterior(fitted, means, own_draws | shared_draws, spent)

    @cached_property
    def _present(self) -> Ints:
        return np.unique(self.product)

    @cached_property
    def _bin(self) -> Ints:
        """Which effect each period has."""
        return np.arange(self.periods) * min(self.periods, MOST_PERIOD_EFFECTS) // self.periods

    def _places(self, *scopes: str) -> dict[str, slice]:
        names = [name for scope in scopes for name, term in self.terms.items() if term.scope == scope]
        widths = (self._bin[-1] + 1 if name == PERIODS else self.terms[name].columns.shape[1] for name in names)
        return {name: slice(*ends) for name, ends in zip(names, pairwise(accumulate(widths, initial=0)), strict=True)}

    @cached_property
    def _columns(self) -> dict[str, Floats]:
        lines = {"own": len(self.product), "shared": len(self.product), "time": self.periods}
        return {
            scope: np.hstack([np.empty((count, 0)), *(t.columns for t in self.terms.values() if t.scope == scope)])
            for scope, count in lines.items()
        }

    def _over_time(self, by_period: Floats) -> Floats:
        """Sums for each period, on the last axis -> their products with the columns of time and the period effects."""
        parts = [by_period @ self._columns["time"]]
        if PERIODS in self.terms:
            merged = self.periods > MOST_PERIOD_EFFECTS
            starts = np.flatnonzero(np.diff(self._bin, prepend=-1))
            parts.append(np.add.reduceat(by_period, starts, axis=-1) if merged else by_period)
        return np.concatenate(parts, axis=-1)

    def _shared_equations(self, response: Floats, weight: Floats) -> tuple[Floats, Floats]:
        columns, time = self._columns["shared"], self._columns["time"]
        by_period = csr_array((weight, (self.period, np.arange(len(weight)))), (self.periods, len(weight)))
        weighted, period_weight = columns.T * weight, by_period.sum(axis=1)
        across, within = self._over_time((by_period @ columns).T), self._over_time(time.T * period_weight)
        if PERIODS in self.terms:
            effects = np.diag(np.bincount(self._bin, period_weight))
            within = np.vstack([within, np.hstack([within[:, time.shape[1] :].T, effects])])
        precision = np.block([[weighted @ columns, across], [across.T, within]])
        return precision, np.concatenate([weighted @ response, self._over_time(by_period @ response)])

    def _batches(self, response: Floats, weight: Floats, prior: Floats) -> Iterator[_Batch]:
        own, shared, width = self._columns["own"], self._columns["shared"], len(prior)
        starts = np.append(np.searchsorted(self.product, self._present), len(weight))
        at_once = max(BATCH // (width * (self.periods + shared.shape[1] + self._columns["time"].shape[1])), 1)
        for first in range(0, len(self._present), at_once):
            products, ends = self._present[first : first + at_once], starts[first : first + at_once + 1]
            rows = slice(ends[0], ends[-1])
            weighted = own[rows] * weight[rows, None]
            right = np.column_stack([own[rows], shared[rows], response[rows]])
            sums = np.array([weighted[a:b].T @ right[a:b] for a, b in pairwise((ends - ends[0]).tolist())])
            cell = np.repeat(np.arange(len(products)), np.diff(ends)) * self.periods + self.period[rows]
            cells = csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))), (len(sums) * self.periods, len(cell)))
            by_period = (cells @ weighted).reshape(len(products), self.periods, width).transpose(0, 2, 1)
            over_time = self._over_time(by_period.reshape(-1, self.periods)).reshape(len(products), width, -1)
            root = np.linalg.inv(np.linalg.cholesky(sums[..., :width] + np.diag(1 / prior)))
            coupling = root @ np.concatenate([sums[..., width:-1], over_time], axis=-1)
            yield _Batch(products, root, coupling, (root @ sums[..., -1:])[..., 0])
