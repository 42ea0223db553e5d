"""emlopt beside its peers, from trained model to proven optimum. Run `python -m benchmarks --help`."""

from benchmarks.families import build

__all__ = ["build"]
