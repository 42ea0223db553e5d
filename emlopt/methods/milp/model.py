"""A problem as a mixed-integer relaxation: its linear part, and relaxations of the models and of the products."""

from dataclasses import dataclass, replace

from emlopt import tuning
from emlopt.bounds.probing import Prober
from emlopt.encode.bilinear import product_relaxations
from emlopt.encode.neuron_obbt import tight_bounds
from emlopt.encode.relaxation import Relaxation
from emlopt.graph.batch import Batch
from emlopt.methods.milp.graph_relaxation import GraphRelaxation
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Bools
from emlopt.solvers.backends.backend import Backend
from emlopt.solvers.clock import current_pace
from emlopt.solvers.program.links import with_linear_links
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class RelaxedModel:
    """`program` keeps only those products that the back-end takes as they are."""

    program: Program
    relaxations: list[Relaxation]


def relaxed_model(state: SolveState, batches: list[Batch], is_left_out: Bools, backend: Backend) -> RelaxedModel:
    """Encode these of the nonlinear batches node by node, and all products but those left out."""
    problem, presolved = state.problem, state.problem.presolved
    program = replace(with_linear_links(presolved, problem.batches), products=presolved.products[~is_left_out])
    budget = state.budget.part(tuning.NEURON_OBBT_SECONDS)
    enough_left = (1 - tuning.NEURON_OBBT_SHARE) * min(
        state.budget.seconds_left, tuning.NEURON_OBBT_SECONDS / tuning.NEURON_OBBT_SHARE
    )

    def seconds_left() -> float:
        current_pace()(tuning.CHECKPOINT_WORK)
        if state.finished or budget.is_over:
            return 0.0
        return min(budget.seconds_left, state.budget.seconds_left - enough_left)

    bounded = [
        (batch, tight_bounds(batch, presolved.lower[batch.inputs], presolved.upper[batch.inputs], seconds_left))
        for batch in batches
    ]
    relaxations: list[Relaxation] = [GraphRelaxation(bounded, state.options.relu)]
    if len(program.products) and not backend.takes_products:
        relaxations += product_relaxations(program, Prober(presolved, problem.batches))
        program = replace(program, products=program.products[:0])
    return RelaxedModel(program, relaxations)
