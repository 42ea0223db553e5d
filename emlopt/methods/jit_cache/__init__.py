"""Filling the JIT cache in the background, so that no solve waits for Numba."""
