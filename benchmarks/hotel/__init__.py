"""Run `python -m benchmarks.hotel.NAME` with policies or optimisers."""
