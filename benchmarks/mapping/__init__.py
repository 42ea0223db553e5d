"""Run `python -m benchmarks.mapping.NAME` with exact, published or simulated."""
