"""Simulated annealing over an assignment (Kirkpatrick, Gelatt and Vecchi 1983, "Optimization by simulated annealing").

A walk swaps the places of two groups, or moves one, and judges each move on the true models. It takes a worse
assignment with a chance that falls as it cools. Minima and floors in the cost are blurred at first, so that a move
which only comes closer to a gain already counts.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from emlopt import tolerances, tuning
from emlopt.methods.budget import Budget
from emlopt.methods.decomposition.blocks import collapsible_batches, is_decomposable
from emlopt.methods.heuristics.annealing_kernel import (
    ALLOWED,
    CHANGE_SUM,
    SINGLE_MOVE,
    SOFT_FLOOR,
    SOFT_MINIMUM,
    TRIED,
    Flow,
    Moves,
    anneal,
)
from emlopt.methods.heuristics.assignment import find_assignment
from emlopt.methods.heuristics.completion import derive
from emlopt.methods.jit_cache.compiler import runs_compiled
from emlopt.methods.method import Fit, Method, Role, Run, Step
from emlopt.methods.spatial.circuit import Circuit
from emlopt.methods.spatial.units import Wired
from emlopt.methods.state import SolveState
from emlopt.presolve.problem import Problem
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.program.propagate import propagated


class Assignment(NamedTuple):
    """`choices` (groups, places) are the binaries' columns, or -1. `wired` computes all else from them."""

    choices: Ints
    wired: Wired


def assignment_of(problem: Problem) -> Assignment | None:
    original = problem.original
    if (
        original.ordered_sets
        or original.integer.sum() < 2 * tuning.ASSIGNMENT_FEWEST_GROUPS
        or find_assignment(original) is None
    ):
        return None
    if problem.structure(collapsible_batches) == problem.nonlinear:
        return None
    implied = propagated(original)
    lower, upper = np.where(original.integer, [implied.lower, implied.upper], [original.lower, original.upper])
    program = replace(original, lower=lower, upper=upper)
    choices = find_assignment(program)
    if choices is None or _are_categories(choices, problem):
        return None
    wired = derive(program, problem.batches, choices[choices >= 0])
    return None if wired is None else Assignment(choices, wired)


def _are_categories(choices: Ints, problem: Problem) -> bool:
    """Whether the groups are the labels of many blocks, which the decomposition solves exactly."""
    feeds_a_model = any(np.isin(batch.inputs, choices).any() for batch in problem.nonlinear)
    return feeds_a_model and problem.structure(is_decomposable)


class AnnealingRun(Run):
    """One walk for each thread, with seeds of their own."""

    weight = tuning.ANNEALING_WEIGHT

    def __init__(self, assignment: Assignment, state: SolveState) -> None:
        self.most_threads = state.budget.threads
        self._state = state
        self._units = assignment.wired.units
        self._flow = _flow(assignment.wired.circuit)
        self._walks = [
            _Walk(assignment.wired, assignment.choices, state, stream) for stream in range(self.most_threads)
        ]
        self._stages: list[Iterator[None]] = []

    def step(self, budget: Budget) -> Step:
        if not self._stages:
            if not self._find_first():
                return Step.GAVE_UP
            deadline = time.perf_counter() + tuning.ANNEALING_TIME_SHARE * self._state.budget.seconds_left
            self._stages = [walk.stages(self._flow, deadline) for walk in self._walks]
        step_budget = budget.part()

        def is_through(stages: Iterator[None]) -> bool:
            return not any(step_budget.is_over for _ in stages)

        with ThreadPoolExecutor(budget.threads) as threads:
            try:
                through = list(threads.map(is_through, self._stages[: budget.threads]))
            finally:
                step_budget.stop()
        self._stages = [stages for stages, is_done in zip_longest(self._stages, through) if not is_done]
        least = min(float(walk.best_cost[0]) for walk in self._walks)
        if self._stages and least - self._state.bound > self._state.allowance(least):
            return Step.MORE_TO_DO
        self.close()
        return Step.GAVE_UP

    def close(self) -> None:
        walks = self._walks
        self._walks = []
        for walk in sorted(walks, key=lambda walk: walk.best_cost[0]):
            if walk.best_cost[0] < self._state.objective:
                self._state.submit(walk.best_values(self._flow)[self._units])

    def _find_first(self) -> bool:
        """The walk does not see the constraints that were left out, so it is of no use if they forbid what it finds."""
        state = self._state
        walk = self._walks[0]
        state.update_dual_bound(propagated(state.problem.presolved).least_on_bounds())
        first = state.repairer.repair(walk.best_values(self._flow)[self._units]) if walk.sample(self._flow) else None
        if first is not None:
            state.submit(first)
        return first is not None


def load_annealing(assignment: Assignment, state: SolveState) -> None:
    """Load or compile the kernel for these types, by a walk of no steps."""
    if not getattr(anneal, "signatures", None):
        _Walk(assignment.wired, assignment.choices, state, stream=0).best_values(_flow(assignment.wired.circuit))


def _fit(problem: Problem, state: SolveState) -> Fit:
    return Fit.NONE if problem.structure(assignment_of) is None else Fit.GOOD


def _is_ready(problem: Problem, state: SolveState) -> bool:
    assignment = problem.structure(assignment_of)
    return assignment is not None and runs_compiled(partial(load_annealing, assignment, state))


def _prepare(problem: Problem, state: SolveState) -> Run | None:
    assignment = problem.structure(assignment_of)
    return None if assignment is None else AnnealingRun(assignment, state)


ANNEALING = Method("annealing", Role.HEURISTIC, _prepare, _fit, _is_ready)


def _flow(circuit: Circuit) -> Flow:
    count = len(circuit.kind)
    source = [circuit.source]
    target = [np.repeat(np.arange(count), np.diff(circuit.first))]
    weight = [circuit.weight]
    for _root, _stop, start, features, output, outputs in circuit.blocks.tolist():
        source.append(np.repeat(circuit.features[start : start + features], outputs))
        target.append(np.tile(output + np.arange(outputs), features))
        weight.append(np.zeros(features * outputs))
    tails = np.concatenate(source)
    heads = np.concatenate(target)
    level = (np.arange(count) >= circuit.decisions).astype(np.int64)
    while (level[heads] <= level[tails]).any():
        np.maximum.at(level, heads, level[tails] + 1)
    order = np.lexsort((heads, tails))
    first = np.searchsorted(tails[order], np.arange(count + 1))
    return Flow(first, heads[order], np.concatenate(weight)[order], level, np.cumsum([0, *np.bincount(level)[:-1]]))


class CoolingSchedule:
    """How far a walk has cooled, as a `progress` from 0 to 1. All times are on the wall clock.

    If work is counted, a seed must take the same path each time. So the steps alone set the progress, unless those
    that are left would not fit before the deadline.
    """

    def __init__(self, steps: int, started: float, deadline: float, is_counted: bool) -> None:
        self.progress = 0.0
        self._steps = steps
        self._started = started
        self._deadline = deadline
        self._is_counted = is_counted
        self._steps_done = 0
        self._busy_seconds = 0.0
        self._last_advanced = started
        self._skipped = 0.0

    def advance(self, steps: int, stage_started: float, now: float) -> None:
        self._steps_done += steps
        self._busy_seconds += now - stage_started
        walked = self._steps_done / self._steps
        if self._is_counted:
            seconds_needed = (1 - walked - self._skipped) * self._busy_seconds / walked
            if now + seconds_needed > self._deadline:
                hurried = self.progress + (1 - self.progress) * self._time_share(self._last_advanced, now)
                self._skipped = max(self._skipped, hurried - walked)
            self.progress = walked + self._skipped
        else:
            self.progress = max(walked, self._time_share(self._started, now))
        self._last_advanced = now

    def _time_share(self, since: float, now: float) -> float:
        return (now - since) / (self._deadline - since) if now < self._deadline else 1.0


class _Walk:
    def __init__(self, wired: Wired, choices: Ints, state: SolveState, stream: int) -> None:
        circuit = wired.circuit
        self.state = state
        self.random = state.budget.random(stream)
        units = np.where(choices >= 0, wired.units[choices], -1)
        count = len(circuit.kind)
        self.edges = csr_array((np.abs(circuit.weight), circuit.source, circuit.first), (count, count), copy=True)
        # A violation is measured in its row's largest coefficient.
        largest = self.edges.max(axis=1).toarray()
        self.circuit = circuit._replace(width=np.where(largest > 0, largest, 1.0))
        size = np.where(units >= 0, self.edges.sum(axis=0)[units], 0.0).sum(axis=1) / (units >= 0).sum(axis=1)
        self.moves = Moves(units, np.argsort(size), tuning.ANNEALING_FIRST_SINGLE_SHARE)
        self.places = (self.random.random(units.shape) + (units >= 0)).argmax(axis=1)
        self.value = np.zeros(count)
        self.best = self.places.copy()
        self.best_cost = np.full(1, np.inf)
        self.steps = min(tuning.ANNEALING_STEPS_PER_PAIR * len(units) * max(units.shape), tuning.ANNEALING_MOST_STEPS)
        self.samples = list[Floats]()

    def _walk(self, flow: Flow, steps: int, temperature: float) -> tuple[bool, Floats]:
        """Returns whether it ends within the constraints, and the kernel's counts of the moves."""
        state = (self.places, self.value, self.best, self.best_cost)
        seed = int(self.random.integers(2**31))
        violation, counts = anneal(self.circuit, flow, self.moves, *state, steps, temperature, seed)
        self.state.budget.clock.charge(tuning.ANNEALING_MOVE_SECONDS * steps)
        is_feasible = violation < tolerances.ANNEALING_FEASIBILITY_TOLERANCE
        single_share = tuning.ANNEALING_SINGLE_SHARE_IF_INFEASIBLE
        if is_feasible:
            # Where capacities are full, single moves are a waste.
            allowed = (counts[:, ALLOWED] + tuning.ANNEALING_PRIOR_ALLOWED_SHARE) / (counts[:, TRIED] + 1)
            single_share = float(np.clip(allowed[SINGLE_MOVE] / allowed.sum(), *tuning.ANNEALING_SINGLE_SHARE_RANGE))
        self.moves = self.moves._replace(single_share=single_share)
        return is_feasible, counts

    def _blur(self, spread: Floats, progress: float) -> None:
        for kind, ends in ((SOFT_MINIMUM, tuning.ANNEALING_MINIMUM_BLUR), (SOFT_FLOOR, tuning.ANNEALING_FLOOR_BLUR)):
            is_of_kind = self.circuit.kind == kind
            self.circuit.width[is_of_kind] = spread[is_of_kind] * _between(ends, progress)

    def sample(self, flow: Flow) -> bool:
        """Walk at random to some points that keep the constraints, and say whether that worked."""
        for attempt in range(tuning.ANNEALING_MOST_SAMPLE_WALKS):
            if len(self.samples) == tuning.ANNEALING_SAMPLES or (
                attempt > tuning.ANNEALING_LEAST_SAMPLE_WALKS and self.state.finished
            ):
                break
            is_feasible, _ = self._walk(
                flow,
                min(tuning.ANNEALING_SAMPLE_STEPS_PER_GROUP * len(self.places), tuning.ANNEALING_MOST_STAGE_STEPS),
                np.inf,
            )
            if is_feasible:
                self.samples.append(self.value.copy())
        return bool(self.samples)

    def stages(self, flow: Flow, deadline: float) -> Iterator[None]:
        """Cool down stage by stage, over all the steps or until the `deadline`, whichever comes first."""
        if not self.sample(flow):
            return
        stage = min(self.steps // tuning.ANNEALING_STAGES, tuning.ANNEALING_MOST_STAGE_STEPS)
        state = self.state
        spread = np.maximum(
            self.edges @ np.std(self.samples, axis=0) / np.maximum(np.diff(self.edges.indptr), 1),
            tuning.ANNEALING_LEAST_SPREAD,
        )
        temperature = (
            max(tuning.ANNEALING_FIRST_TEMPERATURE, tuning.ANNEALING_FEW_GROUPS / len(self.places)),
            tuning.ANNEALING_LAST_TEMPERATURE,
        )
        self._blur(spread, 0.0)
        _, counts = self._walk(flow, stage, np.inf)
        change = counts[:, CHANGE_SUM].sum() / max(counts[:, ALLOWED].sum(), 1)
        schedule = CoolingSchedule(self.steps, time.perf_counter(), deadline, state.budget.clock.is_counted)
        while (progress := schedule.progress) < 1 and not state.finished:
            stage_started = time.perf_counter()
            self._blur(spread, progress)
            last = max(1 - (1 - progress) / tuning.ANNEALING_QUENCH_SHARE, 0.0)
            self._walk(
                flow,
                stage,
                change * _between(temperature, progress) * _between((1.0, tuning.ANNEALING_QUENCH_FACTOR), last),
            )
            state.report(best := float(self.best_cost[0]))
            if best - state.bound <= state.allowance(best):
                return
            schedule.advance(stage, stage_started, time.perf_counter())
            yield

    def best_values(self, flow: Flow) -> Floats:
        self.places = self.best.copy()
        self._walk(flow, 0, 0.0)
        return self.value


def _between(ends: tuple[float, float], progress: float) -> float:
    first, last = ends
    return float(first * (last / first) ** progress)
