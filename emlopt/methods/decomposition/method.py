"""The method "decomposition": Dantzig-Wolfe (1960), with each evaluation of a trained model as a block.

A block of one decision is priced on its pieces, and one of a few decisions by spatial branch and bound. Any other model
stays in the master problem as its LP relaxation. After some nodes of branch and price, the pieces that reduced costs
have not ruled out are published as a reformulation, which makes a small MILP.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from emlopt import tuning
from emlopt.encode.relaxation import relax
from emlopt.methods.decomposition.blocks import (
    block_groups,
    collapsible_batches,
    is_decomposable,
    piecewise_relaxations,
)
from emlopt.methods.decomposition.branch_and_price import BranchAndPrice
from emlopt.methods.decomposition.count_branching import with_count
from emlopt.methods.decomposition.coupling import couple
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.methods.decomposition.pricing import PiecewisePricer, Pricer
from emlopt.methods.decomposition.spatial_pricing import SpatialPricer
from emlopt.methods.jit_cache.warm_up import searches_are_compiled
from emlopt.methods.method import Fit, Method, Role, Step
from emlopt.methods.milp.model import RelaxedModel, relaxed_model
from emlopt.methods.milp.refinement import refine_until_proven
from emlopt.methods.pausable import PausableRun
from emlopt.methods.state import Reformulation, SolveState
from emlopt.presolve.problem import Problem
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.errors import EmloptError
from emlopt.solvers.numerics.scaling import column_widths
from emlopt.solvers.program.program import Program


class DecompositionRun(PausableRun):
    holds_interpreter = True

    def __init__(self, problem: Problem, state: SolveState) -> None:
        super().__init__(state)
        self._collapsed = problem.structure(collapsible_batches)
        others = [batch for batch in problem.nonlinear if batch not in self._collapsed]
        self._searched, self._in_master = (others, []) if _prices_by_search(problem, state) else ([], others)
        self.most_threads = state.budget.threads if self._searched else 1

    def work(self) -> Step:
        state, program = self.state, self.state.problem.presolved
        in_a_block = np.zeros(len(program.products), dtype=bool)
        pieces = piecewise_relaxations(program, self._collapsed, in_a_block)
        pricers: list[Pricer] = [*map(PiecewisePricer, pieces)]
        for blocks in block_groups(program, self._searched, in_a_block):
            pricers.append(SpatialPricer(blocks, column_widths(program), state, lambda: self.slice.threads))
        if self._searched and not in_a_block.all():
            # No prices can close the gap of a product of two blocks' columns.
            return Step.GAVE_UP
        model = relaxed_model(state, self._in_master, in_a_block, state.options.backend)
        master_program = relax(model.program, model.relaxations).build()
        coupling = couple(master_program, pricers)
        search = None if coupling is None else BranchAndPrice(coupling, pricers, state)
        if not self._searched:
            if search:
                self._search_briefly(search, master_program, pieces)
                self._solve_cores(search, model, pieces)
            if self._beats_the_encoding(pieces):
                # The copies keep their pieces while this search goes on splitting its own.
                state.reformulation = Reformulation(self._collapsed, in_a_block, [*map(replace, pieces)])
                self.weight = tuning.PRICE_WEIGHT_AFTER_HANDOVER
        if search:
            search.run(math.inf)
        return Step.GAVE_UP

    def _beats_the_encoding(self, pieces: list[PiecewiseRelaxation]) -> bool:
        """Several discrete decisions in one block multiply its pieces, while its encoding only adds them up."""
        several = sum(len(group.cells) for group in pieces if group.dimension > 1)
        return several <= sum(len(batch) * (batch.neurons + batch.tree_nodes) for batch in self._collapsed)

    def _search_briefly(self, search: BranchAndPrice, program: Program, pieces: list[PiecewiseRelaxation]) -> None:
        """Where many blocks each have a low and a high optimum, a second search branches on how many are high."""
        search.run(tuning.PRICE_FIRST_NODES)
        nodes = tuning.PRICE_NODES_IF_EXACT if all(group.exact for group in pieces) else tuning.PRICE_NODES_IF_INEXACT
        split = search.first_split
        if split is None or search.blocks <= 2 or self.state.finished or pieces[split.group].dimension > 1:
            search.run(nodes)
            return
        costs = search.master.lagrangian(search.root_prices).costs[search.coupling.columns[split.group]]
        copies = [*map(replace, pieces)]
        counted, copies[split.group] = with_count(program, pieces[split.group], costs, split.distance)
        pricers: list[Pricer] = [*map(PiecewisePricer, copies)]
        if coupling := couple(counted, pricers):
            BranchAndPrice(coupling, pricers, self.state).run(nodes)
        search.fix_by_reduced_cost()

    def _solve_cores(self, search: BranchAndPrice, model: RelaxedModel, pieces: list[PiecewiseRelaxation]) -> None:
        """The core heuristic (Balas and Zemel 1980): good solutions take a piece of low reduced cost in each block."""
        state, program = self.state, model.program
        is_plain = len(model.relaxations) == 1 and not (
            self._in_master or len(program.products) or program.ordered_sets
        )
        if not is_plain or sum(len(group.cells) for group in pieces) < tuning.CORE_FEWEST_PIECES:
            return
        for share in tuning.CORE_GAP_SHARES:
            if state.finished or not math.isfinite(search.root_bound):
                return
            core = search.core(pieces, share * state.allowance(search.root_bound))
            options = state.options.quiet(gap=state.options.gap / 4)
            # Trouble with these pieces says nothing of the whole problem. Only HiGHS can run beside another MILP.
            with (
                state.child(budget=state.budget.part(tuning.CORE_SECONDS), options=options) as part,
                suppress(EmloptError),
            ):
                refine_until_proven(program, [*model.relaxations, *core], get_backend("highs"), part, threads=1)
        search.fix_by_reduced_cost()


def _prices_by_search(problem: Problem, state: SolveState) -> bool:
    if state.has_ordered_sets:
        return False
    return problem.structure(collapsible_batches) != problem.nonlinear and problem.structure(is_decomposable)


def _fit(problem: Problem, state: SolveState) -> Fit:
    collapsed = problem.structure(collapsible_batches)
    if _prices_by_search(problem, state) or (collapsed and collapsed == problem.nonlinear):
        return Fit.GOOD
    return Fit.RESERVE if collapsed else Fit.NONE


def _is_ready(problem: Problem, state: SolveState) -> bool:
    return not _prices_by_search(problem, state) or searches_are_compiled()


DECOMPOSITION = Method("decomposition", Role.EXACT, DecompositionRun, _fit, _is_ready)
