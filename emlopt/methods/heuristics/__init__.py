"""Primal heuristics, which find solutions and prove nothing."""
