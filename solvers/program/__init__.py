"""Sparse programs, and the means to build and reason about them."""
