"""Numba kernels, and their cache on disk."""
