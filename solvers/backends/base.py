"""The part of a solve that is the same on every solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from emlopt import tolerances
from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.backend import Outcome, Settings, Status
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.backends.rays import directions, has_ray, is_ray, point_and_step
from emlopt.solvers.backends.starts import tidy_start
from emlopt.solvers.backends.watch import Watch, watching, with_true_infinity
from emlopt.solvers.errors import UnsupportedError
from emlopt.solvers.program.magnitudes import check_program
from emlopt.solvers.program.program import Program

INFEASIBLE = Outcome(Status.infeasible, None, math.inf)
UNBOUNDED = Outcome(Status.unbounded, None, -math.inf)
NO_SOLUTION = Outcome(Status.no_solution, None, -math.inf)


class BaseBackend(ABC):
    """Implements `Backend` around `_run`, which is all that a solver has to supply."""

    name: str
    takes_products: bool
    takes_ordered_sets: bool
    is_parallel = False

    @abstractmethod
    def _run(self, program: Program, settings: Settings, watch: Watch) -> Outcome:
        """Solve a program that has columns and no crossed bounds, in the time left on `watch`.

        A start lies within the bounds. `UNBOUNDED` may stand for "infeasible or unbounded".
        """

    def _may_miss_rays(self, program: Program) -> bool:
        """Whether the solver is known to call such a program optimal when it is unbounded."""
        return bool(program.ordered_sets)

    def solve(self, program: Program, settings: Settings) -> Outcome:
        self._check_capabilities(program)
        check_program(program)
        if settings.seconds <= 0:
            return NO_SOLUTION
        tidy = _with_tidy_bounds(program, tolerance(settings))
        if tidy is None:
            return INFEASIBLE
        if tidy.size == 0:
            return Outcome(Status.optimal, np.empty(0), tidy.offset)
        settings = replace(settings, start=tidy_start(tidy, settings.start))
        with watching(settings) as watch:
            outcome = self._run_around_far_bounds(tidy, settings, watch)
            if outcome.status is Status.unbounded:
                outcome = self._unbounded_if_feasible(tidy, settings, watch)
            elif outcome.x is not None and self._may_miss_rays(tidy):
                outcome = self._unless_unbounded(outcome, tidy, settings, watch)
        if outcome.x is not None:
            x = _with_exact_products(tidy, outcome.x)
            outcome = replace(outcome, x=x, bound=min(outcome.bound, tidy.objective(x)))
        return replace(outcome, interrupted=watch.interrupted, nodes=watch.nodes)

    def _check_capabilities(self, program: Program) -> None:
        for needed, taken, what in (
            (len(program.products), self.takes_products, "products of variables"),
            (len(program.ordered_sets), self.takes_ordered_sets, "SOS constraints"),
        ):
            if needed and not taken:
                raise UnsupportedError(
                    f'Solver "{self.name}" does not take {what}. Use solver="gurobi" or solver="scip".'
                )

    def _run_around_far_bounds(self, program: Program, settings: Settings, watch: Watch) -> Outcome:
        """Far bounds mostly stand for none, so they are left out unless the solution needs them."""
        opened = _without_far_bounds(program)
        if opened is program:
            return self._run(program, settings, watch)
        far = (opened.lower < program.lower) | (opened.upper > program.upper)
        if not has_ray(directions(opened)):
            outcome = self._run(opened, settings, watch)
            if outcome.x is None or ((outcome.x >= program.lower) & (outcome.x <= program.upper))[far].all():
                return outcome
        if not (far & program.integer).any():
            return self._run(program, settings, watch)
        return self._run_on_far_integers(program, opened, settings, watch)

    def _run_on_far_integers(self, program: Program, opened: Program, settings: Settings, watch: Watch) -> Outcome:
        """Such a search is trusted for its solution only. The bound is that of the LP relaxation."""
        relaxed = WarmLp(program).solve(watch.seconds_left)
        with watch.without_reports():
            outcome = self._run(program, settings, watch)
            if outcome.status is Status.unbounded and relaxed.status is Status.unbounded:
                return outcome
            if outcome.status is Status.infeasible and (
                relaxed.status is Status.infeasible
                or self._run(replace(opened, cost=np.zeros(opened.size)), settings, watch).status is Status.infeasible
            ):
                return outcome
        bound = relaxed.objective if relaxed.status is Status.optimal else -math.inf
        objective = math.inf if outcome.x is None else program.objective(outcome.x)
        proven = objective - bound <= max(settings.gap * abs(objective), settings.absolute_gap)
        return search_outcome(outcome.x, bound, proven=proven)

    def _unbounded_if_feasible(self, program: Program, settings: Settings, watch: Watch) -> Outcome:
        # Even a plain "unbounded" may only mean that the relaxation has a ray.
        costless = replace(program, cost=np.zeros(program.size))
        with watch.without_reports():
            outcome = self._run_around_far_bounds(costless, settings, watch)
        if outcome.x is not None:
            return UNBOUNDED
        return NO_SOLUTION if outcome.status is Status.no_solution else INFEASIBLE

    def _unless_unbounded(self, outcome: Outcome, program: Program, settings: Settings, watch: Watch) -> Outcome:
        steps = directions(program)
        if not has_ray(steps):
            return outcome
        if not program.ordered_sets:
            return UNBOUNDED
        with watch.without_reports():
            search = self._run(point_and_step(program, steps), replace(settings, start=None), watch)
        if search.x is not None and is_ray(steps, search.x[: program.size]):
            return UNBOUNDED
        return outcome if search.status is Status.optimal else Outcome(Status.feasible, outcome.x, -math.inf)


def tolerance(settings: Settings) -> float:
    """For both feasibility and integrality."""
    return 1e-9 if settings.strict else 1e-6


def solver_seed(settings: Settings) -> int:
    """Within the range that every solver takes."""
    return int(settings.seed) % 10**9


def product_sides(program: Program) -> Iterator[tuple[int, int, int, bool, bool]]:
    """Each product `(w, a, b)`, with whether it needs `w >= a * b` and whether it needs `w <= a * b`."""
    if len(program.products):
        downward, upward = program.variable_locks()
        for product, left, right in program.products.tolist():
            yield product, left, right, bool(downward[product]), bool(upward[product])


def search_outcome(x: Floats | None, bound: float, *, proven: bool) -> Outcome:
    """The outcome of a search that reached the gap (`proven`) or was stopped."""
    if x is None:
        return Outcome(Status.no_solution, None, with_true_infinity(bound))
    return Outcome(Status.optimal if proven else Status.feasible, x, with_true_infinity(bound))


def _with_tidy_bounds(program: Program, slack: float) -> Program | None:
    """Round integer bounds and uncross bounds within `slack`. None if the bounds alone are infeasible."""
    lower = np.where(program.integer, np.ceil(program.lower - slack), program.lower)
    upper = np.where(program.integer, np.floor(program.upper + slack), program.upper)
    empty = np.diff(program.matrix.indptr) == 0
    if (
        _crossed(lower, upper, slack)
        or _crossed(program.row_lower, program.row_upper, slack)
        or (empty & ((program.row_lower > slack) | (program.row_upper < -slack))).any()
    ):
        return None
    row_lower = np.minimum(program.row_lower, program.row_upper)
    return replace(program, lower=np.minimum(lower, upper), upper=upper, row_lower=row_lower)


def _without_far_bounds(program: Program) -> Program:
    """The program itself if it has none, or no integers. Products and ordered sets keep the bounds that they need."""
    loose = np.full(program.size, program.integer.any())
    for columns in (program.products, *(ordered.columns for ordered in program.ordered_sets)):
        loose[columns] = False
    lower = np.where(
        loose & (program.lower <= -tolerances.FAR_BOUND) & (program.upper > -tolerances.FAR_BOUND),
        -math.inf,
        program.lower,
    )
    upper = np.where(
        loose & (program.upper >= tolerances.FAR_BOUND) & (program.lower < tolerances.FAR_BOUND),
        math.inf,
        program.upper,
    )
    unchanged = np.array_equal(lower, program.lower) and np.array_equal(upper, program.upper)
    return program if unchanged else replace(program, lower=lower, upper=upper)


def _crossed(lower: Floats, upper: Floats, slack: float) -> bool:
    return bool(((lower > upper + slack) | (lower == math.inf) | (upper == -math.inf)).any())


def _with_exact_products(program: Program, x: Floats) -> Floats:
    """A solver leaves a product column slack on the side where it cannot gain."""
    product, left, right = program.products.T
    x = x.copy()
    # One pass for each level of products that are themselves factors.
    for _ in product:
        exact = x[left] * x[right]
        if np.array_equal(x[product], exact):
            break
        x[product] = exact
    return x
