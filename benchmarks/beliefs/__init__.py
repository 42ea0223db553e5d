"""Run `python -m benchmarks.beliefs.NAME` with files or seasons."""
