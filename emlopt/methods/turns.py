"""Whose turn it is: stride scheduling (Waldspurger and Weihl 1995), with more tickets for a run that lately gained.

Each run has a virtual time, which advances by the thread-seconds that it uses, divided by its weight. The run that is
furthest behind goes next, so in the long run the shares of time are as the weights.
"""

from bisect import bisect_right
from concurrent.futures import Future
from dataclasses import dataclass, field

from emlopt import tuning
from emlopt.methods.method import Method, Role, Run, Step
from emlopt.methods.state import SolveState


def head_start(state: SolveState) -> float:
    """The seconds for which the leading method has no rival."""
    problem, budget = state.problem, state.budget
    size = (
        problem.neurons + sum(len(batch) * batch.tree_nodes for batch in problem.batches) / tuning.TREE_NODES_A_NEURON
    )
    seconds = min(tuning.TRIAL_SECONDS + (size / tuning.HEAD_START_NEURONS) ** 2, tuning.LONGEST_HEAD_START_SECONDS)
    # Counted work must not depend on the wall clock.
    return seconds if budget.clock.is_counted else min(seconds, tuning.HEAD_START_SHARE * budget.seconds_left)


@dataclass(eq=False)
class Contender:
    """A run, and its record.

    Attributes:
        trial: The seconds for which it counts as gaining.
        step: The one that is going on, with so many `threads`.
        seconds: The time that it had used, at the start and after each step.
        gains: What it had gained by then.
    """

    method: Method
    run: Run
    trial: float = tuning.TRIAL_SECONDS
    virtual_time: float | None = None
    step: Future[Step] | None = None
    threads: int = 0
    seconds: list[float] = field(default_factory=lambda: [0.0])
    gains: list[float] = field(default_factory=lambda: [0.0])

    @property
    def momentum(self) -> float:
        """From 0 for a run that has stalled, to 1 for one that is gaining."""
        if self.seconds[-1] < self.trial:
            return 1.0
        halfway = bisect_right(self.seconds, self.seconds[-1] / 2) - 1
        return min((self.gains[-1] - self.gains[halfway]) / tuning.FULL_GAIN, 1.0)

    def record(self, seconds: float, gain: float) -> None:
        """Of a step, where `gain` is the total so far."""
        least = 1.0 if self.method.role is Role.FALLBACK else tuning.STALLED_WEIGHT
        weight = self.run.weight * (least + (tuning.GAINING_WEIGHT - least) * self.momentum)
        self.virtual_time = (self.virtual_time or 0.0) + seconds * self.threads / weight
        self.seconds.append(self.seconds[-1] + seconds)
        self.gains.append(gain)


def share_out(contenders: list[Contender], threads: int) -> list[Contender]:
    """Choose among the idle contenders for the next slice, and set their `threads`."""
    known = [contender.virtual_time for contender in contenders if contender.virtual_time is not None]
    for contender in contenders:
        if contender.virtual_time is None:
            # A newcomer goes next, but has no claim on the time before it came.
            contender.virtual_time = min(known, default=0.0)
    free = threads - sum(contender.threads for contender in contenders if contender.step)
    chosen: list[Contender] = []
    for contender in sorted(contenders, key=lambda contender: (contender.virtual_time, len(contender.seconds))):
        if contender.step:
            # It is further behind than those that follow, so the threads that it lacks wait for its next step.
            free -= contender.run.most_threads - contender.threads
        if contender.step or free <= 0 or (chosen and contender.run.holds_interpreter):
            continue
        contender.threads = min(contender.run.most_threads, free)
        free = 0 if contender.run.holds_interpreter else free - contender.threads
        chosen.append(contender)
    return chosen
