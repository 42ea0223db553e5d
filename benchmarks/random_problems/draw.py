"""Drawing a whole problem: its models, constraints around a planted point, a cost, and perhaps a known fate."""

from dataclasses import replace

import numpy as np

from benchmarks.random_problems.evaluate import CLASS_MARGIN, completed, inputs_at, output_errors
from benchmarks.random_problems.layouts import LAYOUTS, UNIT, Draft
from benchmarks.random_problems.learners import LEARNERS
from benchmarks.random_problems.problem import Constraint, Embedding, Polynomial, Problem, Variable
from benchmarks.random_problems.sample import enumerated, sampled

# Far more than a solver's tolerance, so that an infeasible problem is infeasible to every solver.
CLEAR_MISS = 1e-3
FEATURES = {
    *LAYOUTS,
    *LEARNERS,
    *("ties", "expression as input", "price ladder", "integer", "fixed Var", "bounds as constraints"),
    *("spread of 1e-3", "size of 1e9", "inequality", "equality on outputs", "equality on inputs", "indicator"),
    *("product in a constraint", "product in the cost", "require_class", "box", "hull", "maximise"),
    *("unbounded", "infeasible"),
}


def draw_problem(seed: int) -> Problem:
    """Layouts and kinds of model take turns. Their numbers are coprime, so a run of seeds meets every pair."""
    layout = list(LAYOUTS)[seed % len(LAYOUTS)]
    draft = Draft(np.random.default_rng(seed), list(LEARNERS)[seed % len(LEARNERS)])
    problem = draft.problem
    LAYOUTS[layout](draft)
    problem.planted = sampled(problem, draft.random, 1)
    problem.cost = _cost(draft)
    for embedding in problem.embeddings:
        _restrict(draft, embedding)
    for _ in range(draft.between(0, 3)):
        _add_constraint(draft)
    if draft.happens(0.1, "infeasible"):
        _make_infeasible(draft)
    if draft.happens(0.3 if problem.infeasible else 0.08):
        _add_ray(draft)
    problem.cost *= 10.0 ** draft.between(-2, 6) if draft.scaled else 1.0
    problem.maximise = draft.happens(0.5, "maximise")
    problem.features |= {layout, *_evident_features(problem)}
    return problem


def _evident_features(problem: Problem) -> set[str]:
    variables = problem.variables
    evident = {
        "integer": any(variable.integer and variable.upper - variable.lower > 1 for variable in variables),
        "fixed Var": any(variable.role == "fixed" for variable in variables),
        "bounds as constraints": any(variable.role == "constrained" for variable in variables),
        "spread of 1e-3": any(variable.scale.spread <= 1e-3 for variable in variables),
        "size of 1e9": any(variable.scale.reach >= 1e9 for variable in variables),
        "unbounded": bool(problem.ray) and not problem.infeasible,
    }
    kinds = {embedding.learner.kind for embedding in problem.embeddings}
    return kinds | {feature for feature, present in evident.items() if present}


def _outputs(problem: Problem) -> list[int]:
    """The last of each row. The others of a classifier would add up with it to 1."""
    return [row[-1] for embedding in problem.embeddings for row in embedding.outputs]


def _plant(problem: Problem) -> None:
    """Extend the planted point by the newest variables, with each new decision at 0."""
    added = len(problem.variables) - problem.planted.shape[1]
    problem.planted = completed(problem, np.pad(problem.planted, [(0, 0), (0, added)]))


def _product(draft: Draft) -> Polynomial:
    problem = draft.problem
    factors = tuple(int(number) for number in draft.random.choice(problem.decisions + _outputs(problem), 2))
    reach = np.prod([problem.variables[number].scale.reach for number in factors])
    return Polynomial(((float(draft.random.normal() / reach), factors),))


def _cost(draft: Draft) -> Polynomial:
    cost = draft.combination(_outputs(draft.problem))
    if draft.happens(0.6):
        cost += draft.combination(draft.some(draft.problem.decisions, 8)) * 0.5
    return cost + _product(draft) if draft.happens(0.15, "product in the cost") else cost


def _restrict(draft: Draft, embedding: Embedding) -> None:
    """Require the classes of the planted point, or keep the inputs near data that includes it."""
    problem = draft.problem
    entries = [entry for row in embedding.rows for entry in row]
    read = {number for entry in entries if isinstance(entry, Polynomial) for number in entry.variables}
    if embedding.learner.labels or not read <= set(problem.decisions):
        return
    if embedding.learner.classifier:
        chances = problem.planted[0, embedding.outputs]
        ranked = np.sort(chances)
        if (ranked[:, -1] - ranked[:, -2]).min() >= CLASS_MARGIN and draft.happens(0.7, "require_class"):
            embedding.classes = chances.argmax(axis=1).tolist()
    elif all(isinstance(entry, Polynomial) and entry.terms for entry in entries) and draft.happens(0.3):
        points = np.vstack([problem.planted, sampled(problem, draft.random, draft.between(3, 12))])
        data = np.concatenate(inputs_at(embedding, points))
        if np.ptp(data, axis=0).all():
            embedding.data = data
            embedding.within = "hull" if draft.happens(0.6) else "box"
            problem.features.add(embedding.within)


def _add_constraint(draft: Draft) -> None:
    """One that the planted point meets."""
    problem = draft.problem
    styles = ["inequality", "equality on outputs", "equality on inputs", "indicator", "product in a constraint"]
    style = str(draft.random.choice(styles, p=[0.35, 0.22, 0.15, 0.18, 0.1]))
    problem.features.add(style)
    outputs = _outputs(problem)
    among = {"inequality": problem.decisions + outputs, "equality on inputs": problem.decisions}.get(style, outputs)
    body = draft.combination(draft.some(among, 10 if len(outputs) > 3 else 3))
    if style == "product in a constraint":
        body += _product(draft)
    # People write a constraint in the units of one of its variables.
    unit = 1 / abs(body.terms[0][0]) if draft.happens(0.5) else 1.0
    body = replace(body * unit, constant=0.0)
    equality = style.startswith("equality")
    room = 0.0 if equality else unit * float(draft.random.choice([1e-3, 0.05, 0.6]))
    body += -float(body.at(problem.planted)[0]) - room
    if style == "indicator":
        waived = draft.integer(0, 1)
        body += Polynomial.linear({waived: -unit * 10.0 ** draft.between(2, 6)})
        problem.cost += Polynomial.linear({waived: draft.random.uniform(0.1, 1)})
        _plant(problem)
    problem.constraints.append(Constraint(body, equality))


def _make_infeasible(draft: Draft) -> None:
    """Ask for an output below all that enumeration finds, or else for two outputs of one model at one input."""
    problem = draft.problem
    problem.infeasible = True
    last = problem.embeddings[-1]
    output = last.outputs[0][-1]
    noise = output_errors(problem, problem.planted)[0, output]
    miss = max(0.05 * problem.variables[output].scale.spread, CLEAR_MISS, 100 * noise)
    if (points := enumerated(problem)) is not None:
        body = Polynomial.linear({output: 1}, miss - points[:, output].min())
    else:
        twin = draft.attach(last.learner, last.input_scales, last.rows[:1])
        body = Polynomial.linear({output: 1, twin.outputs[0][-1]: -1}, miss)
        _plant(problem)
    problem.constraints.append(Constraint(body))


def _add_ray(draft: Draft) -> None:
    """Sales pay without limit, and need a capacity that costs less. An output adds to that capacity."""
    problem = draft.problem
    integer = draft.happens(0.3)
    sales = draft.add(Variable(UNIT, lower=0.0, integer=integer))
    capacity = draft.add(Variable(UNIT, lower=0.0))
    need = draft.combination(draft.some(_outputs(problem), 2)) + Polynomial.linear({sales: 1, capacity: -2})
    _plant(problem)
    problem.constraints.append(Constraint(need + (-float(need.at(problem.planted)[0]) - 0.5)))
    problem.cost += Polynomial.linear({sales: -1, capacity: draft.random.uniform(0, 1.8)})
    problem.ray = {sales: 2.0, capacity: 1.0}
