"""Dantzig-Wolfe decomposition and branch and price, with each evaluation of a model as a block."""
