"""Algorithms that know neither machine learning nor Pyomo."""
