"""The tools on top of `solve`."""
