"""A learned damped pendulum, on generated data: each step's outputs are the next step's inputs."""

from functools import partial

import numpy as np
import pyomo.environ as pyo

from benchmarks.harness.instance import Case, Host, Instance, Row, Variant
from benchmarks.training import train_network

ANGLE, SPEED, PUSH = (-2.0, 2.0), (-1.0, 1.0), (0.0, 1.0)
STEP_SECONDS = 0.4
DAMPING = 0.2
TORQUE = 1.5
MEAN_PUSH = 0.3
OBSERVATIONS = 4000
NOISE = 0.01


def chain() -> dict[str, Case]:
    return {f"chain-{steps}": Case(partial(_pendulum, width, steps)) for width, steps in ((16, 5), (32, 8), (16, 12))}


def _pendulum(nominal_width: int, nominal_steps: int, variant: Variant) -> Instance:
    rng = np.random.default_rng(variant.seed)
    seen = rng.uniform(*np.transpose([ANGLE, SPEED, PUSH]), (OBSERVATIONS, 3))
    angle, speed, push = seen.T
    speed = speed + STEP_SECONDS * (TORQUE * push - np.sin(angle) - DAMPING * speed)
    following = np.column_stack([angle + STEP_SECONDS * speed, speed]) + rng.normal(0, NOISE, (OBSERVATIONS, 2))
    width, steps = variant.size(nominal_width), variant.size(nominal_steps)
    network = train_network(seen, following, (width, width), variant.seed)
    return Instance(f"2x{width}, {steps} steps", network, partial(_host, steps))


def _host(steps: int) -> Host:
    """From rest, swing as high as possible at the last step."""
    m = pyo.ConcreteModel()
    m.push = pyo.Var(range(steps), bounds=PUSH)
    m.angle = pyo.Var(range(steps), bounds=ANGLE)
    m.speed = pyo.Var(range(steps), bounds=SPEED)
    m.budget = pyo.Constraint(expr=sum(m.push.values()) <= MEAN_PUSH * steps)
    m.objective = pyo.Objective(expr=m.angle[steps - 1], sense=pyo.maximize)
    states = [[0.0, 0.0], *([m.angle[step], m.speed[step]] for step in range(steps))]
    return Host(m, [Row([*states[step], m.push[step]], states[step + 1]) for step in range(steps)])
