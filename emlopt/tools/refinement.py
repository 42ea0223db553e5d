"""`emlopt.refine`: optimising over a slow simulator, by a learned surrogate that each call improves."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import qmc, rankdata

from emlopt.importers.source import brief
from emlopt.pickling import outcome
from emlopt.result import Result
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError
from emlopt.solvers.options import require_count, require_seed
from emlopt.solvers.progress import show_count
from emlopt.text import Printed
from emlopt.tools.copies import Values
from emlopt.tools.surrogate import Surrogate
from emlopt.tools.training import fit_network

# The box around the best decision in which the surrogate is trusted, as shares of each input's range.
FIRST_REACH, SMALLEST_REACH, LARGEST_REACH = 0.3, 0.004, 0.6
MISSES_TO_SHRINK = 3


@outcome()
@dataclass(frozen=True, eq=False)
class Trial:
    """One call of the simulator.

    Attributes:
        inputs: The decision.
        outputs: What the simulator gave; None if it failed, and then `error` says how.
        objective: The model's objective with those outputs; None if it failed or they break a constraint.
        promised: The objective that the surrogate predicted; None for a point that was chosen to explore.
        predicted: The outputs that it predicted.
        result: That of the solve that chose the point.
    """

    inputs: Floats
    outputs: Floats | None = None
    objective: float | None = None
    promised: float | None = None
    error: str | None = None
    predicted: Floats | None = None
    result: Result | None = None


@outcome()
@dataclass(frozen=True, eq=False)
class Refinement(Printed):
    """`best` is the best simulated trial, or None if none was feasible. `history` has every call, in order."""

    best: Trial | None
    history: list[Trial]

    def __str__(self) -> str:
        calls = f"{len(self.history)} calls, of which {sum(trial.outputs is None for trial in self.history)} failed"
        return f"{calls}; " + (
            f"best {self.best.objective:.8g} at {self.best.inputs}" if self.best else "none feasible"
        )


def refine(
    simulate: Callable[[Floats], ArrayLike],
    model: Any,
    inputs: Any,
    outputs: Any,
    budget: int = 60,
    *,
    train: Callable[[Floats, Floats], object] | None = None,
    embed: Callable[[Any, list[Trial]], Any] | None = None,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    seed: int = 0,
    solver: str = "highs",
    time_limit: float = 2.0,
) -> Refinement:
    """Train a surrogate, solve with it, simulate the solution, add that to the data, and repeat.

    The best simulated decision is loaded into the model, which is otherwise left as it was. Ctrl-C keeps the best.

    Args:
        simulate: From an array of the inputs to the outputs. It may raise, or give NaN, on some points.
        model: A concrete model with one objective, in which nothing ties `outputs` to `inputs` yet.
        inputs: Its Vars that the simulator takes. Each needs bounds.
        outputs: Its Vars that the simulator computes.
        budget: The most calls of `simulate`.
        train: From inputs and outputs, a line a call, to a model that a Predictor takes. By default a small network.
        embed: In place of `train`, for a surrogate that knows the problem already. From a copy of the model and the
            trials that worked, to a new Block that ties the copy's outputs to its inputs. Every call is then a
            solution.
        data: Inputs and outputs of earlier calls, which cost none of the budget.
        seed: Fixes the first points and the training.
        solver: As for `solve`.
        time_limit: Seconds for each solve.
    """
    require_count("budget", budget)
    require_seed(seed)
    if not callable(simulate):
        raise InputError(f"simulate is {simulate!r}. Give a function from an array of inputs to the outputs.")
    if train and embed:
        raise InputError("refine is given both `train` and `embed`. Give one of them.")
    loop = _Loop(Surrogate(model, inputs, outputs, solver, time_limit), train, np.random.default_rng(seed))
    for x, y in _earlier_calls(data, loop.surrogate):
        loop.add(Trial(x, y if np.isfinite(y).all() else None))
    known = len(loop.trials)
    with suppress(KeyboardInterrupt):
        for call in range(budget):
            if (trial := loop.embedded(embed) if embed else loop.propose(budget + known)) is None:
                break
            loop.add(_simulated(simulate, trial, len(loop.surrogate.outputs)))
            show_count(call + 1, budget)
    if loop.values:
        loop.values.load()
    return Refinement(loop.best, loop.trials[known:])


def _earlier_calls(data: tuple[ArrayLike, ArrayLike] | None, surrogate: Surrogate) -> list[tuple[Floats, Floats]]:
    widths = len(surrogate.inputs), len(surrogate.outputs)
    given: tuple[ArrayLike, ArrayLike] = data or ([], [])
    try:
        x, y = (np.asarray(part, float).reshape(-1, width) for part, width in zip(given, widths, strict=True))
        return list(zip(np.asarray_chkfinite(x), y, strict=True))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`data` does not fit {widths[0]} inputs and {widths[1]} outputs: {error}. Give both, a line a call."
        ) from None


def _simulated(simulate: Callable[[Floats], ArrayLike], trial: Trial, width: int) -> Trial:
    try:
        outputs = np.asarray(simulate(trial.inputs.copy()), dtype=float).ravel()
    except Exception as error:
        return replace(trial, error=brief(error))
    if not np.isfinite(outputs).all():
        return replace(trial, error=f"It gave {outputs}.")
    if len(outputs) != width:
        raise InputError(
            f"The simulator gives {len(outputs)} outputs, but `outputs` has {width} Vars. Give one for each."
        )
    return replace(trial, outputs=outputs)


class _Loop:
    def __init__(
        self, surrogate: Surrogate, train: Callable[[Floats, Floats], object] | None, random: np.random.Generator
    ) -> None:
        self.surrogate, self.train, self.random = surrogate, train, random
        self.trials: list[Trial] = []
        self.best: Trial | None = None
        self.values: Values | None = None
        self.reach, self.misses = FIRST_REACH, 0

    @cached_property
    def spread(self) -> Any:
        return qmc.Halton(len(self.surrogate.inputs), rng=self.random)

    def cost(self, trial: Trial | None) -> float:
        return math.inf if trial is None or trial.objective is None else self.surrogate.sign * trial.objective

    def add(self, trial: Trial) -> None:
        if trial.outputs is not None:
            trial = replace(trial, objective=self.surrogate.score(trial.inputs, trial.outputs))
        self.trials.append(trial)
        better = self.cost(trial) < self.cost(self.best)
        if better:
            self.best, self.values = trial, self.surrogate.copy.values()
        if trial.promised is None:
            return
        self.misses = 0 if better else self.misses + 1
        if better:
            self.reach = min(1.3 * self.reach, LARGEST_REACH)
        elif self.misses % MISSES_TO_SHRINK == 0:
            self.reach = self.reach / 2 if self.reach > SMALLEST_REACH else LARGEST_REACH

    def embedded(self, embed: Callable[[Any, list[Trial]], Any]) -> Trial | None:
        return self._solution(
            embed(self.surrogate.copy.model, [trial for trial in self.trials if trial.outputs is not None])
        )

    def _solution(self, part: Any) -> Trial | None:
        """The optimum with this block added, if it is new."""
        result = self.surrogate.solve(part)
        if result.objective is None or not self._is_new(inputs := self.surrogate.decision()):
            return None
        predicted = np.array([variable.value for variable in self.surrogate.outputs], dtype=float)
        return Trial(inputs, promised=result.objective, predicted=predicted, result=result)

    def propose(self, calls: int) -> Trial | None:
        """None if no new feasible point can be found."""
        surrogate, working = self.surrogate, [trial for trial in self.trials if trial.outputs is not None]
        lower, upper = surrogate.lower, surrogate.upper
        # A few points all over the box come first.
        if len(working) >= max(min(3 * len(lower) + 2, calls // 3), 2):
            if self.best:
                reach = np.maximum(self.reach * (upper - lower), surrogate.integer)
                lower, upper = np.maximum(lower, self.best.inputs - reach), np.minimum(upper, self.best.inputs + reach)
            if found := self._solution(surrogate.trusted(self._fit(working), lower, upper)):
                return found
            self.reach = max(0.8 * self.reach, SMALLEST_REACH)
        for attempt in range(30):
            low, high = (lower, upper) if attempt < 5 else (surrogate.lower, surrogate.upper)
            point = surrogate.nearest(low + (high - low) * self.spread.random(1)[0])
            if point is not None and self._is_new(point):
                return Trial(point)
        return None

    def _distances(self, point: Floats, trials: Sequence[Trial]) -> Floats:
        width = np.maximum(self.surrogate.upper - self.surrogate.lower, 1e-300)
        return np.array([np.abs((trial.inputs - point) / width).max() for trial in trials])

    def _is_new(self, point: Floats) -> bool:
        return bool((self._distances(point, self.trials) > min(0.02 * self.reach, 1e-3)).all())

    def _fit(self, working: list[Trial]) -> object:
        # A point that failed is taught as the worst that worked, which steers the search away from it.
        worst = max(working, key=self.cost).outputs
        x = np.array([trial.inputs for trial in self.trials])
        y = np.array([worst if trial.outputs is None else trial.outputs for trial in self.trials])
        if self.train:
            return self.train(x, y[:, 0] if y.shape[1] == 1 else y)
        weights = np.ones(len(x))
        if self.best:
            # Only the fit within reach matters, though at least a quadratic's worth of points must shape it.
            distances, size = self._distances(self.best.inputs, self.trials), x.shape[1]
            near = (distances <= 2 * self.reach) | (rankdata(distances) <= (size + 1) * (size + 2) / 2 + size)
            x, y, weights = x[near], y[near], 1 / (1 + (distances[near] / (2 * self.reach)) ** 2)
        seed = int(self.random.integers(2**32))
        return fit_network(x, y, (12,), activation="tanh", penalty=0.01, weights=weights / weights.mean(), seed=seed)
