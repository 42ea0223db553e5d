"""Seeded random problems, solved by several routes and judged by witnesses that owe nothing to emlopt."""

from benchmarks.random_problems.draw import draw_problem
from benchmarks.random_problems.judge import examine

__all__ = ["draw_problem", "examine"]
