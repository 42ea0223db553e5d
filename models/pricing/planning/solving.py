"""The solves behind a plan: the best supported prices, then the best that are likely to gain, then round ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.pricing.planning.decision import allow_rationing
from emlopt.models.pricing.planning.evidence import Reach, reach_of
from emlopt.models.pricing.planning.gain import Prospects
from emlopt.models.pricing.planning.room import Room
from emlopt.models.pricing.planning.rounding import round_neighbours, round_within_rules
from emlopt.models.pricing.planning.rules import Rules
from emlopt.models.pricing.planning.support import Support
from emlopt.models.pricing.planning.ties import Ties
from emlopt.solvers.arrays import Bools, Floats

# A large group of rivals has good prices long before it has a proof, so by default its solves end after this long.
RIVALS_SECONDS = 12.0
# The solves that make a plan safe and round are short, and get this long even if the time is up.
LEAST_SECONDS = 2.0
# Next to nothing depends on which way a price is rounded, so the search for the best way ends after this long.
ROUNDING_SECONDS = 5.0


@dataclass(frozen=True, eq=False)
class Solved:
    """For each offer, the planned `price`, and the `best` estimate of one before the evidence was weighed."""

    price: Floats
    best: Floats
    reach: Reach
    result: "emlopt.Result"


class Solves:
    """The limits of the evidence hold only during a solve, and give way where a rule could not be met within them."""

    def __init__(
        self,
        m: pyo.ConcreteModel,
        prospects: Prospects,
        room: Room,
        support: Support,
        solver: str,
        seconds: float | None,
    ) -> None:
        self._model, self._prospects, self._support, self._solver = m, prospects, support, solver
        self._market, self._ties, self._prices = prospects.market, Ties(m, prospects.market), list(m.price.values())
        self._seconds = RIVALS_SECONDS if seconds is None and any(self._market.rivals) else seconds
        self._spent, product = 0.0, prospects.market.product
        # The user may have changed the bounds, or fixed a price.
        bounds = np.array([(own.value,) * 2 if own.fixed else own.bounds for own in self._prices], dtype=float).T
        self._lower, self._upper = np.where(np.isnan(bounds), [room.lower[product], room.upper[product]], bounds)
        self._support = replace(support, stay=support.stay.clip(self._lower, self._upper))

    def plan(self, rules: Rules) -> Solved:
        result, stay = self._best_supported(), self._support.stay
        best = price = self._values()
        reach = Reach(np.ones(len(best)), np.ones(len(best)), np.zeros(len(best)))
        # With an objective of the user's own, a gain in earnings is beside the point.
        if self._model.earnings.active:
            reach = reach_of(best, self._support, self._prospects, self._ties)
        is_tied = self._ties.is_constrained[self._market.product]
        for share in (reach.share, np.where(reach.forced > 0, 1, reach.share), np.where(is_tied, 1, reach.share)):
            furthest = stay + share * (best - stay)
            if np.allclose(furthest, best, rtol=1e-9, atol=0):
                reach = replace(reach, share=share)
                break
            limited = self._solve(np.minimum(stay, furthest), np.maximum(stay, furthest), LEAST_SECONDS)
            if limited.status != "infeasible":
                result, reach, price = _required(limited), replace(reach, share=share), self._values()
                break
        if not len(rules.ladder) and not len(rules.endings):
            result, price = self._rounded(result, price, is_tied)
        return Solved(price.round(9), best, reach, replace(result, seconds=self._spent))

    def _best_supported(self) -> "emlopt.Result":
        m, support, everything = self._model, self._support, np.ones(len(self._prices), dtype=bool)
        breaks_a_rule = self._ties.broken(support.stay)[self._ties.group[self._market.product]]
        may_rise = breaks_a_rule | self._ties.has_supply
        lower, upper = np.minimum(support.lower, support.stay), np.maximum(support.upper, support.stay)

        def limits(falls: Bools, rises: Bools, ends: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
            strict = np.where(support.responds, [lower, upper], support.stay)
            return np.where(falls, ends[0], strict[0]), np.where(rises, ends[1], strict[1])

        by_rules = self._lower, self._upper
        tied = self._ties.is_constrained[self._market.product]
        attempts = [
            limits(~everything, ~everything, by_rules),
            limits(breaks_a_rule, may_rise, (lower, upper)),
            limits(breaks_a_rule, may_rise, by_rules),
            limits(tied, tied, by_rules),
        ]
        is_limited = self._ties.has_supply or len(m.product_supply)
        if m.component("rationed") is None and (result := self._first_feasible(attempts)):
            return result
        if is_limited and m.component("rationed") is None:
            allow_rationing(m)
        if is_limited and (result := self._first_feasible(attempts[2:])):
            return result
        raise emlopt.InputError(
            "No prices meet all the rules together. Loosen the order between products, or their bounds."
        )

    def _first_feasible(self, attempts: list[tuple[Floats, Floats]]) -> "emlopt.Result | None":
        for position, limits in enumerate(attempts):
            is_new = not position or not np.array_equal(limits, attempts[position - 1])
            if is_new and (result := self._solve(*limits, 0.0)).status != "infeasible":
                return _required(result)
        return None

    def _rounded(self, result: "emlopt.Result", price: Floats, is_tied: Bools) -> tuple["emlopt.Result", Floats]:
        """The solver rounds where plain rounding breaks a constraint. Failing that, tied prices are not rounded."""
        m, (down, up) = self._model, round_neighbours(price, self._market, self._support, self._lower, self._upper)
        rounded = round_within_rules(price, down, up, self._prospects, self._ties)
        is_broken = self._ties.broken(rounded)[self._ties.group[self._market.product]]
        for lower, upper in (np.where(is_broken, [down, up], rounded), np.where(is_tied, [price, price], rounded)):
            with _choosing(m, np.flatnonzero(lower < upper).tolist(), lower, upper):
                final = self._solve(lower, upper, LEAST_SECONDS, ROUNDING_SECONDS if (lower < upper).any() else None)
            if final.objective is not None:
                break
        objective, chosen = _required(final).objective or 0.0, self._values()
        bound = max(result.bound, objective) if m.earnings.active else result.bound
        gap = abs(bound - objective) / max(abs(objective), 1e-10)
        price = np.where(chosen - lower < upper - chosen, lower, upper)
        return replace(result, objective=objective, bound=bound, gap=gap, max_error=final.max_error), price

    def _solve(
        self, lower: Floats, upper: Floats, least_seconds: float, most_seconds: float | None = None
    ) -> "emlopt.Result":
        """Each solve gets two thirds of the time that is left."""
        before = [(price.lower, price.upper) for price in self._prices]
        seconds = self._seconds and max(2 / 3 * (self._seconds - self._spent), least_seconds)
        limits = np.clip([lower, upper], self._lower, self._upper).T.tolist()
        try:
            for price, bounds in zip(self._prices, limits, strict=True):
                price.bounds = bounds
            result = emlopt.solve(self._model, self._solver, min(filter(None, [seconds, most_seconds]), default=None))
        finally:
            for price, bounds in zip(self._prices, before, strict=True):
                price.bounds = bounds
        self._spent += result.seconds
        if result.interrupted and result.objective is None:
            raise KeyboardInterrupt
        return result

    def _values(self) -> Floats:
        return np.array([price.value for price in self._prices])


@contextmanager
def _choosing(m: pyo.ConcreteModel, offers: list[int], down: Floats, up: Floats) -> Iterator[None]:
    """For the while, each of these offers has one of two prices."""
    prices, block = list(m.price.values()), pyo.Block(concrete=True)
    block.goes_up = pyo.Var(offers, domain=pyo.Binary)
    choices = {o: prices[o] == float(down[o]) + float(up[o] - down[o]) * block.goes_up[o] for o in offers}
    block.choice = pyo.Constraint(offers, rule=choices)
    m.add_component("_rounding", block)
    try:
        yield
    finally:
        m.del_component(block)


def _required(result: "emlopt.Result") -> "emlopt.Result":
    if result.objective is None:
        raise emlopt.SolverError(f"The solve ended with the status {result.status}, and no plan. Give it more time.")
    return result
