"""Run `python -m benchmarks.assortment.NAME` with speed, regret, tuning or outside."""
