"""Any POMDP, solved and simulated, with a report like those of the other models."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from emlopt.models.earnings import interval
from emlopt.models.report import Report
from emlopt.solvers import pomdp
from emlopt.solvers.arrays import Floats
from emlopt.solvers.options import require_count
from emlopt.text import aligned

if TYPE_CHECKING:
    from emlopt.plots import Picture

__all__ = ["PomdpStudy", "solve_pomdp"]

TIGER = """
discount: 0.95
states: left right
actions: listen open-left open-right
observations: left right
T: * uniform
T: listen identity
O: * uniform
O: listen 0.85 0.15 0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-right : right : * : * -100
"""
EPISODES = 100


@dataclass(frozen=True, eq=False)
class PomdpStudy(Report):
    """`samples` has the discounted reward of each simulated episode, under the policy and under QMDP."""

    model: pomdp.Pomdp
    solution: pomdp.Solution
    samples: dict[str, Floats]

    def __str__(self) -> str:
        model, solution, lower = self.model, self.solution, self.solution.lower_bound
        lines = {
            "model": f"{model.states:,} states, {len(model.actions)} actions, discount {model.discount:g}",
            "solved": f"in {solution.seconds:.1f} s, by {solution.backups:,} backups on {solution.representation}",
            "lower bound": "none, since the diagrams are approximate" if lower is None else f"{lower:.6g}",
            "upper bound": f"{solution.upper_bound:.6g}",
            "first action": solution.policy.action(solution.policy.start),
        }
        for name, own in self.samples.items():
            lines[f"simulated {name}"] = "{:.6g} ({:.6g} to {:.6g})".format(own.mean(), *interval(own))
        return aligned(list(lines.items()), left=2)

    def to_dict(self) -> dict[str, Any]:
        solution, bounded = self.solution, self.solution.lower_bound is not None
        data: dict[str, Any] = {
            "value": solution.lower_bound if bounded else self.samples["value"].mean(),
            "value_is": "lower bound" if bounded else "simulated",
            "upper_bound": solution.upper_bound,
            "states": self.model.states,
            "representation": solution.representation,
            "backups": solution.backups,
            "seconds": solution.seconds,
            "first_action": solution.policy.action(solution.policy.start),
        }
        for name, own in self.samples.items():
            data |= {f"simulated_{name}": own.mean(), f"simulated_{name}_interval": interval(own)}
        return data

    def plot(self) -> "Picture":
        """The bounds over time, or where there are none, the simulated episodes."""
        from emlopt.plots import draw_history, draw_samples, new_figure

        figure, (axes,) = new_figure()
        if self.solution.history:
            draw_history(axes, self.solution.history)
            axes.set(ylabel="value at the start")
        else:
            draw_samples(axes, self.samples, "discounted reward of an episode")
        return figure


def solve_pomdp(
    model: pomdp.Pomdp | str | os.PathLike[str] | None = None,
    *,
    representation: str = "auto",
    episodes: int | None = None,
    seed: int = 0,
    time_limit: float = 10.0,
) -> PomdpStudy:
    """Solve a POMDP, and simulate its policy beside QMDP.

    Args:
        model: A Pomdp, or a file in Cassandra's format or SPUDD. By default the tiger problem.
        representation: "arrays", "diagrams", or "auto" for arrays where they fit.
        episodes: How many to simulate. By default 100 if there is no lower bound, and else none.
        seed: Fixes the sampled episodes.
        time_limit: Seconds for solving, without reading or simulating.
    """
    if episodes is not None:
        require_count("episodes", episodes, 2)
    if not isinstance(model, pomdp.Pomdp):
        model = pomdp.read_cassandra(TIGER) if model is None else pomdp.read_pomdp(model)
    solution = pomdp.solve(model, time_limit, representation=representation, seed=seed)
    policy, count = solution.policy, episodes or (solution.lower_bound is None) * EPISODES
    choosers = {"value": policy.action, "qmdp": policy.qmdp} if count else {}
    return PomdpStudy(model, solution, {name: policy.simulate(count, seed, own) for name, own in choosers.items()})
