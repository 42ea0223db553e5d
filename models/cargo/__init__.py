"""Accepting or rejecting pick-up requests as they come, with a learned cost of routing them at the end."""

from emlopt.models.cargo.comparison import Comparison, Outcome, compare_policies, evaluate
from emlopt.models.cargo.instance import Instance, generate_instance
from emlopt.models.cargo.process import Policy, play
from emlopt.models.cargo.reading import read_episodes, read_instance
from emlopt.models.cargo.routing import Tour, route_all
from emlopt.models.cargo.trainer import POLICIES, Trainer

__all__ = [
    "POLICIES",
    "Comparison",
    "Instance",
    "Outcome",
    "Policy",
    "Tour",
    "Trainer",
    "compare_policies",
    "evaluate",
    "generate_instance",
    "play",
    "read_episodes",
    "read_instance",
    "route_all",
]
